// Talks to the runner, and keeps trying when it cannot be reached.

import { byId } from "./dom.js"

/** Longer than the runner holds a poll. A phone that changes networks leaves a request hanging. */
const POLL_PATIENCE = 35_000

/** The runner has answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} words */
  constructor(status, words) {
    super(words.charAt(0).toUpperCase() + words.slice(1))
    this.status = status
  }
}

/** A browser may deny storage, in a frame or when it is full. Drafts then last as long as the page. */
class Shelf {
  /** @type {Map<string, string>} */
  held = new Map()

  /** @param {"localStorage" | "sessionStorage"} place */
  constructor(place) {
    this.place = place
  }

  /** @param {string} name */
  get(name) {
    try {
      return this.held.get(name) ?? window[this.place].getItem(name) ?? ""
    } catch {
      return ""
    }
  }

  /** @param {string} name @param {string} value */
  set(name, value) {
    this.held.set(name, value)
    try {
      if (value) window[this.place].setItem(name, value)
      else window[this.place].removeItem(name)
    } catch {
      // It is still held above.
    }
  }
}

export const drafts = new Shelf("localStorage")
const tab = new Shelf("sessionStorage")

const newKey = () => crypto.getRandomValues(new Uint32Array(3)).join("-")

/** A stored text. Its key tells the runner a second try from a new request. */
export class Draft {
  /** @param {string} name */
  constructor(name) {
    this.name = name
    // They are read together, since another tab may replace both.
    this.text = drafts.get(name)
    this.key = drafts.get(`${name}.key`) || newKey()
  }

  /** What is sent after this is a new request. @param {string} text */
  change(text) {
    this.text = text
    this.key = newKey()
    drafts.set(this.name, text)
    drafts.set(`${this.name}.key`, text && this.key)
  }
}

/** @param {string} route @param {object} body @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function call(route, body, signal) {
  const token = tab.get("token")
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) }
  let response, words
  try {
    response = await fetch(`api/${route}`, { method: "POST", headers, body: JSON.stringify(body), signal })
    words = await response.text()
  } catch {
    throw new Error("No connection. Try again when it is back.")
  }
  if (response.ok) return JSON.parse(words)
  if (response.status >= 500) throw new Error("agentp cannot be reached. Try again in a moment.")
  if (response.status === 401 && route !== "sign-in") dispatchEvent(new Event("signed-out"))
  throw new Refusal(response.status, words)
}

/** @param {{code: string} | {init_data: string}} proof */
export async function signIn(proof) {
  tab.set("token", (await call("sign-in", proof)) ?? "")
}

/** @param {string} session @returns {Act} */
export const actOn = (session) => (action) => call("act", { session, action })

/** Ends early if the network or the page comes back. @param {number} milliseconds */
export function pause(milliseconds) {
  const over = new AbortController()
  return new Promise((resolve) => {
    setTimeout(resolve, milliseconds)
    addEventListener("online", resolve, over)
    document.addEventListener("visibilitychange", resolve, over)
  }).then(() => over.abort())
}

/**
 * Polls until the signal. After any break it asks for the present state, instead of waiting for a change.
 * @param {{route: string, signal: AbortSignal, query: () => object, take: (reply: any) => unknown,
 *   refused: (refusal: Refusal) => void, isShown?: () => boolean}} watcher
 * @returns {() => void} Makes it ask afresh.
 */
export function watch({ route, signal, query, take, refused, isShown = () => true }) {
  let request = new AbortController()
  const restart = () => request.abort()
  signal.addEventListener("abort", restart)
  for (const it of ["online", "offline"]) addEventListener(it, restart, { signal })
  document.addEventListener("visibilitychange", restart, { signal })
  const run = async () => {
    for (let seen = 0, misses = 0; !signal.aborted; ) {
      request = new AbortController()
      if (document.hidden || !isShown()) {
        await new Promise((resolve) => request.signal.addEventListener("abort", resolve))
        seen = 0
        continue
      }
      try {
        const reply = await call(route, { ...query(), seen }, AbortSignal.any([request.signal, AbortSignal.timeout(POLL_PATIENCE)]))
        byId("offline").textContent = ""
        misses = 0
        await take(reply)
        seen = request.signal.aborted ? 0 : reply.stamp
      } catch (error) {
        seen = 0
        if (request.signal.aborted) continue
        if (error instanceof Refusal) refused(error)
        byId("offline").textContent = misses && !(error instanceof Refusal) ? "Reconnecting… Your draft is kept." : ""
        await pause(Math.min(200 * 2 ** misses++, 5000))
      }
    }
  }
  run()
  return restart
}

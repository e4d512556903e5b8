// One session: its history, what it waits for, and the composer.

import { actOn, call, pause, watch } from "./api.js"
import { drawFailure, drawQueued, drawRequest, drawTodos } from "./cards.js"
import { askRedo } from "./changes.js"
import { composer } from "./composer.js"
import { announce, button, byId, fill, h, iconButton, iconLink, sync } from "./dom.js"
import { History } from "./history.js"
import { dollars, showSettings } from "./settings.js"

/** The facts cost the server more than the history does. */
const FACTS_REST = 1000
const NEAR_THE_END = 60
const ROUNDING = 2

/** @param {string} session @param {AbortSignal} signal */
export function showSession(session, signal) {
  /** @type {{about?: About, standing?: Standing, facts?: Facts}} */
  const known = {}
  const act = actOn(session)
  const [title, subtitle, scroller] = [h("h1", { tabIndex: -1 }, "Loading…"), h("small"), h("div", "scroller")]
  const [status, requests, failures, queue, banners, todos] = Array.from({ length: 6 }, () => h("div", "stack"))
  const history = new History(session, scroller)
  const column = h("div", "column", history.element, status, failures, requests, queue)
  const { jump, toEnd } = followEnd(scroller, column)
  const input = composer(session, () => act("stop"), toEnd, signal)
  // Whatever makes this fail shows through the poll as well.
  const readFacts = () => call("facts", { session }, signal).catch(() => known.facts)
  /** It asks for whatever has not arrived yet. */
  const openSettings = async () => {
    /** @type {Standing} */
    const { modes, page, trouble } = (known.about && known.standing) ?? (await call("session", { session }))
    const about = known.about ?? page?.session
    if (!about) throw new Error(`${trouble}.`)
    const facts = known.facts ?? (await readFacts())
    if (!signal.aborted) showSettings(session, about, modes, facts)
  }
  const glance = Object.assign(button("", "glance", openSettings), { title: "Model, agent and modes" })

  /** @param {Element} place @param {[string, string?, (() => unknown)?][]} lines */
  const showLines = (place, lines) =>
    sync(place, lines, ([words]) => words, ([words, label, work]) =>
      h("div", "banner", h("p", "grow", words), work && button(label, "small", work)))
  const drawGlance = () => {
    const { facts, standing } = known
    const who = [facts?.agent, facts?.model?.replace(/^.*?\//, "")].filter(Boolean).join(" · ")
    const usage = facts && [facts.percent !== null && `${facts.percent}% context`, dollars(facts.cost)].filter(Boolean).join(" · ")
    sync(glance, [{ who, usage, isYolo: standing?.modes.is_yolo }], () => 0, ({ isYolo }) =>
      h("span", "line", h("span", "grow", who || "Settings"), isYolo && h("span", "tag yolo", "yolo"), usage))
  }
  const refreshFacts = throttled(async () => {
    known.facts = await readFacts()
    sync(todos, known.facts?.todos.length ? [known.facts.todos] : [], () => 0, drawTodos)
    drawGlance()
  })
  /** @param {Standing} standing */
  const take = (standing) => {
    const { page, modes, is_busy, trouble } = standing
    const wasBusy = known.standing?.is_busy
    known.standing = standing
    history.take(standing)
    if (page) {
      known.about = page.session
      title.textContent = page.session.name
      subtitle.textContent = page.session.place
      refreshFacts()
    }
    const isAsking = standing.requests.length > 0
    document.title = `${isAsking ? "● " : ""}${title.textContent}`
    input.stop.hidden = !is_busy
    drawStatus(status, standing, history)
    sync(requests, standing.requests, (it) => it.id, (it) => drawRequest(it, act))
    sync(failures, standing.failures, (it) => it.id, (it) => drawFailure(it, act))
    sync(queue, standing.queue, (it) => it.id, (it) => drawQueued(it, act))
    if (standing.queued > standing.queue.length) queue.append(h("p", "hint", `${standing.queued - standing.queue.length} more are waiting.`))
    /** @type {Parameters<typeof showLines>[1]} */
    const lines = []
    if (trouble) lines.push([`${trouble}.`])
    if (known.about?.parent) lines.push(["This is a sub-agent.", "Open its parent", () => (location.hash = `#/${known.about?.parent}`)])
    if (known.about?.undone_from) lines.push(["Undone. A new message makes it final.", "Redo", () => askRedo(session)])
    if (modes.is_local) lines.push(["In use at the desk, so messages are held.", "Take over", () => act({ local: false })])
    showLines(banners, lines)
    drawGlance()
    if (isAsking || is_busy || wasBusy) announce(isAsking ? "The agent needs your answer" : is_busy ? "Working" : "The turn has ended")
    // A server that is down sends no event when it is back.
    return trouble && pause(2000).then(() => restart())
  }

  const heading = h("div", "grow", title, subtitle)
  const tools = [iconLink("diff", "Changes", `#/${session}/changes`), iconButton("more", "Session settings", openSettings)]
  const dock = h("footer", "dock column", jump, banners, todos, input.element, glance)
  fill(byId("main"), h("header", "bar session", iconLink("back", "All sessions", "#/"), heading, ...tools), scroller, dock)
  input.appear()
  const query = () => ({ session, history: known.about ? known.standing?.history : 0, ...history.known() })
  const restart = watch({ route: "session", signal, query, take, refused: (it) => showLines(banners, [[`${it.message}.`]]) })
}

/** @param {Element} place @param {Standing} standing @param {History} history */
function drawStatus(place, { is_busy, requests, detour, helpers, failure, failures }, history) {
  const doing = is_busy && !requests.length && (detour ?? "Working")
  const error = failure && !failures.length && !history.shows(failure) && failure
  const isNew = !is_busy && !history.entries.length
  sync(place, doing || error || isNew ? [{ doing, error, helpers, isNew }] : [], () => 0, () =>
    h("div", "stack", error && h("p", "problem", error), isNew && h("p", "hint", "No messages yet."),
      doing && h("p", "doing", h("span", "mark running"), doing),
      ...helpers.map(([id, name]) => h("a", { href: `#/${id}` }, `Sub-agent: ${name}`))))
}

/**
 * Puts the content in the scroller, and keeps its end in view unless the user has scrolled up.
 * @param {HTMLElement} scroller @param {Element} content
 */
function followEnd(scroller, content) {
  let [lastTop, lastEnd] = [0, 0]
  // A browser scrolls up whenever the end does, also in the middle of a frame, and that would pass for the user's
  // doing. So this holds the end where it was, until the frame's sizes are final.
  const strut = h("div", "strut")
  const end = () => scroller.scrollHeight - scroller.clientHeight
  const settle = () => {
    strut.style.top = `${Math.max(content.clientHeight - scroller.clientHeight, 0)}px`
    if (jump.hidden) scroller.scrollTop = scroller.scrollHeight
    // If the user scrolls up within this frame, both moves give one event.
    lastTop = scroller.scrollTop
    lastEnd = end()
  }
  const toEnd = () => {
    jump.hidden = true
    settle()
  }
  const jump = Object.assign(iconButton("down", "Jump to the end", toEnd), { className: "icon jump", hidden: true })
  scroller.onscroll = () => {
    const isUp = scroller.scrollTop < lastTop
    // A slow finger must get away from growing text. But what has grown since the last frame is not its doing.
    const isAtEnd = (jump.hidden ? lastEnd : end()) - scroller.scrollTop < (isUp ? ROUNDING : NEAR_THE_END)
    if (isAtEnd || isUp) jump.hidden = isAtEnd
    lastTop = scroller.scrollTop
  }
  // What the user unfolds must stay where it is.
  scroller.onclick = ({ target }) => {
    if (target instanceof Element && target.closest("details:not([open]) > summary")) {
      jump.hidden = false
      requestAnimationFrame(() => requestAnimationFrame(() => scroller.dispatchEvent(new Event("scroll"))))
    }
  }
  const sizes = new ResizeObserver(settle)
  scroller.append(content, strut)
  sizes.observe(content)
  sizes.observe(scroller)
  return { jump, toEnd }
}

/** Runs at once if it has rested, and else once more when it has. @param {() => Promise<void>} work */
function throttled(work) {
  let [isRunning, isWanted] = [false, false]
  return async () => {
    isWanted = true
    if (isRunning) return
    for (isRunning = true; isWanted; await pause(FACTS_REST)) {
      isWanted = false
      await work()
    }
    isRunning = false
  }
}

// What OpenCode's server loads: 1.x calls `server` and 2.x calls `setup`, once for each directory.

import { isMainThread } from "node:worker_threads"

import { companion } from "./agentp/companion.js"
import { firstHooks, setUpSecond } from "./agentp/delegation.js"
import { listen } from "./agentp/listen.js"

/**
 * Passes requests on to the server inside this process.
 * @param {Connection} inner
 */
function relay(inner) {
  return listen((request) => {
    const { pathname, search } = new URL(request.url)
    const { method, body, signal } = request
    const headers = new Headers(request.headers)
    headers.set("authorization", new Headers(inner.headers).get("authorization") ?? "")
    return inner.fetch(new Request(inner.baseUrl + pathname + search, { method, headers, body, signal }))
  })
}

/**
 * Says where this OpenCode 1 can be reached, first giving it an address if it is a TUI without one.
 * @param {FirstContext} context
 * @returns {Address | undefined}
 */
function address({ client, directory, serverUrl }) {
  const inner = client._client.getConfig()
  // A TUI runs its server in a worker.
  const role = isMainThread ? "server" : "tui"
  // A real `baseUrl` ends in a slash. With the placeholder, which 1.15 always has, `fetch` stays in the process.
  const url = [inner.baseUrl, serverUrl.origin].find((it) => it !== "http://localhost:4096")
  if (url) {
    const { OPENCODE_SERVER_USERNAME: username, OPENCODE_SERVER_PASSWORD: password } = process.env
    return { role, directory, url, username, password }
  }
  const isInteractive = !isMainThread || process.argv.includes("--mini")
  return isInteractive ? { role, directory, ...relay(inner).login } : undefined
}

let hasAddress = false

export default {
  id: "agentp",

  /** @param {FirstContext} context */
  async server(context) {
    const ours = await companion()
    if (!ours) return {}
    if (!hasAddress) {
      hasAddress = true
      ours.announce(address(context))
    }
    return {
      ...firstHooks(ours, context.directory, await ours.tools()),
      /** @param {{ sessionID: string }} input */
      "chat.message": async ({ sessionID }) => ours.tell({ prompted: sessionID }),
    }
  },

  /** @param {SecondContext} context */
  async setup(context) {
    const ours = await companion()
    if (ours) await setUpSecond(ours, context, await ours.tools())
  },
}

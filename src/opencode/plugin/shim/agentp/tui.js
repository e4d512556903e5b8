// What OpenCode 2's TUI loads. It says what the TUI shows, and does as it is told.

import { companion } from "./companion.js"
import { listen } from "./listen.js"

/** @param {TuiContext} tui */
function view(tui) {
  const commands = tui.keymap.commands().flatMap(({ id, slash }) => (id && slash ? [{ id, ...slash }] : []))
  return { directory: tui.location?.directory, session: tui.ui.router.current().sessionID, commands }
}

/**
 * @param {TuiContext} tui
 * @param {Order} order
 */
function obey(tui, { session, toast, command }) {
  if (session) tui.ui.router.navigate({ type: "session", sessionID: session })
  if (toast) tui.ui.toast.show({ message: toast, variant: "info" })
  // After the reply, since a command may end the TUI.
  if (command) setTimeout(() => tui.keymap.dispatch(command))
}

/**
 * @param {TuiContext} tui
 * @param {Request} request
 */
async function answer(tui, request) {
  const { server } = tui.client
  switch (new URL(request.url).pathname) {
    case "/server":
      return server.info()
    case "/pair":
      return server.connect(await server.pair(), { headers: { accept: "application/json" } })
    case "/order":
      obey(tui, /** @type {Order} */ (await request.json()))
      return {}
    default:
      return view(tui)
  }
}

export default {
  id: "agentp",

  /** @param {TuiContext} tui */
  async setup(tui) {
    const ours = await companion()
    if (!ours) return undefined
    const { login, stop } = listen(async (request) => Response.json(await answer(tui, request)))
    ours.announce({ role: "remote", directory: process.cwd(), ...login })
    return () => {
      ours.announce(undefined)
      stop()
    }
  },
}

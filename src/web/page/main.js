// Signs in, and shows what the address names: `#/`, `#/SESSION` or `#/SESSION/changes`.

import { Refusal, signIn } from "./api.js"
import { showChanges } from "./changes.js"
import { button, byId, closeSheets, fill, h, wordsOf } from "./dom.js"
import { showHome } from "./home.js"
import { showSession } from "./session.js"

let [home, view] = [new AbortController(), new AbortController()]
/** Why the link that opened the page did not work. */
let refusal = ""

/** @param {string} title @param {Child[]} children */
function showAlone(title, ...children) {
  home.abort()
  view.abort()
  closeSheets()
  document.body.className = "alone"
  fill(byId("home"))
  fill(byId("main"), h("div", "empty", h("img", { src: "icon.svg", alt: "" }), h("h1", {}, title), ...children))
}

function showView() {
  view.abort()
  view = new AbortController()
  closeSheets()
  const [, session, part] = location.hash.split("/")
  document.body.className = session ? "inside" : ""
  document.title = "agentp"
  if (!session) fill(byId("main"), h("div", "empty", h("p", {}, "Choose a session, or start one.")))
  else if (part === "changes") showChanges(session, view.signal)
  else showSession(session, view.signal)
  const heading = byId("main").querySelector("h1")
  if (heading && !byId("main").contains(document.activeElement)) heading.focus()
  dispatchEvent(new Event("navigated"))
}

async function start() {
  const given = new URLSearchParams(location.hash.slice(1))
  const [code, init_data] = [given.get("code"), given.get("tgWebAppData")]
  const proof = code ? { code } : init_data ? { init_data } : null
  if (proof) {
    try {
      await signIn(proof)
      refusal = ""
    } catch (error) {
      // After a refusal, an earlier sign-in may still hold.
      if (error instanceof Refusal) refusal = `${error.message}.`
      else return showAlone("Cannot sign in", h("p", {}, wordsOf(error)), button("Try again", "primary", start))
    }
    history.replaceState(null, "", `${location.pathname}#/${new URLSearchParams(location.search).get("session") ?? ""}`)
  }
  if (proof || home.signal.aborted || !byId("home").firstChild) {
    home.abort()
    home = new AbortController()
    document.body.className = ""
    showHome(home.signal)
  }
  showView()
}

addEventListener("hashchange", start)
addEventListener("signed-out", () => {
  const how = h("p", {}, "Run ", h("code", {}, "agentp web"), " on your computer, and open the link that it prints.")
  showAlone("Sign in", refusal && h("p", "problem", refusal), how)
})
// What Telegram's own script would ask of its app. Otherwise scrolling up closes the Mini App.
window.TelegramWebviewProxy?.postEvent("web_app_expand", "{}")
window.TelegramWebviewProxy?.postEvent("web_app_setup_swipe_behavior", '{"allow_vertical_swipe":false}')
start()

// What the agent has changed, and taking it back.

import { actOn, call } from "./api.js"
import { button, byId, complain, confirmFirst, fill, h, iconButton, iconLink, wordsOf } from "./dom.js"

/** @type {Record<string, string>} */
const SIGNS = { "+": "added", "-": "deleted", " ": "" }
const MOST_OPEN = 8

/** @param {Diff} diff */
export function drawDiff({ hunks, omitted }) {
  const lines = (/** @type {Diff["hunks"][0]} */ hunk) =>
    hunk.map(([sign, number, text]) =>
      h("div", SIGNS[sign], h("i", { ariaHidden: "true" }, `${number}`), h("b", {}, sign), h("span", {}, text)))
  const rest = omitted > 0 ? `${omitted} more lines are not shown.` : !hunks.length && "Binary or empty file."
  return h("div", "diff", ...hunks.map((it) => h("div", "hunk", ...lines(it))), rest && h("p", "hint", rest))
}

/** @param {{additions: number, deletions: number}} counts */
const drawCounts = ({ additions, deletions }) => h("span", "counts", h("ins", {}, `+${additions}`), " ", h("del", {}, `−${deletions}`))

/** @param {string} session @param {AbortSignal} signal */
export function showChanges(session, signal) {
  let is_working_tree = false
  const [subtitle, list] = [h("small"), h("div", "column")]
  const scopes = ["Last turn", "Working tree"].map((label, at) => button(label, "", () => {
    is_working_tree = at === 1
    return load()
  }))

  /** @param {FileChange} file @param {boolean} open */
  const drawFile = (file, open) => {
    const status = file.status !== "modified" && h("span", `tag ${file.status}`, file.status)
    const summary = h("summary", {}, h("code", {}, file.path), status, drawCounts(file))
    const element = h("details", { className: "tool file", open: open && !!file.diff }, summary, file.diff && drawDiff(file.diff))
    /** @param {Changes} changes */
    const complete = ({ files: [found] }) =>
      fill(element, summary, found?.diff ? drawDiff(found.diff) : h("p", "hint", "No longer changed."))
    const fetchDiff = () => call("changes", { session, is_working_tree, path: file.path }).then(complete, complain)
    if (!file.diff) element.ontoggle = () => element.open && fetchDiff()
    return element
  }
  /** @param {Changes} changes */
  const draw = ({ name, files, is_undone }) => {
    subtitle.textContent = name
    const sum = (/** @type {"additions" | "deletions"} */ kind) => files.reduce((all, it) => all + it[kind], 0)
    const counts = drawCounts({ additions: sum("additions"), deletions: sum("deletions") })
    const total = h("p", "grow", `${files.length} ${files.length === 1 ? "file" : "files"} `, counts)
    const undo = !is_working_tree && button("Undo turn", "small", () => askUndo(session))
    const none = is_working_tree ? "Nothing is uncommitted." : "The last turn changed no files, or OpenCode keeps no snapshots here."
    const head = h("div", "line", total, is_undone && button("Redo", "small", () => askRedo(session)), undo)
    fill(list, head, ...files.map((it) => drawFile(it, files.length <= MOST_OPEN)), !files.length && h("p", "hint", none))
  }
  const load = async () => {
    const asked = is_working_tree
    scopes.forEach((it, at) => (it.ariaPressed = `${asked === (at === 1)}`))
    fill(list, h("p", "hint", "Loading…"))
    try {
      const changes = await call("changes", { session, is_working_tree }, signal)
      if (asked === is_working_tree) draw(changes)
    } catch (error) {
      if (asked === is_working_tree) fill(list, h("p", "problem", wordsOf(error)))
    }
  }
  const title = h("div", "grow", h("h1", { tabIndex: -1 }, "Changes"), subtitle)
  const bar = h("header", "bar", iconLink("back", "Back to the session", `#/${session}`), title, iconButton("refresh", "Refresh", load))
  fill(byId("main"), bar, h("div", "scroller", h("div", "column", h("div", "segments", ...scopes)), list))
  load()
}

/** The session's view shows how it goes. @param {string} session @param {string | object} action */
const rewind = (session, action) => () => actOn(session)(action).then(() => (location.hash = `#/${session}`))

/** @param {string} session */
export async function askUndo(session) {
  /** @type {UndoPreview} */
  const { prompt, files, changed_since, fingerprint } = await call("undo-preview", { session })
  const rows = files.map((it) => h("li", {}, h("code", {}, it), changed_since.includes(it) && h("span", "tag failed", "changed since")))
  const effect = h("p", {}, `“${prompt}” is taken back. ${files.length ? "These files are restored:" : "No files are restored."}`)
  const warning = changed_since.length > 0 && h("p", "problem", "Edits made to the marked files after that turn are lost too.")
  confirmFirst("Undo the last turn?", warning ? "Undo anyway" : "Undo", rewind(session, { undo: fingerprint }), effect, h("ul", "paths", ...rows), warning)
}

/** @param {string} session */
export function askRedo(session) {
  const warning = h("p", {}, "The undone turns come back, and their files are written again.")
  confirmFirst("Redo what was undone?", "Bring it back", rewind(session, "redo"), warning)
}

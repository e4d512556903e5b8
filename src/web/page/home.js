// The list of sessions and projects, and the form that starts a session.

import { Draft, call, drafts, pause, watch } from "./api.js"
import { button, byId, complain, field, fill, form, h, icon, iconButton, sheet, sync, toggle } from "./dom.js"
import { YOLO_HINT, offer } from "./settings.js"

/** Each look asks every server, and a busy agent changes its session all the time. */
const REST = 500
const STATES = { waiting: "Needs you", failed: "Failed", busy: "Working", idle: "Idle" }

/** @param {AbortSignal} signal */
export function showHome(signal) {
  /** @type {Project[]} */
  let known = []
  const [rows, projects, notes] = [h("div", "rows"), h("div", "rows"), h("div", "notes")]
  const search = h("input", { type: "search", placeholder: "Search", ariaLabel: "Search sessions" })
  /** On a phone the list is read only once it is shown, and this can be tapped before that. */
  const freshProjects = async () => (known.length ? known : (await call("home", {})).projects)
  const begin = button(icon("plus"), "primary small", async () => startSession(await freshProjects(), drafts.get("project")))
  begin.append("New")
  const list = h("div", "scroller", search, notes, rows, h("h2", {}, "Projects"), projects)
  fill(byId("home"), h("header", "bar", h("img", { src: "icon.svg", alt: "" }), h("h1", {}, "agentp"), begin), list)

  const markCurrent = () => {
    for (const it of rows.querySelectorAll("a")) it.ariaCurrent = location.hash.startsWith(it.hash) ? "page" : null
  }
  /** @param {string[]} lines */
  const note = (...lines) => fill(notes, ...lines.map((it) => h("p", "hint", it)))
  /** @param {Overview} overview */
  const take = (overview) => {
    known = overview.projects
    const none = search.value ? "No session matches." : known.length ? "No sessions yet." : "No projects yet. Run “ocmux serve” in one."
    note(...overview.notes, ...(overview.sessions.length ? [] : [none]))
    sync(rows, overview.sessions, (it) => it.id, drawSession)
    if (overview.more) rows.append(h("p", "hint", `${overview.more} older sessions are not shown. Search finds them.`))
    sync(projects, known, (it) => it.root, drawProject)
    markCurrent()
    return pause(REST)
  }
  /** @param {Project} project */
  const drawProject = ({ root, name, is_running }) => {
    const serve = () => call("serve", { project: root }).then(restart)
    const words = h("div", "grow", h("b", {}, name), h("small", { title: root }, root))
    const add = iconButton("plus", `New session in ${name}`, () => startSession(known, root))
    return h("div", "row project", words, !is_running && button("Start", "small", serve), add)
  }
  const [query, isShown] = [() => ({ search: search.value }), () => list.offsetParent !== null]
  const restart = watch({ route: "home", signal, query, take, isShown, refused: (it) => note(it.message) })
  search.oninput = restart
  let wasShown = isShown()
  new ResizeObserver(() => {
    if (isShown() !== wasShown) restart()
    wasShown = isShown()
  }).observe(list)
  addEventListener("navigated", markCurrent, { signal })
}

/** @param {Row} row */
function drawSession({ id, name, place, model, age, modes, state, detail }) {
  const facts = h("small", {}, [place, model ?? "default model", age].join(" · "))
  const words = h("div", "grow", h("b", {}, name), facts, detail && h("small", "detail", detail))
  const tags = [modes.is_yolo && "yolo", modes.is_local && "local"].map((it) => it && h("span", `tag ${it}`, it))
  const mark = h("span", state === "idle" ? "unseen" : `tag ${state}`, STATES[state])
  return h("a", { className: `row ${state}`, href: `#/${id}` }, words, ...tags, mark)
}

/** @param {Project[]} projects @param {string} chosen */
function startSession(projects, chosen) {
  if (!projects.length) throw new Error("There is no project yet. Run “ocmux serve” in one.")
  /** @param {Project} it */
  const label = (it) => (projects.filter(({ name }) => name === it.name).length > 1 ? it.root : it.name)
  const project = h("select", {}, ...projects.map((it) => h("option", { value: it.root, selected: it.root === chosen }, label(it))))
  const draft = new Draft("new")
  const text = h("textarea", { required: true, autofocus: true, rows: 4, value: draft.text, placeholder: "What should the agent do?" })
  const [model, agent] = [h("select"), h("select")]
  const worktree = h("input", { placeholder: "Optional, such as fix-login", autocapitalize: "off", spellcheck: false })
  const yolo = toggle("Yolo", YOLO_HINT, false)
  const loadCatalog = () => {
    const asked = project.value
    offer({ models: [], agents: [] }, model, agent)
    call("catalog", { project: asked }).then((it) => project.value === asked && offer(it, model, agent), complain)
  }
  const start = async () => {
    const values = Object.entries({ project, text, model, agent, worktree }).map(([name, it]) => [name, it.value])
    const id = await call("start", { ...Object.fromEntries(values), is_yolo: yolo.input.checked, key: draft.key })
    draft.change("")
    drafts.set("project", project.value)
    location.hash = `#/${id}`
  }
  text.oninput = () => draft.change(text.value)
  project.onchange = loadCatalog
  const pickers = h("div", "pair", field("Model", model), field("Agent", agent))
  const fields = [field("Project", project), field("Prompt", text), pickers, field("New worktree", worktree), yolo.row]
  sheet("New session", form("stack", start, ...fields, h("button", "primary", "Start session")))
  loadCatalog()
}

// A session's sheet: its model, agent and modes, and what is seldom done to it.

import { actOn, call } from "./api.js"
import { askUndo } from "./changes.js"
import { button, complain, confirmFirst, field, fill, form, h, sheet, toggle } from "./dom.js"

export const YOLO_HINT = "Approve every permission request. Your deny rules still hold."

/**
 * Fills the two pickers. Without `current`, each begins with OpenCode's default.
 * @param {Catalog} catalog @param {HTMLSelectElement} model @param {HTMLSelectElement} agent @param {Facts} [current]
 */
export function offer({ models, agents }, model, agent, current) {
  /** @param {string | null | undefined} value @param {string[]} offered */
  const first = (value, offered) => !offered.includes(value ?? "") && h("option", { value: value ?? "" }, value ?? "Default")
  const groups = [...new Set(models.map(([provider]) => provider))].map((label) =>
    h("optgroup", { label }, ...models.filter(([it]) => it === label).map(([, value, name]) => h("option", { value }, name))))
  fill(model, first(current?.model, models.map(([, value]) => value)), ...groups)
  fill(agent, first(current?.agent, agents), ...agents.map((it) => h("option", {}, it)))
  model.value = current?.model ?? ""
  agent.value = current?.agent ?? ""
}

/** @param {number} cost */
export const dollars = (cost) => (cost > 0 && cost < 0.005 ? "<$0.01" : `$${cost.toFixed(2)}`)

/** @param {string} session @param {About} about @param {Modes} modes @param {Facts} [facts] */
export function showSettings(session, about, modes, facts) {
  const act = actOn(session)
  const [model, agent, name] = [h("select"), h("select"), h("input", { value: about.name, required: true, ariaLabel: "Name" })]
  const yolo = toggle("Yolo", YOLO_HINT, modes.is_yolo)
  const local = toggle("Local", "Somebody is at the desk, so hold messages from the phone.", modes.is_local)
  sendChanges(model, "value", facts?.model ?? "", (model) => act({ model }))
  sendChanges(agent, "value", facts?.agent ?? "", (agent) => act({ agent }))
  sendChanges(yolo.input, "checked", modes.is_yolo, (yolo) => act({ yolo }))
  sendChanges(local.input, "checked", modes.is_local, (local) => act({ local }))
  /** @param {string | object} action */
  const finish = (action) => act(action).then(() => dialog.close())
  const remove = () => act("delete").then(() => (location.hash = "#/"))
  const warning = h("p", {}, `“${about.name}” is stopped and its history is deleted for good. Its files stay.`)
  const usage = facts && h("div", "field", h("span", {}, `Context: ${facts.context} · Cost: ${dollars(facts.cost)}`),
    facts.percent !== null && h("progress", { max: 100, value: facts.percent, ariaLabel: "Context used" }))
  const buttons = [
    button("Undo turn", "", () => askUndo(session)),
    button("Compact", "", () => finish("compact")),
    button("Delete", "danger", () => confirmFirst("Delete this session?", "Delete for good", remove, warning)),
  ]
  const rename = form("line", () => finish({ rename: name.value }), name, h("button", {}, "Rename"))
  const pickers = h("div", "pair", field("Model", model), field("Agent", agent))
  const dialog = sheet("Session", pickers, yolo.row, local.row, usage, rename, h("div", "buttons", ...buttons))
  offer({ models: [], agents: [] }, model, agent, facts)
  call("catalog", { session }).then((it) => offer(it, model, agent, facts), complain)
}

/**
 * Sends each change of a control, in order. After the last, the control shows what was accepted.
 * @template {HTMLElement} Control @template {keyof Control} Name
 * @param {Control} control @param {Name} name @param {Control[Name]} accepted
 * @param {(wanted: Control[Name]) => Promise<unknown>} send
 */
function sendChanges(control, name, accepted, send) {
  /** @type {Promise<unknown>} */
  let last = Promise.resolve()
  control.onchange = async () => {
    const wanted = control[name]
    const own = (last = last.then(() => send(wanted)).then(() => (accepted = wanted), complain))
    await own
    if (own === last) control[name] = accepted
  }
}

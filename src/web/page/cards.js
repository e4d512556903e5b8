// What waits for the user: requests, queued prompts, failures and to-dos.

import { drawDiff } from "./changes.js"
import { button, form, h, iconButton } from "./dom.js"

/** @param {Asking} request @param {Act} act */
export function drawRequest(request, act) {
  /** @param {string | object} answer */
  const reply = (answer) => act({ reply: [request.id, answer] })
  const title = request.questions ? "The agent asks" : `Allow ${request.tool}?`
  const body = request.questions ? questions(request.questions, reply) : permission(request, reply)
  const asker = request.helper && h("small", {}, `From the sub-agent “${request.helper}”`)
  return h("section", { className: "card", ariaLabel: title }, h("h2", {}, title), asker, body)
}

/** @param {Asking} request @param {Act} reply */
function permission({ target, diff, always }, reply) {
  const feedback = h("input", { placeholder: "Or say what to do instead", ariaLabel: "What to do instead" })
  const reject = () => reply({ reject: feedback.value })
  const buttons = [
    button("Allow once", "primary", () => reply("once")),
    always && button("Always", "", () => reply("always")),
    button("Reject", "danger", reject),
  ]
  const grant = always && h("small", {}, "Always allows ", h("code", {}, always))
  // A stray Enter must not end the turn.
  const submit = () => feedback.value.trim() && reject()
  return form("stack", submit, h("pre", {}, target), diff && drawDiff(diff), h("div", "buttons", ...buttons), grant, feedback)
}

/** @param {Question[]} all @param {Act} reply */
function questions(all, reply) {
  const parts = all.map(({ text, options, multiple, closed }, at) => {
    const boxes = options.map(({ label }) => h("input", { type: multiple ? "checkbox" : "radio", name: `q${at}`, value: label }))
    const placeholder = options.length ? "Or type your own answer" : "Your answer"
    const own = h("input", { placeholder, ariaLabel: `Your own answer to: ${text}` })
    if (!multiple) {
      own.oninput = () => boxes.forEach((it) => (it.checked = false))
      boxes.forEach((it) => (it.onchange = () => (own.value = "")))
    }
    const rows = options.map(({ label, description }, at) =>
      h("label", "choice", boxes[at], h("span", {}, label, description !== label && h("small", {}, description))))
    const answer = () => [...boxes.filter((it) => it.checked), own].map((it) => it.value).filter((it) => it.trim())
    return { answer, element: h("fieldset", {}, h("legend", {}, text), ...rows, !closed && own) }
  })
  const buttons = h("div", "buttons", h("button", "primary", "Answer"), button("Dismiss", "danger", () => reply({ reject: "" })))
  return form("stack", () => reply({ answers: parts.map((it) => it.answer()) }), ...parts.map((it) => it.element), buttons)
}

/** @param {Queued} queued @param {Act} act */
export function drawQueued({ id, label, why, can_hurry }, act) {
  const hurry = can_hurry && button("Send now", "small", () => act({ hurry: id }))
  const words = h("div", "grow", h("p", {}, label), h("small", {}, why, hurry))
  return h("div", "queued", words, iconButton("close", `Withdraw: ${label}`, () => act({ withdraw: id })))
}

/** @param {Failure} failure @param {Act} act */
export function drawFailure({ id, label, why, can_retry }, act) {
  const retry = can_retry && button("Try again", "", () => act({ retry: id }))
  const buttons = h("div", "buttons", retry, button("Dismiss", "", () => act({ dismiss: id })))
  return h("section", "card failure", h("h2", {}, `Failed: ${label}`), h("p", {}, why), buttons)
}

/** @param {Todo[]} todos */
export function drawTodos(todos) {
  const open = todos.filter((it) => it.status === "in_progress" || it.status === "pending")
  const current = open.find((it) => it.status === "in_progress") ?? open[0]
  const summary = h("summary", {}, h("b", {}, `To-dos ${todos.length - open.length}/${todos.length}`), h("span", {}, current?.content))
  const items = todos.map(({ content, status }) =>
    h("li", status, h("span", { className: `mark ${status}`, role: "img", ariaLabel: status.replace("_", " ") }), content))
  return h("div", {}, h("details", "todos", summary, h("ul", {}, ...items)))
}

// A session's messages: the stored ones, and the step that is being written.

import { call } from "./api.js"
import { drawDiff } from "./changes.js"
import { button, h, sync } from "./dom.js"

export class History {
  /** @type {Entry[]} */
  entries = []
  /** @type {string | null} */
  older = null
  /** @type {string | null} */
  undoneFrom = null
  /** @type {string | null} */
  step = null
  stored = h("div", "entries")
  text = h("div", "prose")
  reasoning = h("div", "prose")
  thought = fold("Thinking", this.reasoning)
  /** The tools of the step that is being written, which follow its text. */
  tools = h("div", "entries")
  earlier = Object.assign(button("Show earlier messages", "quiet", () => this.loadOlder()), { hidden: true })
  element = h("section", { className: "history", ariaLabel: "Messages" }, this.earlier, this.stored, this.thought, this.text, this.tools)

  /** @param {string} session @param {HTMLElement} scroller */
  constructor(session, scroller) {
    this.session = session
    this.scroller = scroller
    this.thought.hidden = true
    new IntersectionObserver((seen) => seen.at(-1)?.isIntersecting && this.earlier.click()).observe(this.earlier)
  }

  /** What the runner need not send again. */
  known() {
    return { step: this.step, blocks: [this.text.children.length, this.reasoning.children.length] }
  }

  /** @param {Standing} standing */
  take({ page, live }) {
    const isAnotherStep = this.step !== (live?.step ?? null)
    this.step = live?.step ?? null
    if (page) {
      const joint = this.entries.findIndex((it) => it.id === page.entries[0]?.id)
      if (joint < 0 || !page.older) this.older = page.older
      this.entries = [...this.entries.slice(0, page.older ? Math.max(joint, 0) : 0), ...page.entries]
      this.undoneFrom = page.session.undone_from
    }
    if (isAnotherStep) this.thought.open = false
    grow(this.text, live?.text)
    grow(this.reasoning, live?.reasoning)
    if (page || isAnotherStep) this.draw()
    const isStored = this.entries.some((it) => it.id === this.step && !it.is_running)
    this.text.hidden = isStored
    this.thought.hidden = isStored || !this.reasoning.firstChild
  }

  draw() {
    const isLive = (/** @type {Entry} */ it) => it.id === this.step && it.is_running
    // If the first undone prompt is not loaded yet, all that is loaded comes after it.
    const end = this.undoneFrom ? Math.max(this.entries.findIndex((it) => it.id === this.undoneFrom), 0) : undefined
    const shown = this.entries.slice(0, end).filter((it) => !isLive(it) && Object.keys(it).length > 1)
    const isRepeat = (/** @type {Entry} */ it, /** @type {Entry | undefined} */ last) =>
      !("text" in it) && !("prompt" in it) && it.note === last?.note && it.error === last?.error
    sync(this.stored, shown.filter((it, at) => !isRepeat(it, shown[at - 1])), (it) => it.id, drawEntry)
    sync(this.tools, this.entries.filter(isLive).map(({ id, tools }) => ({ id, tools })), (it) => it.id, drawEntry)
    this.earlier.hidden = !this.older
  }

  async loadOlder() {
    const older = this.older
    /** @type {Page} */
    const page = await call("older", { session: this.session, older })
    if (older !== this.older) return
    const below = this.scroller.scrollHeight - this.scroller.scrollTop
    this.entries.unshift(...page.entries)
    this.older = page.older
    this.draw()
    this.scroller.scrollTop = this.scroller.scrollHeight - below
  }

  /** @param {string} error */
  shows(error) {
    return this.entries.slice(-3).some((it) => it.error === error)
  }
}

/** @param {Element} prose @param {Growth} [growth] */
function grow(prose, { from, blocks } = { from: 0, blocks: [] }) {
  while (prose.children.length > from) prose.lastElementChild?.remove()
  prose.insertAdjacentHTML("beforeend", blocks.join(""))
}

/** @param {string} label @param {Node} content */
const fold = (label, content) => h("details", "thought", h("summary", {}, label), content)

/** @param {string} innerHTML */
const prose = (innerHTML) => Object.assign(h("div", "prose"), { innerHTML })

/** @param {Entry} entry */
function drawEntry({ prompt, files = [], reasoning, text, tools = [], note, error }) {
  if (prompt !== undefined) {
    return h("article", { className: "prompt", ariaLabel: "You" }, h("p", {}, prompt), ...files.map((it) => h("span", "tag", it)))
  }
  const parts = [reasoning && fold("Thought", prose(reasoning)), text && prose(text), ...tools.map(drawTool)]
  return h("article", { className: "step", ariaLabel: "Agent" }, ...parts, note && h("p", "note", note), error && h("p", "problem", error))
}

/** @param {Tool} tool */
function drawTool({ name, detail, status, output, diff }) {
  const mark = h("span", { className: `mark ${status}`, role: "img", ariaLabel: status })
  const result = diff?.hunks.length ? drawDiff(diff) : h("pre", {}, output || (status === "running" ? "Running…" : "No output"))
  return h("details", "tool", h("summary", {}, mark, h("b", {}, name), h("code", {}, detail)), result)
}

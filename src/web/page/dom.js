// Builds elements. Text only ever goes in as text; HTML comes from `markdown.rs` alone.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id))

/**
 * @template {keyof HTMLElementTagNameMap} Name
 * @param {Name} name
 * @param {string | Partial<HTMLElementTagNameMap[Name]>} properties Or just the class.
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Name]}
 */
export function h(name, properties = {}, ...children) {
  const element = document.createElement(name)
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties)
  fill(element, ...children)
  return element
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)))
}

const ICONS = {
  back: "m15 5-7 7 7 7",
  plus: "M12 5v14M5 12h14",
  close: "m6 6 12 12M18 6 6 18",
  send: "M12 19V5m-6 6 6-6 6 6",
  down: "M12 5v14m-6-6 6 6 6-6",
  stop: "M7 7h10v10H7z",
  more: "M5 11.5v1m7-1v1m7-1v1",
  clip: "m19 11-7 7a4.5 4.5 0 0 1-6.4-6.4L13 4.3a3 3 0 0 1 4.3 4.2l-7.2 7.2a1.5 1.5 0 0 1-2.1-2.1l6.5-6.5",
  diff: "M12 4v10M7 9h10M7 19h10",
  refresh: "M19 12a7 7 0 1 1-2.5-5.4L19 9m0-5v5h-5",
}

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  const [svg, path] = ["svg", "path"].map((it) => document.createElementNS("http://www.w3.org/2000/svg", it))
  svg.setAttribute("viewBox", "0 0 24 24")
  svg.ariaHidden = "true"
  path.setAttribute("d", ICONS[name])
  svg.append(path)
  return svg
}

/** @param {unknown} error */
export const wordsOf = (error) => (error instanceof Error ? error.message : String(error))

/** In the topmost sheet, which covers everything else. */
const problemPlace = () => [...document.querySelectorAll("dialog[open] [role=alert]")].pop() ?? byId("toast")

/** It stays until the user does something else, so that it can be read. @param {unknown} error */
export function complain(error) {
  const place = problemPlace()
  place.textContent = wordsOf(error)
  place.scrollIntoView({ block: "nearest" })
}

// Whatever goes away under a finger must wait for the click, or that would press the control beneath it.
addEventListener("pointerdown", ({ target }) => target === byId("toast") || fill(byId("toast")))
addEventListener("keydown", () => fill(byId("toast")))
byId("toast").onclick = () => fill(byId("toast"))

/** Runs one thing at a time for a control, and shows its failure. @param {Element} control @param {() => unknown} work */
export async function attempt(control, work) {
  if (control.ariaBusy === "true") return
  control.ariaBusy = "true"
  fill(problemPlace())
  try {
    await work()
  } catch (error) {
    complain(error)
  }
  control.ariaBusy = null
}

/** @param {Child} label @param {string} className @param {() => unknown} work */
export function button(label, className, work) {
  const element = h("button", { type: "button", className }, label)
  element.onclick = () => attempt(element, work)
  return element
}

/** @param {keyof typeof ICONS} name @param {string} label @param {() => unknown} work */
export const iconButton = (name, label, work) => Object.assign(button(icon(name), "icon", work), { ariaLabel: label, title: label })

/** @param {keyof typeof ICONS} name @param {string} label @param {string} href */
export const iconLink = (name, label, href) => h("a", { className: `icon ${name}`, href, ariaLabel: label, title: label }, icon(name))

/** @param {string} label @param {Child[]} controls */
export const field = (label, ...controls) => h("label", "field", h("span", {}, label), ...controls)

/** @param {string} label @param {string} hint @param {boolean} checked */
export function toggle(label, hint, checked) {
  const input = h("input", { type: "checkbox", role: "switch", checked })
  return { input, row: h("label", "choice switch", h("span", {}, label, h("small", {}, hint)), input) }
}

/** @param {string} className @param {() => unknown} submit @param {Child[]} children */
export function form(className, submit, ...children) {
  const element = h("form", className, ...children)
  element.onsubmit = (event) => {
    event.preventDefault()
    attempt(element, submit)
  }
  return element
}

/** A modal dialog, which on a phone rises from the bottom. @param {string} title @param {Child[]} children */
export function sheet(title, ...children) {
  const dialog = h("dialog", { ariaLabel: title })
  const heading = h("header", {}, h("h2", { tabIndex: -1 }, title), iconButton("close", "Close", () => dialog.close()))
  dialog.append(h("div", {}, heading, ...children, h("p", { className: "problem", role: "alert" })))
  dialog.onclose = () => dialog.remove()
  // The backdrop. A selection that is dragged out to it ends in a click there too.
  let beganOutside = false
  dialog.addEventListener("pointerdown", (event) => (beganOutside = event.target === dialog))
  dialog.addEventListener("click", (event) => beganOutside && event.target === dialog && dialog.close())
  document.body.append(dialog)
  dialog.showModal()
  return dialog
}

export const closeSheets = () => document.querySelectorAll("dialog").forEach((it) => it.close())

/**
 * Asks before something that cannot be taken back.
 * @param {string} title @param {string} verb @param {() => unknown} work @param {Child[]} children
 */
export function confirmFirst(title, verb, work, ...children) {
  const agree = async () => {
    await work()
    closeSheets()
  }
  const dialog = sheet(title, ...children, h("div", "buttons final", button("Cancel", "", () => dialog.close()), button(verb, "danger", agree)))
}

/** @type {WeakMap<Element, {key: unknown, drawn: string}>} */
const origins = new WeakMap()

/**
 * Makes the children match the items. An unchanged item keeps its element, and so its focus, selection and input.
 * @template Item
 * @param {Element} parent @param {Item[]} items @param {(item: Item) => unknown} keyOf @param {(item: Item) => HTMLElement} draw
 */
export function sync(parent, items, keyOf, draw) {
  const before = new Map([...parent.children].map((it) => [origins.get(it)?.key, it]))
  const elements = items.map((item) => {
    const [key, drawn] = [keyOf(item), JSON.stringify(item)]
    const old = before.get(key)
    if (old && origins.get(old)?.drawn === drawn) return old
    const fresh = draw(item)
    origins.set(fresh, { key, drawn })
    const folds = old?.querySelectorAll("details")
    fresh.querySelectorAll("details").forEach((it, at) => (it.open = folds?.[at]?.open ?? it.open))
    if (old && old === document.activeElement) queueMicrotask(() => fresh.focus())
    return fresh
  })
  const kept = new Set(elements)
  for (const it of [...parent.children]) if (!kept.has(it)) it.remove()
  elements.forEach((it, at) => parent.children[at] === it || parent.insertBefore(it, parent.children[at]))
}

/** Tells a screen reader. @param {string} words */
export function announce(words) {
  if (byId("announcer").textContent !== words) byId("announcer").textContent = words
}

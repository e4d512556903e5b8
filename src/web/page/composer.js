// Where prompts are typed. A draft is stored at each key, and goes only when the runner has stored the prompt.

import { Draft, call } from "./api.js"
import { form, h, icon, iconButton, sync } from "./dom.js"

const LIMIT = 16 << 20
const hasKeyboard = !matchMedia("(pointer: coarse)").matches
/** Each session's attachments, which are too large to store. @type {Map<string, File[]>} */
const attached = new Map()

/** @param {string} session @param {() => Promise<unknown>} stopTurn @param {() => void} onSent @param {AbortSignal} signal */
export function composer(session, stopTurn, onSent, signal) {
  const draft = new Draft(session)
  const text = h("textarea", { rows: 1, value: draft.text, placeholder: "Message", ariaLabel: "Message" })
  const [picker, chips] = [h("input", { type: "file", multiple: true, hidden: true }), h("div", "chips")]
  const files = () => attached.get(session) ?? []

  const show = () => {
    text.style.height = "auto"
    text.style.height = `${text.scrollHeight}px`
    sync(chips, files().map((it, at) => ({ at, name: it.name })), (it) => it.at, drawChip)
  }
  const changed = () => {
    draft.change(text.value)
    show()
  }
  /** @param {File[]} all */
  const setFiles = (all) => {
    attached.set(session, all)
    changed()
  }
  /** @param {{at: number, name: string}} chip */
  const drawChip = ({ at, name }) =>
    h("span", "tag", name, iconButton("close", `Remove ${name}`, () => setFiles(files().filter((_, it) => it !== at))))
  /** @param {Event} event @param {FileList | null | undefined} more */
  const attach = (event, more) => {
    if (!more?.length) return
    event.preventDefault()
    setFiles([...files(), ...more])
    picker.value = ""
  }
  const send = async () => {
    const [sent, sentFiles, sentKey] = [text.value, files(), draft.key]
    if (!sent.trim() && !sentFiles.length) return
    const size = sentFiles.reduce((sum, it) => sum + it.size, 0)
    if (size > LIMIT) throw new Error("A prompt may have 16 MiB at most, files included. Send less.")
    await call("send", { session, key: sentKey, text: sent, files: await Promise.all(sentFiles.map(encode)) })
    if (text.value.startsWith(sent)) text.value = text.value.slice(sent.length)
    setFiles(files().filter((it) => !sentFiles.includes(it)))
    onSent()
  }

  const stop = Object.assign(iconButton("stop", "Stop", stopTurn), { className: "icon stop", hidden: true })
  const submit = h("button", { className: "icon primary", ariaLabel: "Send", title: "Send" }, icon("send"))
  const line = h("div", "line", iconButton("clip", "Attach files", () => picker.click()), text, stop, submit)
  const element = form("composer", send, chips, line, picker)
  text.oninput = changed
  text.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !(hasKeyboard || event.ctrlKey || event.metaKey)) return
    event.preventDefault()
    element.requestSubmit()
  }
  text.onpaste = (event) => event.clipboardData?.getData("text") || attach(event, event.clipboardData?.files)
  picker.onchange = (event) => attach(event, picker.files)
  // Anywhere on the page, since the browser would open a file that just misses the composer.
  addEventListener("drop", (event) => attach(event, event.dataTransfer?.files), { signal })
  addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault(), { signal })
  const appear = () => {
    show()
    if (hasKeyboard) text.focus()
  }
  return { element, stop, appear }
}

/** @param {File} file @returns {Promise<[string, string]>} */
function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader()
    reader.onload = () => resolve([file.name, String(reader.result).split(";base64,")[1] ?? ""])
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Attach it again.`))
    reader.readAsDataURL(file)
  })
}

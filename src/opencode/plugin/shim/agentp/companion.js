// The agentp process that lives beside this OpenCode. It exchanges lines of JSON, and ends when the pipe closes.

import { spawn } from "node:child_process"
import { once } from "node:events"

// `agentp plugin install` puts the full path here.
const PROGRAM = "agentp"
const RESTART_MS = 1000
const SLOWEST_RESTART_MS = 300_000

class Companion {
  /** @type {import("node:stream").Writable | undefined} */
  #pipe
  /** @type {Address | undefined} */
  #address
  /** @type {Map<number, (reply: string | undefined) => void>} */
  #askers = new Map()
  #asked = 0
  #pause = RESTART_MS

  /** Whether the program could be run. */
  async start() {
    try {
      // Detached, so that it outlives the terminal for long enough to clean up.
      const child = spawn(PROGRAM, ["__plugin"], { cwd: "/", detached: true, stdio: ["pipe", "pipe", "ignore"] })
      await once(child, "spawn")
      child.unref()
      // A write fails only once the child has ended, which is handled below.
      this.#pipe = child.stdin.on("error", () => {})
      this.#hear(child.stdout)
      child.on("exit", (_, signal) => {
        setTimeout(() => this.start(), this.#pause).unref()
        // One that ends by itself may well do so again.
        this.#pause = signal ? RESTART_MS : Math.min(this.#pause * 2, SLOWEST_RESTART_MS)
      })
      this.announce(this.#address)
      return true
    } catch {
      // Without the program, OpenCode carries on as if there were no plugin.
      return false
    }
  }

  /** @param {Address | undefined} address */
  announce(address) {
    this.#address = address
    this.tell({ address: address ? { ...address, pid: process.pid } : null })
  }

  /**
   * @param {string | object} question
   * @returns {Promise<string | undefined>}
   */
  async ask(question) {
    if (!this.#pipe) return undefined
    this.tell({ asked: [++this.#asked, question] })
    return new Promise((resolve) => this.#askers.set(this.#asked, resolve))
  }

  /** @returns {Promise<ToolDeclaration[]>} */
  async tools() {
    return JSON.parse((await this.ask("tools")) || "[]")
  }

  /** @param {import("node:stream").Readable} replies */
  #hear(replies) {
    let unfinished = ""
    replies.setEncoding("utf8").on("data", (chunk) => {
      const lines = (unfinished + chunk).split("\n")
      unfinished = lines.pop() ?? ""
      for (const [number, reply] of lines.map((line) => JSON.parse(line))) {
        this.#askers.get(number)?.(reply)
        this.#askers.delete(number)
      }
    })
    replies.on("close", () => {
      this.#pipe = undefined
      this.#askers.forEach((resolve) => resolve(undefined))
      this.#askers.clear()
    })
  }

  /** @param {object} message */
  tell(message) {
    this.#pipe?.write(JSON.stringify(message) + "\n")
  }
}

/**
 * This process's one companion, or nothing where the program is gone.
 * @returns {Promise<Companion | undefined>}
 */
export function companion() {
  const start = async () => {
    const ours = new Companion()
    return (await ours.start()) ? ours : undefined
  }
  // OpenCode 2 loads this file afresh whenever it changes.
  const shared = /** @type {{ agentpCompanion?: Promise<Companion | undefined> }} */ (globalThis)
  return (shared.agentpCompanion ??= start())
}

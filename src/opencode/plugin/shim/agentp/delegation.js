// Declares the tools and the command of background delegation, and passes every use of them to agentp.

const COMMAND = { name: "delegation", description: "List this session's background tasks" }

/**
 * The hooks for OpenCode 1.
 * @param {Asker} ours
 * @param {string} directory
 * @param {ToolDeclaration[]} tools
 */
export function firstHooks(ours, directory, tools) {
  /** @type {Set<string>} */
  const children = new Set()
  /** @param {ToolDeclaration} tool */
  const declare = ({ name, description, input }) => ({
    description,
    args: input.properties,
    /** @type {(args: object, caller: Caller) => Promise<string>} */
    execute: (args, caller) => use(ours, directory, name, args, caller),
  })
  return {
    tool: Object.fromEntries(tools.map((tool) => [tool.name, declare(tool)])),
    /** @type {(input: { toolID: string }, output: { jsonSchema: object }) => Promise<void>} */
    "tool.definition": async ({ toolID }, output) => {
      // Without this, every argument is required.
      output.jsonSchema = tools.find((tool) => tool.name === toolID)?.input ?? output.jsonSchema
    },
    /** @param {{ event: { type: string, properties: { info?: { id: string, parentID?: string } } } }} input */
    event: async ({ event: { type, properties } }) => {
      if (type === "session.updated" && properties.info?.parentID) children.add(properties.info.id)
    },
    /** @type {(input: { sessionID?: string }, output: { system: string[] }) => Promise<void>} */
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const rules = sessionID && !children.has(sessionID) && (await ours.ask("rules"))
      // Some providers refuse a second system message.
      if (rules) system.push([system.pop(), rules].filter(Boolean).join("\n\n"))
    },
    /** @type {(input: { sessionID: string }, output: { context: string[] }) => Promise<void>} */
    "experimental.session.compacting": async ({ sessionID: session }, { context }) => {
      const tasks = await ours.ask({ compaction: { session, directory } })
      if (tasks) context.push(tasks)
    },
    /** @param {{ command?: Record<string, object> }} config */
    config: async (config) => {
      config.command = { ...config.command, [COMMAND.name]: { description: COMMAND.description, template: "" } }
    },
    /** @param {{ command: string, sessionID: string }} input */
    "command.execute.before": async ({ command, sessionID: session }) => {
      if (command !== COMMAND.name) return
      // Only a failure keeps the model from being called.
      throw new Error((await ours.ask({ command: { session, directory } })) || "/delegation needs no answer")
    },
  }
}

/**
 * Registers the same with OpenCode 2.
 * @param {Asker} ours
 * @param {SecondContext} context
 * @param {ToolDeclaration[]} tools
 */
export async function setUpSecond(ours, context, tools) {
  const { directory } = context.location
  await context.tool.transform((registry) => {
    for (const tool of tools) {
      registry.add({
        ...tool,
        options: { codemode: false },
        execute: async (args, caller) => ({ content: await use(ours, directory, tool.name, args, caller) }),
      })
    }
  })
  await context.session.hook("context", async ({ system, tools: offered }) => {
    const text = tools.some((tool) => tool.name in offered) && (await ours.ask("rules"))
    if (text) system.push({ type: "text", text })
  })
  await context.session.hook("compaction", async ({ system, sessionID: session }) => {
    const text = await ours.ask({ compaction: { session, directory } })
    if (text) system.push({ type: "text", text })
  })
  await context.command.transform((registry) => {
    registry.add({
      ...COMMAND,
      async execute({ sessionID: session }) {
        const failure = await ours.ask({ command: { session, directory } })
        if (failure) throw new Error(failure)
      },
    })
  })
}

/**
 * @param {Asker} ours
 * @param {string} directory
 * @param {string} tool
 * @param {object} args
 * @param {Caller} caller
 */
async function use(ours, directory, tool, args, { sessionID: session, agent }) {
  const reply = await ours.ask({ tool: { session, directory, agent, tool, arguments: args } })
  const cure = "check with delegation_list whether the call took effect. If this repeats, the user must restart OpenCode"
  return reply || `❌ agentp stopped before it answered; ${cure}`
}

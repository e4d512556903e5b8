// The parts of Bun and of OpenCode that the shim uses, and what it exchanges with agentp. Not installed.

declare const Bun: {
  serve(options: {
    hostname: string
    port: number
    idleTimeout: number
    development: boolean
    fetch(request: Request): Response | Promise<Response>
    error(error: Error): Response
  }): { port: number; unref(): void; stop(closeConnections: boolean): void }
}

/** How the client that OpenCode 1 hands to a plugin reaches its server. */
interface Connection {
  baseUrl: string
  headers: ConstructorParameters<typeof Headers>[0]
  fetch(request: Request): Promise<Response>
}

interface FirstContext {
  directory: string
  serverUrl: URL
  client: { _client: { getConfig(): Connection } }
}

interface TuiContext {
  client: {
    server: {
      info(): Promise<{ pid: number; urls: string[] }>
      pair(): Promise<{ code: string }>
      connect(pairing: { code: string }, options: { headers: Record<string, string> }): Promise<{ token: string }>
    }
  }
  location?: { directory: string }
  keymap: {
    commands(): { id?: string; slash?: { name: string; aliases?: string[] } }[]
    dispatch(id: string): void
  }
  ui: {
    router: { current(): { sessionID?: string }; navigate(route: { type: "session"; sessionID: string }): void }
    toast: { show(toast: { message: string; variant: "info" }): void }
  }
}

/** `Announced` in entries.rs. */
interface Address {
  role: "tui" | "server" | "remote"
  directory: string
  url: string
  username?: string
  password?: string
}

/** What remote.rs posts. */
interface Order {
  session?: string
  toast?: string
  command?: string
}

/** The companion's answers are text, or nothing while it is gone. The questions are `Question` in questions.rs. */
interface Asker {
  ask(question: string | object): Promise<string | undefined>
}

/** What `declarations` in tools.rs gives. */
interface ToolDeclaration {
  name: string
  description: string
  input: { properties: object }
}

interface Caller {
  sessionID: string
  agent: string
}

interface SecondContext {
  location: { directory: string }
  tool: Transformable<
    ToolDeclaration & {
      options: { codemode: boolean }
      execute(args: object, caller: Caller): Promise<{ content: string }>
    }
  >
  command: Transformable<{ name: string; description: string; execute(input: { sessionID: string }): Promise<void> }>
  session: { hook(name: string, run: (request: ModelRequest) => Promise<void>): Promise<unknown> }
}

interface Transformable<Item> {
  transform(change: (registry: { add(item: Item): void }) => void): Promise<unknown>
}

interface ModelRequest {
  sessionID: string
  system: { type: "text"; text: string }[]
  tools: Record<string, object>
}

// What the routes give. `view.rs`, `home.rs` and `session.rs` make these.

interface Modes { is_yolo: boolean, is_local: boolean }
interface Project { root: string, name: string, is_running: boolean }
interface Catalog { models: [provider: string, value: string, label: string][], agents: string[] }

interface Row {
  id: string, name: string, place: string, model: string | null, age: string, modes: Modes
  state: "waiting" | "failed" | "busy" | "idle", detail: string
}
interface Overview { stamp: number, sessions: Row[], more: number, projects: Project[], notes: string[] }

interface Diff { hunks: [sign: string, number: number, text: string][][], omitted: number }
interface Tool { name: string, detail: string, status: string, output: string, diff: Diff | null }

/** `text` and `reasoning` are HTML. */
interface Entry {
  id: string, prompt?: string, files?: string[], note?: string, error?: string
  text?: string, reasoning?: string, tools?: Tool[], is_running?: boolean
}
interface About { name: string, place: string, parent: string | null, undone_from: string | null }
interface Page { entries: Entry[], older: string | null }

interface Question { header: string, text: string, multiple: boolean, closed: boolean, options: { label: string, description: string }[] }
interface Asking {
  id: string, helper: string | null, questions?: Question[]
  tool?: string, target?: string, always?: string, diff?: Diff | null
}
interface Queued { id: number, label: string, why: string, can_hurry: boolean }
interface Failure { id: number, label: string, why: string, can_retry: boolean }

interface Growth { from: number, blocks: string[] }
interface Live { step: string, text: Growth, reasoning: Growth }
interface Standing {
  stamp: number, history: number, is_busy: boolean, modes: Modes, detour: string | null, failure: string | null
  requests: Asking[], helpers: [id: string, name: string][], queue: Queued[], queued: number, failures: Failure[]
  live?: Live, page?: Page & { session: About }, trouble?: string
}

interface Todo { content: string, status: string }
interface Facts { agent: string | null, model: string | null, context: string, percent: number | null, cost: number, todos: Todo[] }
interface FileChange { path: string, additions: number, deletions: number, status: string, diff: Diff | null }
interface Changes { name: string, is_undone: boolean, files: FileChange[] }
interface UndoPreview { prompt: string, files: string[], changed_since: string[], fingerprint: string }

type Child = Node | string | null | undefined | false
/** Does one of the actions in `actions.rs` to a session. */
type Act = (action: string | object) => Promise<unknown>

interface Window { TelegramWebviewProxy?: { postEvent(name: string, data: string): void } }

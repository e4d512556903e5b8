// Checks messages against the published schema of the Agent Client Protocol, and prints what is wrong.
// Each line of standard input is [method, "Request" | "Response" | "Notification", the params or the result].
import { readFileSync } from "node:fs"
import { createRequire } from "node:module"

// tests/tools.sh installs them there.
const load = createRequire(new URL("../../target/tools/acp/", import.meta.url))
/** @type {{ $defs: Record<string, Record<string, unknown>> }} */
const schema = load("@agentclientprotocol/sdk/schema/v1/schema.json")
const Ajv = load("ajv/dist/2020")
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, "acp")

for (const line of readFileSync(0, "utf8").split("\n").filter(Boolean)) {
  const [method, role, body] = JSON.parse(line)
  const name = Object.keys(schema.$defs).find((it) => schema.$defs[it]["x-method"] === method && it.endsWith(role))
  if (!name || !ajv.validate(`acp#/$defs/${name}`, body)) {
    console.log(`${line}\n  ${name ? ajv.errorsText() : "is not in the protocol"}`)
    process.exitCode = 1
  }
}

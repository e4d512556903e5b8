// A loopback listener with a password of its own.

import { randomBytes, timingSafeEqual } from "node:crypto"

/** @param {(request: Request) => Promise<Response>} answer */
export function listen(answer) {
  const password = randomBytes(20).toString("hex")
  const expected = Buffer.from(`Basic ${btoa(`opencode:${password}`)}`)
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    // Event streams are silent for long, and a prompt's reply comes when its turn ends.
    idleTimeout: 0,
    development: false,
    fetch(request) {
      const given = Buffer.from(request.headers.get("authorization") ?? "")
      if (given.length === expected.length && timingSafeEqual(given, expected)) return answer(request)
      return new Response(null, { status: 401, headers: { "www-authenticate": 'Basic realm="Secure Area"' } })
    },
    // Bun's own handler would print over the TUI.
    error: (error) => Response.json({ message: String(error) }, { status: 500 }),
  })
  server.unref()
  return { login: { url: `http://127.0.0.1:${server.port}`, password }, stop: () => server.stop(true) }
}

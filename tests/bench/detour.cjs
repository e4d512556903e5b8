// Preloaded into the Node bot, which has Telegram's host and its files' folder built in.
const fs = require("node:fs")
const http = require("node:http")
const https = require("node:https")

const { hostname, port } = new URL(process.env.TELEGRAM_API_URL)
https.request = (options, onResponse) => http.request({ ...options, hostname, port }, onResponse)

for (const name of ["existsSync", "readFileSync", "writeFileSync", "unlinkSync"]) {
  const original = fs[name]
  const moved = (path) => (typeof path === "string" ? path.replace(/^\/tmp(?=\/tgagentp-)/, process.env.TGAGENTP_TMP) : path)
  fs[name] = (path, ...rest) => original(moved(path), ...rest)
}

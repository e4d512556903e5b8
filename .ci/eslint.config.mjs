import { createRequire } from "node:module"

// tests/tools.sh installs the linters there.
const load = createRequire(new URL("../target/tools/linters/", import.meta.url))
const globals = load("globals")

export default [
  { ignores: ["target/"] },
  load("@eslint/js").configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["src/web/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.{js,mjs}"], ignores: ["src/web/**"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
  {
    files: ["src/opencode/plugin/**/*.js"],
    languageOptions: { globals: { Bun: "readonly" } },
    // Whatever the shim prints lands on top of the TUI.
    rules: { "no-console": "error" },
  },
]

#!/bin/sh
# Gets what the tests, the demo and the bench need.
#   need TOOL...    installs missing system tools, or names the command that does
#   opencode 1 2    fetches each generation into target/tools/opencode-N/bin
#   node-trio       fetches the Node.js agentp into target/tools/node-trio/bin
#   linters         installs ESLint and TypeScript into target/tools/linters
#   acp             installs the Agent Client Protocol's schema and a validator into target/tools/acp
set -eu

tools=$(cd "$(dirname "$0")/.." && pwd)/target/tools

die() {
  echo "Error: $*" >&2
  exit 1
}

has() {
  command -v "$1" >/dev/null
}

# The package that holds a tool, under a package manager.
package_of() {
  case $1:$2 in
    rg:*) echo ripgrep ;;
    nvim:*) echo neovim ;;
    node:brew | npm:brew) echo node ;;
    node:*) echo nodejs ;;
    vim:dnf) echo vim-enhanced ;;
    shellcheck:dnf) echo ShellCheck ;;
    cc:*) echo gcc ;;
    *) echo "$1" ;;
  esac
}

need() {
  for manager in apt-get dnf pacman apk brew ''; do
    if has "$manager"; then break; fi
  done
  packages=
  for tool; do
    has "$tool" || packages="$packages $(package_of "$tool" "$manager")"
  done
  [ -n "$packages" ] || return 0
  case $manager in
    apt-get) install="apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends" ;;
    dnf) install="dnf install -qy" ;;
    pacman) install="pacman -S --needed --noconfirm" ;;
    apk) install="apk add -q" ;;
    brew) install="brew install" ;;
    *) die "install these, then try again:$packages" ;;
  esac
  if [ "$manager" = brew ] || [ "$(id -u)" = 0 ]; then
    sh -c "$install$packages" >&2
  elif has sudo && sudo -n true 2>/dev/null; then
    sudo -n sh -c "$install$packages" >&2
  else
    die "tools are missing; run: sudo sh -c '$install$packages'"
  fi
  for tool; do
    has "$tool" || die "$tool is still not on PATH; install it, then try again"
  done
}

# Unpacks one npm package as target/tools/NAME, unless that version is there.
fetch() {
  folder=$tools/$1
  [ "$(cat "$folder/.fetched" 2>/dev/null)" != "$2" ] || return 0
  need npm
  echo "Fetching $2" >&2
  mkdir -p "$tools"
  draft=$(mktemp -d "$tools/.draft.XXXXXX")
  trap 'rm -rf "$draft"' EXIT
  (cd "$draft" && npm pack --loglevel=error "$2" >/dev/null && tar xzf ./*.tgz) ||
    die "cannot fetch $2; check that \`npm view $2\` works"
  chmod +x "$draft"/package/bin/*
  echo "$2" >"$draft/package/.fetched"
  rm -rf "$folder"
  mv "$draft/package" "$folder"
  rm -rf "$draft"
}

# How OpenCode's packages name this machine.
platform() {
  case $(uname -m) in
    x86_64 | amd64) cpu=x64 ;;
    aarch64 | arm64) cpu=arm64 ;;
    *) die "OpenCode has no build for $(uname -m)" ;;
  esac
  case $(uname -s) in
    Darwin) echo "darwin-$cpu" ;;
    Linux)
      [ $cpu != x64 ] || grep -qw avx2 /proc/cpuinfo || cpu=x64-baseline
      if ldd --version 2>&1 | grep -q musl; then echo "linux-$cpu-musl"; else echo "linux-$cpu"; fi
      ;;
    *) die "OpenCode has no build for $(uname -s)" ;;
  esac
}

opencode() {
  suffix=$(platform)
  for generation; do
    case $generation in
      1) fetch opencode-1 "opencode-$suffix@${OPENCODE_1_VERSION:-1.19.5}" ;;
      2) fetch opencode-2 "@opencode/cli-$suffix@${OPENCODE_2_VERSION:-2.2.5}" ;;
      *) die "there is no OpenCode generation '$generation'; give 1 or 2" ;;
    esac
  done
}

# Installs npm packages, with what they depend on, into target/tools/NAME.
packages() {
  folder=$tools/$1
  shift
  need node
  [ "$(cat "$folder/.fetched" 2>/dev/null)" != "$*" ] || return 0
  need npm
  echo "Fetching $*" >&2
  mkdir -p "$folder"
  npm install --prefix "$folder" --loglevel=error --ignore-scripts --no-audit --no-fund --save-exact "$@" >&2 ||
    die "cannot fetch $*; check that \`npm view $1\` works"
  echo "$*" >"$folder/.fetched"
}

verb=${1:-}
[ $# = 0 ] || shift
case $verb in
  need) need "$@" ;;
  opencode) opencode "$@" ;;
  node-trio) fetch node-trio "agentp@${NODE_TRIO_VERSION:-0.12.0}" ;;
  linters) packages linters eslint@9.39.1 @eslint/js@9.39.1 globals@16.5.0 typescript@5.9.3 @types/node@22.19.1 ;;
  acp) packages acp @agentclientprotocol/sdk@2.14.0 ajv@8.17.1 ;;
  *) die "usage: tools.sh need TOOL... | opencode GENERATION... | node-trio | linters | acp" ;;
esac

# A thin layer over cargo. tests/README.md says what the checks need.
PREFIX ?= $(HOME)/.local
DESTDIR ?=
CARGO ?= cargo
# Tests wait about as much as they compute.
THREADS ?= $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN))))
COMMA := ,

HOST = $(shell rustc -vV | sed -n 's/^host: //p')
MUSL = $(subst -gnu,-musl,$(HOST))
# musl where its standard library is installed, else the host's own C library.
ifndef TARGET
TARGET := $(if $(wildcard $(shell rustc --print sysroot)/lib/rustlib/$(MUSL)),$(MUSL),$(HOST))
endif
STATIC := $(if $(findstring linux,$(TARGET)),-C target-feature=+crt-static)
# These shrink the unwinding tables. A panic still unwinds: only functions that never unwind lose their entries.
SMALL := -C force-frame-pointers=yes -C force-unwind-tables=no
# Packed relocations save 5% of the size. A binary linked with a glibc older than 2.36 could not read them.
ifeq ($(findstring linux-gnu,$(TARGET))$(shell getconf GNU_LIBC_VERSION 2>/dev/null | awk -F. '{print ($$2 >= 36)}'),linux-gnu1)
STATIC += -C link-arg=-Wl,-z,pack-relative-relocs
endif
# This target is linked by Rust's own lld, which can merge identical functions.
ifeq ($(TARGET),x86_64-unknown-linux-gnu)
SMALL += $(if $(wildcard $(shell rustc --print sysroot)/lib/rustlib/$(TARGET)/bin/gcc-ld/ld.lld),-C link-arg=-Wl$(COMMA)--icf=all)
endif
OUT := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
BINARY := $(OUT)/$(TARGET)/release/agentp
RELEASE := RUSTFLAGS='$(strip $(RUSTFLAGS) $(STATIC) $(SMALL))' $(CARGO) build --locked --release --target $(TARGET)
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
DIST := agentp-$(VERSION)-$(TARGET)
TOOLS := sh tests/tools.sh
LINTERS := target/tools/linters/node_modules/.bin

.PHONY: build run demo test lint bench soak install uninstall dist

build:
	$(RELEASE)

# Standard input is the prompt, so nothing before the last line may read it.
run:
	@$(RELEASE) --quiet </dev/null
	@command -v opencode >/dev/null || $(TOOLS) opencode 2 </dev/null >&2
	@PATH="$$PATH:$(CURDIR)/target/tools/opencode-2/bin" '$(BINARY)' $(ARGS)

demo: build
	@$(TOOLS) need tmux git rg
	@$(TOOLS) opencode 2
	@AGENTP_BINARY='$(BINARY)' $(CARGO) run --locked --quiet --example demo

test:
	@$(TOOLS) need tmux git rg chromium vim nvim mandoc zsh fish openssl
	@$(TOOLS) opencode 1 2
	@$(TOOLS) acp
	$(CARGO) test --locked -- --test-threads=$(THREADS)

lint:
	@$(TOOLS) need mandoc shellcheck
	@$(TOOLS) linters
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	shellcheck .ci/run tests/tools.sh tests/support/mcp.sh
	$(LINTERS)/eslint --config .ci/eslint.config.mjs --max-warnings 0 .
	for config in .ci/tsconfig.*.json; do $(LINTERS)/tsc --project "$$config" || exit; done
	mandoc -Tlint -Wwarning man/*

bench: build
	@$(TOOLS) need tmux git rg node chromium
	@$(TOOLS) opencode 1 2
	@$(TOOLS) node-trio
	AGENTP_BINARY='$(BINARY)' $(CARGO) run --locked --quiet --example bench -- $(ARGS)

soak: build
	@$(TOOLS) need git rg
	@$(TOOLS) opencode 1 2
	AGENTP_BINARY='$(BINARY)' $(CARGO) run --locked --quiet --example soak

install: build
	'$(BINARY)' install --prefix '$(DESTDIR)$(PREFIX)'

uninstall: build
	'$(BINARY)' uninstall --prefix '$(DESTDIR)$(PREFIX)'

dist: build
	rm -rf '$(OUT)/dist/$(DIST)'
	'$(BINARY)' install --prefix '$(OUT)/dist/$(DIST)' >/dev/null
	cp README.md '$(OUT)/dist/$(DIST)/'
	cd '$(OUT)/dist' && tar czf $(DIST).tar.gz $(DIST) && rm -r $(DIST) && \
		$$(command -v sha256sum || echo shasum -a 256) $(DIST).tar.gz >$(DIST).tar.gz.sha256
	@echo '$(OUT)/dist/$(DIST).tar.gz'

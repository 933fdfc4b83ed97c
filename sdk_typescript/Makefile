# Needs Node 20+, and for `generate` and `lint` also buf: the project's own, or one on PATH.
BUF ?= $(firstword $(wildcard ../.venv/bin/buf) buf)
BIN := node_modules/.bin
# Programs that use the SDK from outside. The conformance suite compiles them against the packed SDK.
USERS := ../tests/conformance/programs/typescript ../examples/polyglot/refunds

.PHONY: setup generate format lint test

ifeq ($(shell command -v npm),)
setup generate format lint test:
	@echo "Skipped $@ of the TypeScript SDK: Node is not installed."; test -z "$$CI" && test $@ != generate
else
setup: node_modules/.package-lock.json

node_modules/.package-lock.json: package.json package-lock.json
	npm ci

generate: setup
	$(BUF) generate

format: setup
	$(BIN)/biome check --write --config-path . src test $(USERS)

lint: setup
	@fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; $(BUF) generate --output "$$fresh" && \
	{ diff -rq "$$fresh/src/gen" src/gen || { echo "Stale TypeScript stubs. Run \`make generate\`."; exit 1; }; }
	$(BIN)/biome ci --error-on-warnings --config-path . src test $(USERS)
	$(BIN)/tsc --project test --noEmit

test: setup
	rm -rf build && $(BIN)/tsc --project test
	node --test build/test/*.test.js
endif

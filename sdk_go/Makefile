# Needs Go, and for `generate` and `lint` also buf: the project's own, or one on PATH.
BUF ?= $(firstword $(wildcard ../.venv/bin/buf) buf)
# Programs that use the SDK from outside. The conformance suite compiles them.
USERS := ../tests/conformance/programs/go ../examples/polyglot/shipping

.PHONY: setup generate format lint test

ifeq ($(shell command -v go),)
setup generate format lint test:
	@echo "Skipped $@ of the Go SDK: Go is not installed."; test -z "$$CI" && test $@ != generate
else
setup:
	go mod download

generate:
	$(BUF) generate

format:
	gofmt -w . $(USERS)

lint:
	@fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; $(BUF) generate --output "$$fresh" && \
	{ diff -rq "$$fresh/reachv1" reachv1 || { echo "Stale Go stubs. Run \`make generate\`."; exit 1; }; }
	@! gofmt -l . $(USERS) | sed 's/$$/ is not formatted. Run `make format`./' | grep .
	go vet ./...
	go tool -modfile=tools/go.mod staticcheck .

test:
	go test ./...
endif

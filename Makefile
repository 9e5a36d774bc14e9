# One set of build options, so that build, lint and e2e share a build cache.
# Only the race detector, which needs cgo, departs from it.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath

GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
FUZZTIME ?= 30s
PACKAGES ?= ./...
E2E_PACKAGES ?= ./test/e2e/...
SOAKTIME ?= 30m

# Tests that run the router as a process use this binary instead of building one.
with_binary := TEST_ZONEROUTER_BINARY=$(CURDIR)/zonerouter

.DEFAULT_GOAL := help
.PHONY: help build test e2e conformance survive soak lint generate fuzz bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build ./zonerouter
	go build -o zonerouter ./cmd/zonerouter

test: build ## Run the tests with the race detector, then those that it would distort
	$(with_binary) CGO_ENABLED=1 go test -race $(PACKAGES)
	go test -tags portable ./internal/wire/netio
	go test -run Alloc $$(git grep -l "^func Test.*Alloc" -- "*_test.go" | sed "s,^,./,; s,/[^/]*$$,," | sort -u)

e2e: build conformance ## Run what needs network namespaces or outside programs
	go tool -n h2spec >/dev/null # built here, so that its test need not wait for that
	$(with_binary) go test -tags e2e -count 1 -p 1 $(E2E_PACKAGES)

conformance: build ## Run the black-box suite from files and from an API server (ONLY=^cookies/)
	test/conformance/run --source files --only '$(ONLY)' -- ./zonerouter
	test/conformance/run --source kube --only '$(ONLY)' -- ./zonerouter

survive: build ## Run the churn, rollout, overload and scale scenarios at full size
	$(with_binary) TEST_FULL_SIZE=1 go test -tags e2e -count 1 -p 1 -v -timeout 30m -skip '^TestSoak$$' \
		./test/e2e/survive ./test/e2e/overload ./test/e2e/scale

# The soak limits its own time, by its length.
soak: build ## Run mixed traffic and faults for SOAKTIME
	$(with_binary) TEST_FULL_SIZE=1 TEST_SOAK_TIME=$(SOAKTIME) go test -tags e2e -count 1 -v -timeout 0 -run '^TestSoak$$' ./test/e2e/survive

lint: ## Check formatting, and run the linters and go vet
	$(GOLANGCI_LINT) run $(PACKAGES)
	go vet -tags e2e $(PACKAGES)

generate: ## Rewrite the generated reference pages
	go generate $(PACKAGES)

fuzz: ## Run every fuzz target for FUZZTIME
	@set -e; \
	for file in $$(git grep --untracked -l '^func Fuzz' -- '*_test.go'); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' $$file); do \
			echo "== $$(dirname $$file) $$target"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1x ./$$(dirname $$file); \
		done; \
	done

bench: build ## Compare CPU per request with HAProxy (BENCH=published for every figure of the docs)
	go build -o zonebench ./cmd/zonebench
	PATH="$$PATH:$(CURDIR)/.tools/peers/bin" ./zonebench compare --generator wrk $(BENCH)

include deploy/*.mk test/gateway/gateway.mk

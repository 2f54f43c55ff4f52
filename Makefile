GO ?= go
LINT_VERSION := v2.15.0
LINT := bin/tools/golangci-lint-$(LINT_VERSION)
APIDIFF_VERSION := v0.0.0-20261211212107-2c960c75c82f
APIDIFF := bin/tools/apidiff-$(APIDIFF_VERSION)

# The latest release, whose exported Go names must keep working.
RELEASE := cf35cc3
RELEASE_API := bin/tools/api-$(RELEASE)

.PHONY: build test race vet lint api clean help
.DEFAULT_GOAL := help

build: ## Build the binaries into bin/
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/...

test: ## Run the tests
	$(GO) test ./...

race: ## Run the tests under the race detector (needs a C compiler)
	$(GO) test -race -timeout 30m ./...

vet: ## Type-check everything, and the client for macOS and Windows too
	$(GO) vet ./...
	GOOS=darwin $(GO) vet ./qmail/... ./cmd/beacon
	GOOS=windows $(GO) vet ./qmail/... ./cmd/beacon

lint: $(LINT) ## Run golangci-lint, installing it first
	$(LINT) run ./...

$(LINT):
	GOBIN=$(CURDIR)/bin/tools $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/tools/golangci-lint $@

# apidiff exits 0 whatever it finds, so the test is whether it says anything.
api: $(APIDIFF) $(RELEASE_API) ## Fail if a program that builds with the release would no longer build
	@broken=$$($(APIDIFF) -m -incompatible $(RELEASE_API) $$($(GO) list -m) 2>$(RELEASE_API).log) || { cat $(RELEASE_API).log; exit 1; }; \
	[ -z "$$broken" ] || { printf 'These changes break programs written for %s:\n%s\n' $(RELEASE) "$$broken"; exit 1; }

$(APIDIFF):
	GOBIN=$(CURDIR)/bin/tools $(GO) install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
	mv bin/tools/apidiff $@

$(RELEASE_API): $(APIDIFF)
	@git cat-file -e $(RELEASE) || { echo 'This needs commit $(RELEASE): run "git fetch --unshallow".'; exit 1; }
	tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && git archive $(RELEASE) | tar -x -C "$$tree" && \
	cd "$$tree" && $(CURDIR)/$(APIDIFF) -m -w api $$($(GO) list -m) && mv api $(CURDIR)/$@

clean: ## Remove what was built; data and keys stay
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

# The folders add their own.
include $(wildcard */*.mk cmd/*/*.mk)

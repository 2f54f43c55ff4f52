SOAK ?= 10m
SEED ?= $(shell date +%s)
FUZZTIME ?= 30s

.PHONY: soak mutants fuzz

soak: ## Run each fault simulation for SOAK (10m) from SEED, then one with a fault at every file operation
	$(GO) test ./fuzz -count=1 -timeout=0 -run='^TestSimulation$$' -soak=$(SOAK) -seed=$(SEED)
	$(GO) test ./fuzz -count=1 -timeout=0 -run='^TestClusterSimulation$$' -soak=$(SOAK) -seed=$(SEED)
	$(GO) test ./fuzz -count=1 -timeout=0 -run='^TestRollbackSimulation$$' -soak=$(SOAK) -seed=$(SEED)
	$(GO) test ./fuzz -count=1 -timeout=0 -run='^TestEveryFaultAtEveryFileOperation$$' -soak=$(SOAK)

mutants: ## Take out one safeguard at a time, and fail unless the tests notice each
	$(GO) test ./fuzz -count=1 -timeout=0 -run='^TestEveryMutantIsCaught$$' -v -mutants

fuzz: ## Fuzz each parser for FUZZTIME (30s)
	@set -e; grep -roE --include='*_test.go' '^func Fuzz\w+' . | sed -E 's,/[^/]*:func , ,' | sort | while read -r package target; do \
		echo "$$package $$target"; $(GO) test "$$package" -run='^$$' -fuzz="^$$target$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=2s; \
	done

SOAK ?= 10m
SEED ?= $(shell date +%s)
FUZZTIME ?= 30s

.PHONY: soak mutants fuzz

soak: ## Run the fault simulation for SOAK (10m) from SEED, then with a fault at every file operation
	$(GO) test ./fuzz -count=1 -timeout=0 -run='^TestSimulation$$' -soak=$(SOAK) -seed=$(SEED)
	$(GO) test ./fuzz -count=1 -timeout=0 -run='^TestEveryFaultAtEveryFileOperation$$' -soak=$(SOAK)

mutants: ## Take out one safeguard at a time, and fail unless the tests notice each
	$(GO) test ./fuzz -count=1 -timeout=0 -run='^TestEveryMutantIsCaught$$' -v -mutants

fuzz: ## Fuzz each parser for FUZZTIME (30s)
	@set -e; targets=$$($(GO) test ./fuzz -list='^Fuzz'); \
	for target in $$(echo "$$targets" | grep '^Fuzz'); do \
		echo "$$target"; $(GO) test ./fuzz -run='^$$' -fuzz="^$$target$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=2s; \
	done

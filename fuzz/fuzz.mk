SOAK ?= 10m
SEED ?= $(shell date +%s)

.PHONY: soak

soak: ## Run the fault simulation for SOAK (10m) from SEED, then with a fault at every file operation
	$(GO) test ./fuzz -count=1 -timeout=0 -run='^(TestSimulation|TestEveryFaultAtEveryFileOperation)$$' -soak=$(SOAK) -seed=$(SEED)

ROUNDS ?= 1
JOURNAL_MB ?= 3000
TELL_FILES ?= 200
# The commit of the last release.
RELEASED ?= 057a0b0

REAL_CLUSTER = $(GO) test ./fuzz/cluster -count=1 -timeout=0 -v -bin=$(CURDIR)/bin

.PHONY: cluster-faults cluster-restart cluster-upgrade

cluster-faults: build bin/tools/nats-server ## Put a real cluster of each form through each fault ROUNDS (1) times, and check its history (Linux)
	$(REAL_CLUSTER) -run='^TestLocalCluster|^TestPeersRecover|^TestAcceptedWritesSurvive' -rounds=$(ROUNDS) -seed=$(SEED)

cluster-restart: build bin/tools/nats-server ## Time the restarts of a real cluster with a log of JOURNAL_MB (3000) (Linux)
	$(REAL_CLUSTER) -run='^TestRestart' -megabytes=$(JOURNAL_MB) -files=$(TELL_FILES)

cluster-upgrade: build bin/tools/nats-server bin/tools/beacon-$(RELEASED) ## Upgrade a real cluster of the last release under load, a node at a time (Linux)
	$(REAL_CLUSTER) -run='^TestUpgrade' -released=$(CURDIR)/bin/tools/beacon-$(RELEASED) -seed=$(SEED)

bin/tools/beacon-$(RELEASED):
	source=$$(mktemp -d) && trap 'rm -rf "$$source"' EXIT && \
		git archive --output "$$source/all.tar" $(RELEASED) && tar -xf "$$source/all.tar" -C "$$source" && \
		CGO_ENABLED=0 $(GO) build -C "$$source" -ldflags '-X main.release=$(RELEASED)' -o $(CURDIR)/$@ ./cmd/beacon

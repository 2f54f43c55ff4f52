ROUNDS ?= 1
JOURNAL_MB ?= 3000
TELL_FILES ?= 200

REAL_CLUSTER = $(GO) test ./fuzz/cluster -count=1 -timeout=0 -v -bin=$(CURDIR)/bin

.PHONY: cluster-faults cluster-restart

cluster-faults: build bin/tools/nats-server ## Put a real cluster through each fault ROUNDS (1) times, and check its history (Linux)
	$(REAL_CLUSTER) -run='^TestLocalCluster|^TestAcceptedWritesSurvive' -rounds=$(ROUNDS) -seed=$(SEED)

cluster-restart: build bin/tools/nats-server ## Time the restarts of a real cluster with a journal of JOURNAL_MB (3000) (Linux)
	$(REAL_CLUSTER) -run='^TestRestart' -megabytes=$(JOURNAL_MB) -files=$(TELL_FILES)

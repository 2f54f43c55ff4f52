.PHONY: cluster

CLUSTER_DIR ?= cluster-data
CLUSTER_PORT ?= 24000

cluster: build ## Run a cluster of three nodes on loopback, until Ctrl-C
	@deploy/local-cluster.sh $(CLUSTER_DIR) $(CLUSTER_PORT)

bin/tools/nats-server: go.mod
	$(GO) build -o $@ github.com/nats-io/nats-server/v2

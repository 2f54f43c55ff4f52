// Package cluster tries the real binaries of a cluster: three machines, each a network namespace
// with a NATS server and a node. It exports nothing, and its tests run only from their make targets.
package cluster

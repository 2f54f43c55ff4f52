.PHONY: bench bench-real bench-scale bench-raida bench-cluster bench-docs

# BENCH takes further flags of beacon-bench run, as in: make bench BENCH="--rounds 5".
bench: build ## Measure against the peers, in a few minutes
	bin/beacon-bench run quick --json bin/bench.json $(BENCH)

bench-real: build ## Measure a month of mail, whole deliveries and deep mailboxes
	bin/beacon-bench run month delivery depth --json bin/bench-real.json $(BENCH)

bench-scale: build ## Measure the large cases, with up to 20 million Tells on disk
	bin/beacon-bench run large --json bin/bench-scale.json $(BENCH)

bench-raida: build ## Measure a beacon with all the mailboxes of a RAIDA
	bin/beacon-bench run raida --json bin/bench-raida.json $(BENCH)

bench-cluster: build ## Measure a cluster of three machines
	bin/beacon-bench run cluster --json bin/bench-cluster.json $(BENCH)

# The files go oldest first, so that the latest measurement of a row wins.
bench-docs: build ## Put the saved results into the README and the performance page
	bin/beacon-bench render $$(ls -tr bin/bench*.json) --page docs/performance.md --page README.md --svg docs/performance.svg

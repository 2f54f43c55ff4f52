.PHONY: bench bench-scale

# BENCH takes further flags of beacon-bench run, as in: make bench BENCH="--rounds 5".
bench: build ## Measure against the peers, in a few minutes
	bin/beacon-bench run quick --json bin/bench.json $(BENCH)

bench-scale: build ## Measure the large cases, with up to 20 million Tells on disk
	bin/beacon-bench run large --json bin/bench-scale.json $(BENCH)

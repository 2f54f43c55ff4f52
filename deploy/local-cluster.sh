#!/bin/sh
# Runs a cluster of three peers on loopback, until it is interrupted.
# Usage, from the project's root: deploy/local-cluster.sh DIR PORT. It uses the ports PORT+1 to PORT+23.
set -eu
dir=$1 port=$2 host=127.0.0.1
umask 077
mkdir -p "$dir"

nodes=
stop() {
	trap '' INT TERM
	[ -z "$nodes" ] || { kill $nodes 2>/dev/null || :; wait $nodes 2>/dev/null || :; }
}
trap stop EXIT
trap 'exit 0' INT TERM HUP

file=$dir/cluster.json
if [ ! -e "$file" ]; then
	[ -e "$dir/node1" ] || bin/beacon mailbox add --data "$dir/node1" --keys "$dir/keys" 1@bit 2@bit >/dev/null
	bin/beacon cluster init --data "$dir/node1" --cluster-file "$file" \
		--peers $host:$((port + 21)),$host:$((port + 22)),$host:$((port + 23)) >/dev/null
fi
grep -q "$host:$((port + 21))" "$file" || { echo "$dir has a cluster on other ports. Remove it, or give another CLUSTER_DIR." >&2; exit 1; }
for i in 1 2 3; do
	: >"$dir/node$i.log"
	bin/beacon serve --data "$dir/node$i" --cluster-file "$file" --node $host:$((port + 20 + i)) \
		--listen $host:$((port + i)) --admin $host:$((port + 10 + i)) --proxy-from $host >>"$dir/node$i.log" 2>&1 &
	nodes="$nodes $!"
done

# No node gets ready if another has failed to start.
check_nodes() {
	i=0
	for pid in $nodes; do
		i=$((i + 1))
		kill -0 "$pid" 2>/dev/null && continue
		tail -n 3 "$dir/node$i.log" >&2
		echo "See $dir/node$i.log. For other ports: make cluster CLUSTER_PORT=25000 CLUSTER_DIR=other-data" >&2
		exit 1
	done
}
until [ "$(grep -l msg=ready "$dir"/node?.log | wc -l)" -eq 3 ]; do
	check_nodes
	sleep 0.2
done
bin/beacon cluster status --cluster-file "$file" || :

servers=11=$host:$((port + 1)),11=$host:$((port + 2)),11=$host:$((port + 3))
set -- "$dir"/keys/*.key
cat <<TEXT

The nodes listen on $host:$((port + 1)), :$((port + 2)) and :$((port + 3)). Data and logs are in $dir/. In another terminal, try:

  export BEACON_SERVER=$servers
  bin/beacon tell --key "$1" --to 2@bit
  bin/beacon wait --no-park --key "$2"
  kill -9 $(echo $nodes | cut -d' ' -f1)    # the first node, as if its machine were lost; then send another Tell
  bin/beacon cluster status --cluster-file "$file"

Ctrl-C stops them all.
TEXT
wait

#!/bin/sh
# Runs three NATS servers with deploy/nats.conf and three nodes on loopback, until it is interrupted.
# Usage, from the project's root: deploy/local-cluster.sh DIR PORT. It uses the ports PORT+1 to PORT+43.
set -eu
dir=$1 port=$2 host=127.0.0.1
umask 077
mkdir -p "$dir"

nodes= servers=
stop() {
	trap '' INT TERM
	for group in "$nodes" "$servers"; do
		[ -z "$group" ] || { kill $group 2>/dev/null || :; wait $group 2>/dev/null || :; }
	done
}
trap stop EXIT
trap 'exit 0' INT TERM HUP

# await PID LOG TEXT waits for a line in a log, for as long as its process lives.
await() {
	until grep -q "$3" "$2"; do
		kill -0 "$1" 2>/dev/null || { tail -n 3 "$2" >&2; echo "See $2. For other ports: make cluster CLUSTER_PORT=25000" >&2; exit 1; }
		sleep 0.2
	done
}

[ -s "$dir/password" ] || od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$dir/password"
password=$(cat "$dir/password")
routes= urls=
for i in 1 2 3; do
	routes="$routes${routes:+, }\"nats://route:$password@$host:$((port + 30 + i))\""
	urls="$urls${urls:+,}nats://$host:$((port + 20 + i))"
done
for i in 1 2 3; do
	: >"$dir/nats$i.log"
	NATS_NAME=nats$i NATS_LISTEN=$host:$((port + 20 + i)) NATS_CLUSTER_LISTEN=$host:$((port + 30 + i)) \
		NATS_MONITOR=$host:$((port + 40 + i)) NATS_STORE="\"$dir/nats$i\"" NATS_ROUTES="[$routes]" \
		NATS_ROUTE_PASSWORD="\"$password\"" NATS_BEACON_PASSWORD="\"$password\"" \
		bin/tools/nats-server -c deploy/nats.conf >>"$dir/nats$i.log" 2>&1 &
	servers="$servers $!"
	await $! "$dir/nats$i.log" 'Server is ready'
done

settings="BEACON_NATS=$urls BEACON_CLUSTER=demo BEACON_NATS_USER=beacon BEACON_NATS_PASSWORD_FILE=$dir/password"
export $settings
if [ ! -e "$dir/founded" ]; then
	[ -e "$dir/node1" ] || bin/beacon mailbox add --data "$dir/node1" --keys "$dir/keys" 1@bit 2@bit >/dev/null
	bin/beacon cluster init --data "$dir/node1" >/dev/null
	: >"$dir/founded"
fi
for i in 1 2 3; do
	: >"$dir/node$i.log"
	bin/beacon serve --data "$dir/node$i" --node-name node$i --listen $host:$((port + i)) --admin $host:$((port + 10 + i)) \
		--proxy-from $host >>"$dir/node$i.log" 2>&1 &
	nodes="$nodes $!"
	await $! "$dir/node$i.log" 'msg=ready'
done
bin/beacon cluster status

set -- "$dir"/keys/*.key
cat <<TEXT

The nodes listen on $host:$((port + 1)), :$((port + 2)) and :$((port + 3)). Data and logs are in $dir/. In another terminal, try:

  bin/beacon tell --server 11=$host:$((port + 2)) --key $1 --to 2@bit
  bin/beacon peek --server 11=$host:$((port + 3)) --key $2
  kill -9 $(echo $nodes | cut -d' ' -f1) $(echo $servers | cut -d' ' -f1)    # node1 and nats1, as if their machine were lost; then send another Tell
  export $settings
  bin/beacon cluster status

Ctrl-C stops them all.
TEXT
wait

#!/usr/bin/env bash
# Two hosts, made of network namespaces, find the one network that joins them. Each also has a
# docker0 with the same address, and a network that drops everything. A link failure ends the job,
# and a peer that only leaves its buffers full does not.
#
# transports: default
# timeout: 90
# variant: -- path
# variant: FERRY_TCP_INTERFACES=fd00:7::/64 -- path
# variant: OMPI_MCA_btl_tcp_if_exclude=good,lo -- path
#   slow: yes
#   exit: failure
#   output: cannot reach rank
#   output: 10.1.0.
# variant: FERRY_EAGER_LIMIT=1M -- busy 40 32
#   slow: yes
# variant: FERRY_EAGER_LIMIT=1M -- cut 100 32
#   slow: yes
#   output: rank 0 on a lost its TCP connection to rank 1 on b
# variant: -- cut 100 0
#   slow: yes
#   output: rank 0 on a lost its TCP connection to rank 1 on b
set -euo pipefail

if [[ ! -v TEST_IS_ISOLATED ]]; then
  isolated=(unshare --map-root-user --mount --net)
  if ! "${isolated[@]}" ip link add near type veth peer name far; then
    echo "SKIPPED: this user cannot create network namespaces, or iproute2 is not installed"
    exit
  fi
  TEST_IS_ISOLATED=1 exec "${isolated[@]}" "$0" "$@"
fi

mount -t tmpfs tmpfs /run
ip link set lo up
number=0
# The launcher has a network of its own, which the ranks are configured to exclude.
ip link add launch type bridge
ip address add 10.9.0.254/24 dev launch
ip link set launch up
for switch in good dead; do ip link add "$switch" type bridge; done
ip link set good up
for host in a b; do
  ((++number))
  ip netns add "$host"
  for interface in docker0=172.17.0.1/16 "dead=10.1.0.$number/24" "good=10.2.0.$number/24" \
    "launch=10.9.0.$number/24"; do
    network=${interface%=*}
    ip link add "$host-$network" up type veth peer name "$network" netns "$host"
    [[ $network == docker0 ]] || ip link set "$host-$network" master "$network"
    ip -n "$host" address add "${interface#*=}" dev "$network"
    ip -n "$host" link set "$network" up
  done
  ip -n "$host" link set lo up
  ip -n "$host" address add "fd00:7::$number/64" dev good nodad
  # Without this, a failed ARP lookup would reveal that the network drops packets.
  ip -n "$host" neighbor add "10.1.0.$((3 - number))" lladdr 02:00:00:00:00:01 dev dead
done

cat >rsh <<'END'
#!/bin/sh
host=$1
shift
exec ip netns exec "$host" sh -c "$*"
END
chmod +x rsh
export FERRY_RSH=$PWD/rsh
export FERRY_TCP_EXCLUDED_INTERFACES=launch,${OMPI_MCA_btl_tcp_if_exclude:-none}
build() { mpicc -O1 -Wall -Wextra -Werror -I "$TEST_SOURCES" "$TEST_SOURCES/$1"; }

if [[ $1 == path ]]; then
  build point_to_point/ring.c
  exec mpirun --host a,b,a,b ./a.out
fi

build tcp/programs/stall.c
mpirun --host a,b ./a.out "$2" "$3" &
until [[ -e sent ]]; do sleep 0.1; done
[[ $1 != cut ]] || ip link set good down
touch "resume"
SECONDS=0
status=0
wait "$!" || status=$?
echo "the job ended with status $status after $SECONDS s"
if [[ $1 == cut ]]; then ((status != 0 && SECONDS <= 30)); else ((status == 0)); fi

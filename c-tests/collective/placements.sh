#!/usr/bin/env bash
# Collectives on several nodes give results that are bitwise identical to those on one, and short
# ones cross between two nodes at most once each way. Each letter of the first argument is a rank's
# host.
#
# transports: default
# timeout: 300
# variant: -- aaaabbbb same_bits counts
# variant: -- ababab same_bits counts columns
# variant: -- aabcccab same_bits reduction movement barrier
# variant: FERRY_OVERSUBSCRIBED=no -- aaaab same_bits counts movement
# variant: -- abaabaabbbacb same_bits reduction movement
#   slow: yes
# variant: -- aaabbbccc same_bits reduction movement
#   slow: yes
# variant: -- abcabca same_bits reduction movement
#   slow: yes
# variant: -- abbbb same_bits reduction movement counts
#   slow: yes
# variant: -- aabbccddeeffgghhiijja same_bits reduction movement
#   slow: yes
set -euo pipefail
# shellcheck source=c-tests/collective/programs/nodes.sh
source "$TEST_SOURCES/collective/programs/nodes.sh" "$1"

check_counts() {
  for call in barrier=2 bcast=1 reduce=1 allreduce=2 gather=1 scatter=1 allgather=2; do
    FERRY_STATS=1 run_on_hosts ./network_messages "${call%=*}" 2>stats
    sent=$(awk '/tcp eager sent/ { sum += $7 } END { print sum + 0 }' stats)
    echo "${call%=*}: $sent messages over TCP"
    # The barrier of MPI_Finalize adds two.
    ((sent == 100 * ${call#*=} + 2))
  done
}

build_program programs/shared_split
run_on_hosts ./shared_split "${hosts[@]}"
for test in "${@:2}"; do
  case $test in
    counts) build_program programs/network_messages; check_counts ;;
    same_bits)
      build_program same_bits
      run_on_hosts ./same_bits >several
      mpirun -n "${#hosts[@]}" ./same_bits >one
      [[ -s one ]]
      diff one several ;;
    *) build_program "$test"; run_on_hosts "./$test" ;;
  esac
done

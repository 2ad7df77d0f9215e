#!/usr/bin/env bash
# Every algorithm that FERRY_COLLECTIVE_ALGORITHMS accepts passes the data tests, and gives the same
# bits as the default. Each letter of the argument is a rank's host. Low eager limits make short
# messages use the rendezvous protocol.
#
# transports: default
# timeout: 300
# variant: FERRY_OVERSUBSCRIBED=no -- aaa
# variant: FERRY_EAGER_LIMIT=0 -- aaaa
# variant: FERRY_OVERSUBSCRIBED=no FERRY_EAGER_LIMIT=64 -- aaaaaaa
# variant: FERRY_OVERSUBSCRIBED=no -- aaaaaaaaaaaaaaaa
# variant: FERRY_OVERSUBSCRIBED=yes -- aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
# variant: FERRY_OVERSUBSCRIBED=yes -- aba
# variant: FERRY_OVERSUBSCRIBED=no FERRY_EAGER_LIMIT=64 -- aabcccab
# variant: FERRY_OVERSUBSCRIBED=no -- aaaaaaaaaaaaaaaaaabbbbbbbbbbccaac
# variant: -- abcde
#   slow: yes
# variant: FERRY_OVERSUBSCRIBED=no -- aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
#   slow: yes
# variant: FERRY_OVERSUBSCRIBED=yes FERRY_EAGER_LIMIT=0 -- abcabcabcabcabcab
#   slow: yes
set -euo pipefail
# shellcheck source=c-tests/collective/programs/nodes.sh
source "$TEST_SOURCES/collective/programs/nodes.sh" "$1"

# More than the calls that initialization, finalization and communicator creation make.
readonly MIN_CALL_COUNT=8

declare -A programs_by_collective=(
  [barrier]=barrier
  [bcast]=movement [gather]=movement [scatter]=movement [allgather]=movement [alltoall]=movement
  [reduce]='reduction same_bits' [allreduce]='reduction same_bits' [reduce_scatter]='reduction same_bits'
  [scan]='reduction same_bits'
)

# The settings reference lists the algorithms as COLLECTIVE:{NAME,...}. Run number N of a
# program forces algorithm number N of each collective that it tests.
declare -A forced_by_run
accepted_values=$(ferry info --markdown | grep COLLECTIVE:ALGORITHM)
while IFS=':, ' read -ra fields; do
  collective=${fields[0]}
  programs=${programs_by_collective[$collective]:?no program tests $collective}
  unset "programs_by_collective[$collective]"
  for program in $programs; do
    for ((index = 1; index < ${#fields[@]}; index++)); do
      forced_by_run[$program/$index]+=" $collective:${fields[index]}"
    done
  done
done < <(grep -o '[a-z_]*:{[^}]*' <<<"$accepted_values" | tr -d '{')
((${#programs_by_collective[@]} == 0))

node_count=$(printf '%s\n' "${hosts[@]}" | sort -u | wc -l)
has_hierarchy=$((node_count > 1 && node_count < ${#hosts[@]}))

for program in barrier movement reduction same_bits; do build_program $program; done
env -u FERRY_OVERSUBSCRIBED mpirun -n "${#hosts[@]}" ./same_bits short >expected_bits
[[ -s expected_bits ]]

for run in "${!forced_by_run[@]}"; do
  program=${run%/*}
  read -ra forced <<<"${forced_by_run[$run]}"
  echo "$program: ${forced[*]}"
  # The barrier test signals through files in the working directory.
  rm -f -- entered-*
  FERRY_COLLECTIVE_ALGORITHMS=$(IFS=,; echo "${forced[*]}") FERRY_STATS=1 \
    run_on_hosts "./$program" short >stdout 2>stats || { cat stdout stats; exit 1; }
  [[ $program != same_bits ]] || diff expected_bits stdout
  for algorithm in "${forced[@]}"; do
    call_count=$(awk -v name="$algorithm:" '$3 == "0:" && $5 == name { print $6 }' stats)
    echo "  $algorithm: ${call_count:=0} calls"
    if [[ $algorithm == *:hierarchical ]] && ((!has_hierarchy)); then
      ((call_count == 0))
    elif [[ $algorithm == *:shared_memory ]] && ((node_count > 1)); then
      # Across nodes it is at most the lower level.
      ((call_count == 0 || has_hierarchy))
    else
      ((call_count >= MIN_CALL_COUNT))
    fi
  done
done

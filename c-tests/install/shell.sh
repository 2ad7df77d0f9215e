#!/usr/bin/env bash
# The manual pages, completion and the module file, as a user's shell loads them.
#
# variant: -- man
# variant: -- completion
# variant: -- module
set -euo pipefail
# shellcheck source=c-tests/install/programs/common.sh
source "$TEST_SOURCES/install/programs/common.sh"

complete_line() {
  COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
  _ferry "$1" "${!#}"
  echo "${COMPREPLY[*]}"
}

case $1 in
  man)
    require_tools man groff
    for pair in mpiexec:--profile mpicc:-static-mpi ferry:FERRY_EAGER_CAP; do
      MANPATH='' man --warnings "${pair%:*}" >page 2>warnings
      grep -qe "${pair#*:}" page || fail "the page lacks $pair"
      [[ ! -s warnings ]] || fail "$(<warnings)"
    done ;;
  completion)
    # shellcheck source=/dev/null
    source "$TEST_TREE/share/bash-completion/completions/mpirun"
    expect_output '--hostfile' complete_line mpirun -n 2 --hostf
    expect_output '--profile' complete_line ferry mpirun --prof
    expect_output 'doctor' complete_line ferry doc
    expect_output '' complete_line mpirun ./ ;;
  module)
    require_tools modulecmd
    mkdir ferry
    ln -s "$TEST_TREE"/share/modulefiles/ferry/* ferry
    for directory in "$TEST_TREE/share/modulefiles" "$PWD"; do
      # shellcheck disable=SC2016
      expect_output "$TEST_TREE/bin/mpirun" env -i PATH=/usr/bin:/bin MODULEPATH="$directory" \
        bash -c 'eval "$(modulecmd bash load ferry)" && command -v mpirun'
    done ;;
esac

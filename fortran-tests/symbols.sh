#!/bin/bash
# Each replacement for a vendor's Fortran library exports what the vendor's own does, with variables
# of the same sizes. Left out is what only the vendor's library itself refers to.
#
# variant: -- debian libmpichfort.so.12
# variant: -- debian libmpi_mpifh.so.40 libmpi_usempi_ignore_tkr.so.40 libmpi_usempif08.so.40
# variant: -- mpich libmpifort.so.12
# variant: -- mvapich libmpifort.so.0
# variant: -- openmpi libmpi_mpifh.so.40 libmpi_usempi_ignore_tkr.so.40 libmpi_usempif08.so.40
set -euo pipefail

source=$1
shift
if [[ $source == debian ]]; then
  directory=/usr/lib/$(cc -print-multiarch)
else
  directory=$("$TEST_PEER_TOOL" prefix "$source" 2>/dev/null || true)/lib
fi
[[ -e $directory/$1 ]] || { echo "SKIPPED: $source's $1 is not installed"; exit; }

internal='mpiext_|mpir?_delete_error_|ineighbor_alltoallv_init|_cdesc$|mpi_c_interface|_MOD_.*_(c2f|f2c|c2f08|f082c|assign_.*)$'
internal+='|MOD.*stream|^_(init|fini)$|^mpir_|^MPII_|^MPIR_C_|_class |^p?ompi_.*_f08$'

# Each name, and after a variable its size.
list_exports() {
  nm -DP --defined-only --quiet "$@" | awk 'NF > 2 { print $1 ($2 ~ /[TW]/ ? "" : " " $4) }' | sort -u
}

vendor_symbols=$(list_exports "${@/#/$directory/}" | grep -Eiv "$internal")
c_library=$(ldd "$TEST_TREE/lib/ferry/$1" | awk '/=> .*\/lib\/ferry\// { print $3 }')
missing=$(comm -23 <(echo "$vendor_symbols") <(list_exports "${@/#/$TEST_TREE/lib/ferry/}" \
  "$c_library"))
[[ $(wc -l <<<"$vendor_symbols") -gt 2000 ]] ||
  { echo "CHECK FAILED: too few symbols in $directory"; exit 1; }
[[ -z $missing ]] || { printf '%s\n' "CHECK FAILED: these are missing" "$missing"; exit 1; }

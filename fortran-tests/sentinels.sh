#!/bin/bash
# The sentinels are recognized in each of several RTLD_LOCAL libraries, under each name mangling,
# and behind a version script. The argument is the suffix of the compiler wrappers.
#
# variant:
# variant: -- .mpich
# variant: -- .openmpi
set -euo pipefail
suffix=${1:-}
programs=$(dirname "$0")/programs
"mpifort$suffix" --version >/dev/null 2>&1 || { echo "SKIPPED: no mpifort$suffix"; exit; }

libraries=()
build_library() {
  libraries+=("./$1.so")
  "mpifort$suffix" -w -fallow-argument-mismatch -shared -fPIC "$programs/sentinels.F90" -o "$1.so" "${@:2}"
}

echo '{ global: check_sentinels; local: *; };' >exports.map
for interface in MPIF_H USE_MPI USE_MPI_F08; do
  build_library "$interface" "-D$interface"
  # gold leaves each library its own common blocks, as GNU ld does with the vendors' libraries.
  [[ -n $suffix ]] || ! command -v ld.gold >/dev/null || build_library "$interface-gold" "-D$interface" -fuse-ld=gold
  [[ -n $suffix ]] || build_library "$interface-hidden" "-D$interface" -Wl,-Bsymbolic,--version-script=exports.map
done
for mangling in no-underscoring second-underscore; do
  build_library "MPIF_H-$mangling" -DMPIF_H "-f$mangling"
  build_library "USE_MPI-$mangling" -DUSE_MPI "-f$mangling"
done

# gfortran has no option for upper case, so its symbols are renamed.
"mpifort$suffix" -w -fallow-argument-mismatch -fPIC -fno-underscoring -DMPIF_H -c "$programs/sentinels.F90" -o upper.o
nm -P upper.o | awk '$1 ~ /^(mpi|ferry_)/ { print $1, toupper($1) }' >renames
objcopy --redefine-syms=renames upper.o
"mpifort$suffix" -shared upper.o -o upper.so -Wl,--no-as-needed

"mpicc$suffix" "$programs/loader.c" -o loader -ldl
mpirun -n 2 ./loader "${libraries[@]}" ./upper.so
# The Fortran library binds to the first library's copies, so another mangling goes first too.
mpirun -n 2 ./loader ./upper.so ./MPIF_H-no-underscoring.so ./USE_MPI.so

#!/usr/bin/env bash
# Builds TREE-portable, whose files need only glibc 2.28: portable.sh TREE CARGO_TARGET_DIR
#
# The host's compiler links against conda-forge's sysroot, and against its libgcc, since the host's
# unwinder may need a newer glibc.
set -euo pipefail

tree=$1-portable
make=("${MAKE:-make}" --no-print-directory all)
peer=$(dirname "$0")/../tools/peer
[[ ! -L $tree ]] || rm "$tree"
if ! "$peer" install sysroot; then
  echo "make: without conda-forge's sysroot, the packages need this machine's glibc or a later one." >&2
  "${make[@]}"
  rm -rf -- "$tree"
  exec ln -s "${1##*/}" "$tree"
fi

prefix=$("$peer" sysroot)
sysroots=("$prefix"/*/sysroot)
libgcc=("$prefix"/lib/gcc/*/*)
read -ra compiler <<<"${CC:-cc}"
compiler[0]=$(command -v "${compiler[0]}")
flags=(--sysroot="${sysroots[0]}")
# These precede the compiler's own directories, and any that pkg-config names.
for directory in "${libgcc[0]}" "${sysroots[0]}"/{,usr/}lib64; do
  flags+=(-B "$directory" -L "$directory")
done

# As `cc`, the wrapper serves make, rustc and build scripts alike.
wrapper_directory=$(realpath -m -- "$2/portable/bin")
mkdir -p -- "$wrapper_directory"
cat >"$wrapper_directory/cc" <<WRAPPER
#!$BASH
exec ${compiler[*]@Q} ${flags[*]@Q} "\$@"
WRAPPER
chmod +x "$wrapper_directory/cc"
PATH=$wrapper_directory:$PATH "${make[@]}" CC=cc TREE="$tree" CARGO_TARGET_DIR="$2/portable" \
  GENERATED="build/generated-${tree##*/}"

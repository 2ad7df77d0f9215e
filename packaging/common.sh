#!/usr/bin/env bash
# Shared by the packaging scripts. Each is run by "make dist" as:
# PACKAGER TREE VERSION OUTPUT_DIRECTORY
set -euo pipefail
umask 022

tree=$1
# shellcheck disable=SC2034 # The packagers use it.
version=$2
mkdir -p -- "$3"
dist=$(realpath -- "$3")
packaging=$(dirname -- "${BASH_SOURCE[0]}")
work=$(mktemp -d "$dist/work.XXXXXX")
trap 'rm -rf -- "$work"' EXIT

# Installs the tree in the directory $1.
stage_tree() {
  make -s -C "$packaging/.." --assume-old=all install TREE="$tree" DESTDIR= PREFIX="$1"
  find "$1/bin/ferry" "$1/lib" -type f \( -name ferry -o -name '*.so*' \) -exec strip --strip-debug {} +
}

# The oldest glibc that the tree runs on.
get_minimum_glibc() {
  objdump -p "$tree/bin/ferry" "$tree"/lib/*.so.* "$tree"/lib/ferry/*.so* |
    grep -oP 'GLIBC_\K[0-9]+\.[0-9]+' | sort -V | tail -n 1
}

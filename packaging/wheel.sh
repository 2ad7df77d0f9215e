#!/usr/bin/env bash
# A wheel that makes a Python environment's root the install prefix. mpi4py looks for its MPI there.
# shellcheck source=packaging/common.sh
source "$(dirname "$0")/common.sh"

python=${PYTHON:-python3}
"$python" -m wheel version &>/dev/null || {
  echo "make: the wheel needs Python's wheel package: install python3-wheel, or set PYTHON" >&2
  exit 1
}
name=ferry_mpi-$version
data=$work/wheel/$name.data/data
stage_tree "$data"

# A wheel cannot contain symlinks.
while IFS= read -rd '' link; do
  rm "$link"
  cat >"$link" <<SCRIPT
#!/bin/sh
exec "\$(dirname "\$(readlink -f "\$0")")/ferry" ${link##*/} "\$@"
SCRIPT
  chmod +x "$link"
done < <(find "$data/bin" -type l -print0)
for link in "$data"/lib/*.so; do
  target=$(readlink "$link")
  rm "$link"
  echo "INPUT($target)" >"$link"
done
cp "$data/lib/ferry/libmpi.so.12" "$data/lib"

mkdir "$work/wheel/$name.dist-info"
cat >"$work/wheel/$name.dist-info/METADATA" <<METADATA
Metadata-Version: 2.1
Name: ferry-mpi
Version: $version
Summary: An MPI library, with its launcher and compiler wrappers
License: MIT OR Apache-2.0
METADATA
cat >"$work/wheel/$name.dist-info/WHEEL" <<WHEEL
Wheel-Version: 1.0
Generator: ferry
Root-Is-Purelib: false
Tag: py3-none-manylinux_$(get_minimum_glibc | tr . _)_$(uname -m)
WHEEL
"$python" -m wheel pack --dest-dir "$dist" "$work/wheel"

#!/usr/bin/env bash
# Each build system finds a relocated installation.
#
# timeout: 180
# variant: -- pkg-config
# variant: -- cmake
# variant: -- meson
# variant: -- autoconf
set -euo pipefail
# shellcheck source=c-tests/install/programs/common.sh
source "$TEST_SOURCES/install/programs/common.sh"
require_tools "$1" gfortran c++

# Hard links make a copy that costs nothing.
tree=$PWD/moved
cp -al "$TEST_TREE" "$tree" 2>/dev/null || cp -a --remove-destination "$TEST_TREE/." "$tree"
PATH=$tree/bin:$PATH

case $1 in
  pkg-config)
    export PKG_CONFIG_PATH=$tree/lib/pkgconfig
    mkdir built
    pkg-config --cflags --libs ferry | xargs cc "$programs/hello.c" -o built/c
    pkg-config --cflags --libs ferry-fortran | xargs gfortran "$programs/hello.f90" -o built/fortran
    check_hello built/{c,fortran} ;;
  cmake)
    cmake -S "$programs" -B built
    cmake --build built
    grep "MPIEXEC_EXECUTABLE:FILEPATH=$tree/bin/mpiexec" built/CMakeCache.txt
    check_hello built/{c,cxx,fortran} ;;
  meson)
    meson setup built "$programs"
    meson compile -C built
    check_hello built/{c,fortran} ;;
  autoconf)
    mkdir built
    cp "$programs"/{configure.ac,hello.c} built
    (cd built && autoconf && ./configure)
    check_hello built/c ;;
esac
[[ $(ldd built/c) == *"=> $tree/lib/"* ]] || fail "it links another tree: $(ldd built/c)"

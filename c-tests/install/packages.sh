#!/usr/bin/env bash
# Each package of "make dist", installed in a private directory, builds and runs a program, and
# needs only glibc 2.28.
#
# slow: yes
# timeout: 600
# variant: -- tarball
# variant: -- debian
# variant: -- wheel
set -euo pipefail
# shellcheck source=c-tests/install/programs/common.sh
source "$TEST_SOURCES/install/programs/common.sh"

if [[ ! -d $TEST_TREE-portable ]] || ! conda_prefix=$("$TEST_PEER_TOOL" sysroot); then
  echo "SKIPPED: run: make test-dist, with micromamba, mamba or conda on the PATH"
  exit
fi

case $1 in
  tarball)
    make_from_tree dist-tarball DIST="$PWD"
    tar -xf ferry-*.tar.gz
    bin=$(echo "$PWD"/ferry-*/bin) ;;
  debian)
    require_tools dpkg-deb
    # An older one would change this machine's own alternatives.
    [[ $(update-alternatives --help) == *--root* ]] || { echo "SKIPPED: dpkg is too old"; exit; }
    make_from_tree dist-debian DIST="$PWD"
    mkdir -p root/{etc/alternatives,var/lib/dpkg/{alternatives,updates},var/log}
    dpkg=(dpkg --root="$PWD/root" --log=/dev/null --force-{depends,not-root,script-chrootless,bad-path})
    "${dpkg[@]}" --install ferry_*.deb
    expect_output /usr/bin/mpicc.ferry readlink root/etc/alternatives/mpi
    expect_output /usr/bin/mpiexec.ferry readlink root/etc/alternatives/mpiexec
    # The manual's commands take over from an MPI with a higher priority.
    alternatives() { update-alternatives --root "$PWD/root" "$@"; }
    touch root/usr/bin/other-mpi
    alternatives --install /usr/bin/mpicc mpi /usr/bin/other-mpi 50
    expect_output /usr/bin/other-mpi readlink root/etc/alternatives/mpi
    eval "$(sed -n 's/^update-alternatives --set/alternatives --set/p' "$TEST_SOURCES/../docs/install.md")"
    expect_output /usr/bin/mpicc.ferry readlink root/etc/alternatives/mpi
    alternatives --remove mpi /usr/bin/other-mpi && rm root/usr/bin/other-mpi
    bin=$PWD/root/usr/lib/ferry/bin ;;
  wheel)
    require_tools python3
    python3 -m venv environment
    bin=$PWD/environment/bin
    "$bin/pip" install -q --only-binary :all: wheel 'mpi4py>=4.1'
    make_from_tree dist-wheel DIST="$PWD" PYTHON="$bin/python"
    "$bin/pip" install -q ferry_mpi-*-manylinux_2_28_*.whl
    script='from mpi4py import MPI; print(MPI.Get_library_version()[:5], MPI.COMM_WORLD.allreduce(1))'
    expect_output 'Ferry 1' "$bin/python" -c "$script"
    expect_output $'Ferry 2\nFerry 2' "$bin/mpiexec" -n 2 "$bin/python" -c "$script" ;;
esac

PATH=$bin:$PATH
mpicc "$programs/hello.c" -o shared
mpicc -static-mpi "$programs/hello.c" -o static
[[ $(ldd shared) == *"=> $PWD/"* && $(ldd static) != *libmpi* ]] || fail "the wrong library is linked"
check_hello ./shared ./static
ferry doctor

newest_version=$(objdump -p "$bin/ferry" "$bin"/../lib/{*.so.*,ferry/*.so*} |
  grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
[[ $newest_version == 2.28 ]] || fail "a file needs glibc $newest_version"
sysroots=("$conda_prefix"/*/sysroot)
old_libraries=${sysroots[0]}/lib64
old_loader=("$old_libraries/ld-2.28.so" --inhibit-cache --library-path "$old_libraries:$conda_prefix/lib")
export LD_BIND_NOW=1
"${old_loader[@]}" "$bin/ferry" --version
mpicc --sysroot="${sysroots[0]}" -B "${sysroots[0]}/usr/lib64" -L "$old_libraries" "$programs/hello.c" -o old
expect_output $'Ferry 2\nFerry 2' mpirun -n 2 "${old_loader[@]}" ./old
unset LD_BIND_NOW
if benchmarks=$("$TEST_PEER_TOOL" benchmarks); then
  mpirun -n 2 "$benchmarks/osu_latency" -c -i 4 -x 1 -m 1:1024 | grep Pass
fi

if [[ $1 == debian ]]; then
  "${dpkg[@]}" --purge ferry
  expect_output '' find root -path root/var -prune -o ! -type d -print
fi

# The Makefile's demo, test and bench targets. Each first builds the tree that it runs.

.PHONY: demo test bench

DEMO_SOURCES := $(addprefix bench/program/,demo.c job.c kernel.c point_to_point.c collective.c)

# The demo times nothing in mpirun, so it leaves that unoptimized. A later make rebuilds only mpirun.
demo: CARGO += --config profile.release.package.ferry-mpirun.opt-level=0
demo: c-only
	$(TREE)/bin/mpicc -O3 -march=native -Wall -Wextra $(DEMO_SOURCES) -o build/demo
	$(TREE)/bin/mpirun -n 2 build/demo

# Cargo's harness cannot skip at run time, so these tests are ignored unless libfabric is installed.
LIBFABRIC_CONFORMANCE := conformance::libfabric_
RUN_LIBFABRIC_CONFORMANCE = cargo test --workspace --tests -- $(LIBFABRIC_CONFORMANCE) \
    $$(/sbin/ldconfig -p | grep -q 'libfabric.so.1 ' && echo --ignored)

# TESTS=text runs only the tests whose names contain the text.
test:
	@tools/peer install mpich openmpi benchmarks || \
	    echo "make test: the tests that need the vendors' headers, OSU or IMB will be skipped."
	@tools/peer install mpi4py || echo "make test: mpi4py's tests will be skipped."
	@tools/host-box --install || echo "make test: the tests that need ssh or Slurm will be skipped."
	@tools/fortran-compilers || echo "make test: the Fortran tests will be skipped."
	@tools/debian-packages autoconf cmake environment-modules g++ man-db meson pkg-config || \
	    echo "make test: the tests of build systems, manual pages and the module file will be skipped."
	@tools/debian-packages gdb valgrind || echo "make test: the tests under gdb and Valgrind will be skipped."
	@tools/rdma-vm --install || echo "make test: the tests on software RDMA will be skipped."
	@tools/debian-packages nfs-kernel-server || echo "make test: the tests on NFS will be skipped."
	@tools/debian-packages libfabric1 || echo "make test: the tests over libfabric may be skipped."
	@$(MAKE) --no-print-directory PROFILE=dev
	cargo test --workspace --no-fail-fast -- $(TESTS) --skip $(LIBFABRIC_CONFORMANCE)
	$(if $(TESTS),,$(RUN_LIBFABRIC_CONFORMANCE))

# The whole C suite over libfabric. FERRY_TEST_PROVIDER names another provider than tcp.
.PHONY: test-libfabric
test-libfabric:
	tools/debian-packages libfabric1
	@$(MAKE) --no-print-directory PROFILE=dev
	$(RUN_LIBFABRIC_CONFORMANCE)
	FERRY_TEST_TRANSPORTS=libfabric cargo test -p c-tests -- $(TESTS)

# The whole C suite over TCP, then the slow tests of link failures, placements and large
# communicators.
.PHONY: test-tcp
test-tcp:
	@$(MAKE) --no-print-directory PROFILE=dev
	FERRY_TEST_TRANSPORTS=tcp cargo test -p c-tests
	FERRY_TEST_SLOW=1 cargo test -p c-tests -- tcp/ collective/

# Several hosts and Slurm, with the slow tests of random kills and a link failure.
.PHONY: test-cluster
test-cluster:
	tools/host-box --install
	@$(MAKE) --no-print-directory PROFILE=dev
	FERRY_TEST_SLOW=1 cargo test -p c-tests -- cluster/

# On software RDMA in a virtual machine: large exchanges under each limit, then the whole C suite.
.PHONY: test-rdma
test-rdma:
	tools/peer install mpich benchmarks
	tools/rdma-vm --install
	@$(MAKE) --no-print-directory PROFILE=dev
	cargo test -p ferry-protocol -- --ignored --nocapture --test-threads 1 verbs
	FERRY_TEST_SLOW=1 cargo test -p c-tests -- rdma/
	tools/suite-over-verbs $(TESTS)

# Random checked traffic on each transport. Verbs runs on software RDMA, under an 8 MB memlock limit.
SOAK_SECONDS ?= 900
SOAK = $(TREE)/bin/mpirun -n 4 build/soak $(SOAK_SECONDS)
.PHONY: soak
soak: all
	$(TREE)/bin/mpicc -O2 -D_GNU_SOURCE -I c-tests c-tests/robustness/soak.c -o build/soak
	FERRY_TRANSPORTS=shm $(SOAK)
	FERRY_TRANSPORTS=tcp $(SOAK)
	FERRY_TRANSPORTS=verbs tools/rdma-vm --timeout $$(($(SOAK_SECONDS) + 600)) -- \
	    prlimit --memlock=8388608 setpriv --bounding-set -ipc_lock $(SOAK)

# The Fortran tests with the slow ones: long runs of two users' programs, also on software RDMA.
.PHONY: test-fortran
test-fortran:
	tools/fortran-compilers
	tools/rdma-vm --install
	@$(MAKE) --no-print-directory PROFILE=dev
	FERRY_TEST_SLOW=1 cargo test -p c-tests -- fortran/

# Messages, rounds and memory of each collective, on simulated jobs of up to 16,384 ranks.
.PHONY: bench-scale
bench-scale:
	cargo test -p ferry-mpi --lib collective::scale::print_scaling_table -- --ignored --nocapture

# The instructions of an 8-byte send and receive, counted by Valgrind.
.PHONY: bench-instructions
bench-instructions:
	@$(MAKE) --no-print-directory PROFILE=release c-only
	build/release/bin/mpicc -O2 bench/instructions/calls.c -o build/instructions
	rm -f build/counts*
	FERRY_BACKGROUND_PROGRESS=0 build/release/bin/mpirun -n 1 valgrind -q --tool=callgrind \
	    --callgrind-out-file=build/counts build/instructions : -n 1 build/instructions
	@awk '/Client Request/ { name = $$NF } /^totals:/ { print name, $$2 / 100 }' build/counts.*

# What a call costs from Fortran, beside the same call from C.
.PHONY: bench-fortran
bench-fortran:
	@$(MAKE) --no-print-directory PROFILE=release
	build/release/bin/mpicc -O2 -c bench/fortran/calls.c -o build/calls.o
	build/release/bin/mpifort -O2 bench/fortran/calls.f90 build/calls.o -o build/calls
	build/release/bin/mpirun -n 1 build/calls

# Others' prebuilt applications, then the whole C suite built against Open MPI.
.PHONY: test-binaries
test-binaries:
	tools/peer install openmpi applications
	@$(MAKE) --no-print-directory PROFILE=dev
	FERRY_TEST_SLOW=1 cargo test -p c-tests -- applications/ abi/cxx
	FERRY_TEST_ALL_ABIS=1 cargo test -p c-tests -- ' openmpi '

# BENCH="latency-8 rate --rounds 2" is passed to the driver; BENCH=--help lists its options.
bench:
	tools/peer install intel mpich mvapich openmpi mpi4py
	tools/fortran-compilers
	@$(MAKE) --no-print-directory PROFILE=release
	cargo run --quiet --package ferry-bench -- $(BENCH)

# How much of a transfer hides behind computation.
.PHONY: bench-overlap
bench-overlap:
	@$(MAKE) --no-print-directory PROFILE=release
	build/release/bin/mpicc -O2 -Wall -Wextra bench/overlap/overlap.c -o build/overlap
	build/release/bin/mpirun -n 2 build/overlap
	FERRY_TRANSPORTS=tcp build/release/bin/mpirun -n 2 build/overlap

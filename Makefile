# make                      build Ferry, laid out as installed, in build/release
# make PROFILE=dev          the same without optimisation across crates, quickly, in build/dev
# make c-only               only what C programs need: the standard ABI, mpicc and mpirun
# make install PREFIX=dir   copy it there (DESTDIR works too)
# make dist                 a tarball, a Debian package and a wheel, in build/dist
# make generated            rewrite include/mpi.h from the function table

PROFILE ?= release
PREFIX ?= /usr/local
CARGO ?= cargo
CARGO_TARGET_DIR ?= target

TREE := build/$(PROFILE)
COMPILED := $(CARGO_TARGET_DIR)/$(patsubst dev,debug,$(PROFILE))

COMMANDS := $(addprefix $(TREE)/bin/,mpirun mpiexec mpicc mpicxx mpic++)
MPICH_LIBRARIES := $(addprefix $(TREE)/lib/ferry/,libmpi.so.12 libmpich.so.12 libmpi.so.0)
OPEN_MPI_LIBRARY := $(TREE)/lib/ferry/libmpi.so.40
CRAY_COMPILERS := amd aocc cray gnu gnu_91 gnu_103 gnu_112 gnu_123 intel nvidia
CRAY_LIBRARIES := $(CRAY_COMPILERS:%=$(TREE)/lib/ferry/libmpi_%.so.12)
VENDOR_ABIS := mpich openmpi
GENERATED := build/generated-$(PROFILE)
CXX_LIBRARIES := $(addprefix $(TREE)/lib/ferry/,libmpicxx.so.12 libmpichcxx.so.12 libmpicxx.so.0)

C_FILES := $(COMMANDS) $(TREE)/include/mpi.h $(TREE)/lib/libmpi_abi.so $(TREE)/lib/ferry/ferry-auditor.so

.PHONY: all c-only compile install generated clean
.DELETE_ON_ERROR:

all: $(C_FILES) $(TREE)/lib/libmpi_abi.a \
	$(MPICH_LIBRARIES) $(CXX_LIBRARIES) $(TREE)/lib/ferry/libmpi.so \
	$(OPEN_MPI_LIBRARY) $(TREE)/lib/ferry/libmpi_cxx.so.40 $(TREE)/lib/ferry/valgrind.supp \
	$(CRAY_LIBRARIES) $(VENDOR_ABIS:%=$(TREE)/include/ferry-%/mpi.h) \
	$(VENDOR_ABIS:%=$(TREE)/lib/ferry/libferry_%.a)

C_CRATES := ferry-standard ferry-mpirun
CRATES = $(C_CRATES) ferry-mpich ferry-open-mpi $(FORTRAN_CRATES)

c-only: CRATES = $(C_CRATES)
c-only: CARGO_TARGETS = --lib --bin ferry
c-only: $(C_FILES)

compile:
	$(CARGO) build --profile $(PROFILE) $(CARGO_TARGETS) $(addprefix -p ,$(CRATES))

$(addprefix $(COMPILED)/,ferry libferry_standard.a libferry_mpich.a libferry_open_mpi.a): compile ;

# Verbs is a module, loaded at run time, so that Ferry builds and starts without libibverbs.
VERBS_MODULE := $(TREE)/lib/ferry/libferry_verbs.so
.PHONY: verbs
all: verbs
verbs: compile
	@rm -f $(VERBS_MODULE)
	@if ! pkg-config --exists libibverbs librdmacm 2>/dev/null; then \
	    echo "make: RDMA is left out: it needs libibverbs-dev, librdmacm-dev, pkg-config and libclang-dev."; \
	elif $(CARGO) build --profile $(PROFILE) -p ferry-verbs --features ibverbs; then \
	    install -D $(COMPILED)/libferry_verbs.so $(VERBS_MODULE); \
	else \
	    echo "make: RDMA is left out: rdma-sys did not build. It needs libclang-dev."; \
	fi

$(TREE)/bin/ferry: $(COMPILED)/ferry
	install -D $< $@

$(COMMANDS): | $(TREE)/bin/ferry
	ln -sf ferry $@

$(TREE)/include/mpi.h: include/mpi.h
	install -D -m 644 $< $@

# One run writes all of an ABI's generated headers and Fortran includes.
$(patsubst %,$(GENERATED)/%/mpif.h,standard $(VENDOR_ABIS)): $(GENERATED)/%/mpif.h: \
	$(COMPILED)/ferry-codegen $(wildcard src/codegen/table/*)
	$< $* $(@D)

$(TREE)/include/ferry-%/mpi.h: $(GENERATED)/%/mpif.h
	install -D -m 644 -t $(@D) $(<D)/mpi.h $$(find $(<D) -name mpi-ext.h)

$(TREE)/lib/libmpi_abi.a: $(COMPILED)/libferry_standard.a
	install -D -m 644 $< $@

# Only the MPI names are exported. Data stays preemptible, since programs copy it at load time.
# The unwinder is linked in, so that loading Ferry loads no library that C programs lack.
define link_library
	@mkdir -p $(@D)
	$(CC) -shared -o $@ -Wl,-soname,$(@F) $(LINK_FLAGS) $(SECTION_ORDER) \
	    -Wl,--whole-archive $< -Wl,--no-whole-archive -lm -ldl -lpthread
endef
EXPORTS = src/libraries/exports.map
LINK_FLAGS = -Wl,--version-script=$(EXPORTS),-Bsymbolic-functions,--gc-sections \
	-Wl,--as-needed,-z,defs,-z,noexecstack,-O1 -static-libgcc $(LINK_FLAGS_$(PROFILE)) $(LDFLAGS)
LINK_FLAGS_release = -Wl,--strip-debug
# GNU ld and lld accept this script. With gold or mold, a rank has 0.4 MB more resident.
SECTION_ORDER = $(shell flag=-Wl,-T,src/libraries/rarely_used.ld; \
	$(CC) -shared $$flag $(LDFLAGS) -o /dev/null -x c /dev/null 2>/dev/null && echo $$flag)

$(TREE)/lib/libmpi_abi.so.1: $(COMPILED)/libferry_standard.a src/libraries/exports.map
	$(link_library)

# The loader knows a library by its soname, so each name has a file of its own.
$(MPICH_LIBRARIES): $(COMPILED)/libferry_mpich.a src/libraries/exports.map
	$(link_library)

# Open MPI 4 has the persistent collectives as an extension.
PERSISTENT := Allgather Allgatherv Allreduce Alltoall Alltoallv Alltoallw Barrier Bcast Exscan \
	Gather Gatherv Reduce Reduce_scatter Reduce_scatter_block Scan Scatter Scatterv \
	$(addprefix Neighbor_,allgather allgatherv alltoall alltoallv alltoallw)
$(OPEN_MPI_LIBRARY): LINK_FLAGS += $(foreach prefix,MPIX PMPIX, \
	$(foreach name,$(PERSISTENT),-Wl,--defsym=$(prefix)_$(name)_init=PMPI_$(name)_init))
$(OPEN_MPI_LIBRARY): EXPORTS = src/libraries/open_mpi/exports.map
$(OPEN_MPI_LIBRARY): $(COMPILED)/libferry_open_mpi.a src/libraries/open_mpi/exports.map
	$(link_library)

# The loader looks for a symbol in every library, so this one only depends on its prerequisite.
define link_forwarding_library
	$(CC) -shared -nostdlib -o $@ -Wl,-soname,$(@F),--enable-new-dtags,-rpath,'$$ORIGIN' $(LDFLAGS) \
	    -Wl,--no-as-needed $| -x c /dev/null
endef

$(CRAY_LIBRARIES): | $(TREE)/lib/ferry/libmpi.so.12
	$(link_forwarding_library)

# What mpicc --abi links. These are linker scripts, named .a so that packaging does not strip them.
$(TREE)/lib/ferry/libferry_mpich.a: | $(TREE)/lib/ferry/libmpi.so.12
$(TREE)/lib/ferry/libferry_openmpi.a: | $(OPEN_MPI_LIBRARY)
$(VENDOR_ABIS:%=$(TREE)/lib/ferry/libferry_%.a):
	echo 'INPUT($(notdir $|))' > $@

$(TREE)/lib/ferry/libmpi_cxx.so.40: src/libraries/open_mpi/cxx.c
	@mkdir -p $(@D)
	$(CC) -shared -fPIC -O2 -o $@ -Wl,-soname,$(@F) $(LDFLAGS) $<

$(TREE)/lib/ferry/ferry-auditor.so: mpirun/loader/auditor.c mpirun/loader/freestanding.h
	@mkdir -p $(@D)
	$(CC) -shared -fPIC -O2 -ffreestanding -fno-stack-protector -nostdlib -Wl,-z,defs -o $@ $(LDFLAGS) $<

$(TREE)/lib/ferry/valgrind.supp: mpirun/loader/valgrind.supp
	install -D -m 644 $< $@

# MPICH's mpicxx links these, and a program that uses only the C API takes no symbol from them.
$(CXX_LIBRARIES):
	@mkdir -p $(@D)
	$(CC) -shared -nostdlib -o $@ -Wl,-soname,$(@F) $(LDFLAGS) -x c /dev/null

$(TREE)/lib/libmpi_abi.so: | $(TREE)/lib/libmpi_abi.so.1
	ln -sf libmpi_abi.so.1 $@

$(TREE)/lib/ferry/libmpi.so: | $(TREE)/lib/ferry/libmpi.so.12
	ln -sf libmpi.so.12 $@

# tar removes each old file first, which leaves running jobs with the copy that they have mapped.
# All users can read the result, whatever the umask.
install: export INSTALL_DIRECTORY = $(DESTDIR)$(PREFIX)
install: all
	umask 022 && mkdir -p -- "$$INSTALL_DIRECTORY"
	tar -c -C $(TREE) --mode=u+w,go=rX bin include lib share | \
	    tar -x -C "$$INSTALL_DIRECTORY" -p --no-same-owner --no-overwrite-dir --keep-directory-symlink

generated:
	REWRITE_GENERATED=1 $(CARGO) test -p ferry-codegen --test generated_files

clean:
	$(CARGO) clean
	rm -rf build

include src/fortran/fortran.mk
include packaging/packaging.mk
include tools/tasks.mk

# The Fortran libraries. The replacements for the vendors' need no Fortran compiler; Ferry's own
# library, mpif.h and the modules are skipped without one. FC names the compiler.

ifeq ($(origin FC),default)
FC := gfortran
endif

OBJCOPY ?= objcopy
FORTRAN_CRATES := ferry-codegen $(addprefix ferry-fortran-,standard mpich open-mpi)
FORTRAN_MAP := src/fortran/exports.map
MPICH_FORTRAN := $(addprefix $(TREE)/lib/ferry/,libmpifort.so.12 libmpichfort.so.12 libmpifort.so.0)
OPEN_MPI_FORTRAN := $(TREE)/lib/ferry/libmpi_mpifh.so.40
OPEN_MPI_MODULES := $(addprefix $(TREE)/lib/ferry/libmpi_usempi,_ignore_tkr.so.40 f08.so.40)
CRAY_FORTRAN := $(CRAY_COMPILERS:%=$(TREE)/lib/ferry/libmpifort_%.so.12)
VENDOR_FORTRAN := $(VENDOR_ABIS:%=$(TREE)/lib/ferry/libferry_%_fortran.a)
list_module_objects = $(addprefix $(GENERATED)/$(1)/,ferry_mpi_types.o mpi.o mpi_f08.o)
MODULE_OBJECTS := $(call list_module_objects,standard)
FORTRAN_COMMAND := $(TREE)/lib/ferry/fortran-compiler
SENTINEL_LIBRARY := $(TREE)/lib/ferry/libferry_sentinels.so

all: $(MPICH_FORTRAN) $(OPEN_MPI_FORTRAN) $(OPEN_MPI_MODULES) $(CRAY_FORTRAN) $(SENTINEL_LIBRARY) fortran

$(addprefix $(COMPILED)/,ferry-codegen libferry_fortran_standard.a libferry_fortran_mpich.a \
	libferry_fortran_open_mpi.a): compile ;

# Nothing is bound at link time: an application may define the sentinels, and a tool the MPI functions.
define link_fortran_library
	$(CC) -shared -o $@ -Wl,-soname,$(@F),--version-script=$(FORTRAN_MAP),--gc-sections \
	    -Wl,--as-needed,-z,noexecstack,-O1,--enable-new-dtags,-rpath,'$$ORIGIN:$$ORIGIN/ferry' \
	    -static-libgcc $(LINK_FLAGS_$(PROFILE)) $(LDFLAGS) -Wl,--whole-archive $< -Wl,--no-whole-archive \
	    $(filter %.o,$^) $(filter $(TREE)/lib/%,$|) -ldl -lpthread
endef

$(TREE)/lib/ferry/libmpifort.so.12: | $(TREE)/lib/ferry/libmpi.so.12
$(TREE)/lib/ferry/libmpichfort.so.12: | $(TREE)/lib/ferry/libmpich.so.12
$(TREE)/lib/ferry/libmpifort.so.0: | $(TREE)/lib/ferry/libmpi.so.0
$(MPICH_FORTRAN): $(COMPILED)/libferry_fortran_mpich.a $(FORTRAN_MAP)
	$(link_fortran_library)

$(OPEN_MPI_FORTRAN): $(COMPILED)/libferry_fortran_open_mpi.a $(FORTRAN_MAP) | $(OPEN_MPI_LIBRARY)
	$(link_fortran_library)

$(OPEN_MPI_MODULES): | $(OPEN_MPI_FORTRAN)
$(CRAY_FORTRAN): | $(TREE)/lib/ferry/libmpifort.so.12
$(OPEN_MPI_MODULES) $(CRAY_FORTRAN):
	$(link_forwarding_library)

# Each Fortran library loads this one into the global scope: see shims/sentinel_copies.rs.
$(SENTINEL_LIBRARY): src/fortran/shims/sentinels.s $(wildcard src/libraries/*/sentinels.s)
	@mkdir -p $(@D)
	cat $^ | $(CC) -shared -nostdlib -o $@ -Wl,-soname,$(@F) -Wa,--noexecstack $(LDFLAGS) -x assembler -

.PHONY: fortran
ifeq ($(shell command -v $(firstword $(FC))),)
fortran:
	@echo "make: mpifort, mpif.h and the Fortran modules are not built, since there is no" \
	    "'$(FC)'. Install gfortran, or name another compiler with FC=."
else
fortran: $(TREE)/include/mpif.h $(TREE)/lib/libferry_fortran.so $(TREE)/lib/libferry_fortran.a \
	$(addprefix $(TREE)/bin/,mpifort mpif90 mpif77) $(VENDOR_FORTRAN) \
	$(VENDOR_ABIS:%=$(TREE)/include/ferry-%/mpif.h)
endif

$(addprefix $(TREE)/bin/,mpifort mpif90 mpif77): | $(TREE)/bin/ferry
	ln -sf ferry $@

# The compiler that mpifort runs, and its flags. Since version 10, gfortran by default rejects
# calls to one procedure with buffers of different types.
$(FORTRAN_COMMAND): compile
	@mkdir -p $(@D)
	@flag=-fallow-argument-mismatch; \
	$(FC) --version 2>/dev/null | grep -q 'GNU Fortran' && \
	    $(FC) $$flag -fsyntax-only -x f95 /dev/null 2>/dev/null || flag=; \
	printf '%s\n' '$(FC)' "$$flag" | cmp -s - $@ || printf '%s\n' '$(FC)' "$$flag" > $@

# The rules for the ABI $(1), whose mpif.h and modules go in $(2).
# Compilers agree on writing a module file into the current directory, and on no flag for it.
define define_module_rules
$(2)/mpif.h: $(GENERATED)/$(1)/mpif.h
	install -D -m 644 $$(<D)/mpif_integer8.h $$(@D)/ferry-integer8/mpif.h
	install -D -m 644 $$< $$@

$(call list_module_objects,$(1)): $(GENERATED)/$(1)/%.o: src/fortran/modules/%.F90 \
	src/fortran/modules/callbacks.inc $(FORTRAN_COMMAND) $(GENERATED)/$(1)/mpif.h
	cd $$(@D) && $$(FC) $$(FCFLAGS) -fPIC -DFERRY_ABI_$(1) -I. -c ../../../$$< -o $$(@F)
	install -D -m 644 $$(@D)/$$*.mod $(2)/$$*.mod

$(addprefix $(GENERATED)/$(1)/,mpi.o mpi_f08.o): $(GENERATED)/$(1)/ferry_mpi_types.o
endef
$(eval $(call define_module_rules,standard,$(TREE)/include))
$(foreach abi,$(VENDOR_ABIS),$(eval $(call define_module_rules,$(abi),$(TREE)/include/ferry-$(abi))))

# What mpifort --abi links: a linker script for the modules' objects and the vendor's soname.
$(TREE)/lib/ferry/libferry_mpich_fortran.a: | $(TREE)/lib/ferry/libmpifort.so.12
$(TREE)/lib/ferry/libferry_openmpi_fortran.a: | $(OPEN_MPI_FORTRAN)
$(VENDOR_FORTRAN): $(TREE)/lib/ferry/libferry_%_fortran.a: $(call list_module_objects,%)
	$(AR) rcs $(@D)/fortran_modules_$*.a $^
	echo 'INPUT(fortran_modules_$*.a $(notdir $|))' > $@

$(TREE)/lib/libferry_fortran.so.1: $(COMPILED)/libferry_fortran_standard.a $(MODULE_OBJECTS) \
	$(FORTRAN_MAP) | $(TREE)/lib/libmpi_abi.so.1
	$(link_fortran_library)

$(TREE)/lib/libferry_fortran.so: | $(TREE)/lib/libferry_fortran.so.1
	ln -sf libferry_fortran.so.1 $@

# A linker script joins the two archives, since ar may load a plugin that fails on Rust's objects.
# Both this library and the C one contain Rust's runtime, so this one's duplicate symbols are weak.
RUST_RUNTIME := *__rust_*alloc* rust_eh_personality *EMPTY_PANIC* *ARGV_INIT_ARRAY*
$(TREE)/lib/libferry_fortran.a: $(COMPILED)/libferry_fortran_standard.a $(MODULE_OBJECTS)
	install -D -m 644 $< $(@D)/ferry/fortran_entry_points.a
	$(OBJCOPY) --wildcard $(patsubst %,--weaken-symbol='%',$(RUST_RUNTIME)) $(@D)/ferry/fortran_entry_points.a
	$(AR) rcs $(@D)/ferry/fortran_modules.a $(MODULE_OBJECTS)
	echo 'INPUT(ferry/fortran_modules.a ferry/fortran_entry_points.a)' > $@

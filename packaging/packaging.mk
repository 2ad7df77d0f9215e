# What build systems, shells and man look for in the tree, and the packages made from it.
# No file here contains the tree's path, so it is relocatable.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
DIST ?= build/dist

PAGES := $(patsubst %,$(TREE)/share/man/man1/%.1,ferry mpirun mpiexec mpicc mpicxx mpic++ mpifort mpif90 mpif77)
BASH_COMPLETION := $(addprefix $(TREE)/share/bash-completion/completions/,ferry mpirun mpiexec)
ZSH_COMPLETION := $(TREE)/share/zsh/site-functions/_ferry
MODULE_FILE := $(TREE)/share/modulefiles/ferry/$(VERSION)
DOCUMENTS := $(addprefix $(TREE)/share/doc/ferry/,$(wildcard README.md LICENSE-* docs/*.md docs/*.svg))

all: $(PAGES) $(BASH_COMPLETION) $(ZSH_COMPLETION) $(MODULE_FILE) $(DOCUMENTS) \
	$(TREE)/lib/pkgconfig/ferry.pc

ifneq ($(shell command -v $(firstword $(FC))),)
all: $(TREE)/lib/pkgconfig/ferry-fortran.pc
endif

$(PAGES): $(TREE)/bin/ferry
	@mkdir -p $(@D)
	@$< manual $(basename $(@F)) > $@

$(BASH_COMPLETION): $(TREE)/bin/ferry
	@mkdir -p $(@D)
	@$< completion bash > $@

$(ZSH_COMPLETION): $(TREE)/bin/ferry
	@mkdir -p $(@D)
	@$< completion zsh > $@

$(MODULE_FILE): packaging/modulefile
	@install -D -m 644 $< $@

$(DOCUMENTS): $(TREE)/share/doc/ferry/%: %
	@install -D -m 644 $< $@

$(TREE)/lib/pkgconfig/ferry.pc: packaging/ferry.pc Cargo.toml
	@mkdir -p $(@D)
	@sed 's/@VERSION@/$(VERSION)/' $< > $@

$(TREE)/lib/pkgconfig/ferry-fortran.pc: packaging/ferry-fortran.pc Cargo.toml $(FORTRAN_COMMAND)
	@mkdir -p $(@D)
	@sed "s/@VERSION@/$(VERSION)/; s/@FLAGS@/$$(sed 1d $(FORTRAN_COMMAND))/" $< > $@

.PHONY: portable dist dist-tarball dist-debian dist-wheel
dist: dist-tarball dist-debian dist-wheel

portable:
	+packaging/portable.sh $(TREE) $(CARGO_TARGET_DIR)

dist-tarball dist-debian dist-wheel: dist-%: portable
	packaging/$*.sh $(TREE)-portable $(VERSION) '$(DIST)'

# Each package, installed in a private directory. The wheel's test gets mpi4py with pip.
.PHONY: test-dist
test-dist:
	@$(MAKE) --no-print-directory PROFILE=dev
	@$(MAKE) --no-print-directory PROFILE=dev portable
	FERRY_TEST_SLOW=1 cargo test -p c-tests -- install/

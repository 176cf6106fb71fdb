EXTRA_DIST += \
	.ci/run \
	.clang-format \
	.clang-tidy \
	%D%/bench \
	%D%/compile-commands \
	%D%/dev \
	%D%/lint \
	$(wildcard $(srcdir)/contrib/benchmark/*.py)

# The raw loops of contrib/bench. They use nothing of Weft.
noinst_PROGRAMS += %D%/weft-raw-host
contrib_weft_raw_host_SOURCES = %D%/raw/host.cpp %D%/raw/loop.hpp
contrib_weft_raw_host_CPPFLAGS =
EXTRA_DIST += %D%/raw/cuda.cpp

# For scripts: `make print-libdir` prints that variable, and `everything` is all that is compiled.
print-%:
	@printf '%s\n' '$(subst ','\'',$($*))'

.PHONY: everything
everything: $(PROGRAMS) $(LTLIBRARIES) $(check_PROGRAMS) $(check_LTLIBRARIES)

# The tools see the installed headers and each other's, and nothing else of the library.
TOOL_CPPFLAGS = $(PUBLIC_CPPFLAGS) -I$(srcdir)/src/tool

if HAVE_TOOLS
include src/tool/common/Makefile.inc
include src/tool/aggregator/Makefile.inc
include src/tool/info/Makefile.inc
include src/tool/perf/Makefile.inc

# They find libweft from where they lie, so the prefix may be moved.
TOOL_LINK_FLAGS = $(AM_LDFLAGS) -Wl,-rpath,'$$ORIGIN/$(BINDIR_TO_LIBDIR)'
weft_aggregator_LDFLAGS = $(TOOL_LINK_FLAGS)
weft_info_LDFLAGS = $(TOOL_LINK_FLAGS)
weft_perf_LDFLAGS = $(TOOL_LINK_FLAGS)
endif

# It needs neither of the libraries that the others do.
if HAVE_OFI
include src/tool/mpirun/Makefile.inc
endif

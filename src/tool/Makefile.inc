# The tools see the installed headers and each other's, and nothing else of the library.
TOOL_CPPFLAGS = $(PUBLIC_CPPFLAGS) -I$(srcdir)/src/tool

if HAVE_TOOLS
include src/tool/common/Makefile.inc
include src/tool/aggregator/Makefile.inc
include src/tool/info/Makefile.inc
include src/tool/perf/Makefile.inc
endif

# It needs neither of the libraries that the others do.
if HAVE_OFI
include src/tool/mpirun/Makefile.inc
endif

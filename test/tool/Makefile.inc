if HAVE_TOOLS
include test/tool/perf/Makefile.inc
endif

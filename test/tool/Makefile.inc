if HAVE_TOOLS
# As C++17, which weft.hpp promises to work with.
check_PROGRAMS += test/weft-test-tool
TESTS += test/weft-test-tool
test_weft_test_tool_SOURCES = %D%/common_test.cpp %D%/wrapper_test.cpp
test_weft_test_tool_CPPFLAGS = $(TOOL_CPPFLAGS) -I$(srcdir)/test
test_weft_test_tool_CXXFLAGS = $(TEST_CXXFLAGS) -std=c++17
test_weft_test_tool_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_tool_LDADD = test/libharness.la libtoolcommon.la libweft.la

TESTS += %D%/perf/collectives.sh %D%/calibrate.sh %D%/check.sh %D%/info.sh
EXTRA_DIST += %D%/perf/collectives.sh %D%/calibrate.sh %D%/check.sh %D%/info.sh

include test/tool/perf/Makefile.inc
endif

# -rpath makes Libtool build a shared object, though it is never installed.
check_LTLIBRARIES += %D%/faults.la
test_tool_perf_faults_la_SOURCES = %D%/faults.cpp
test_tool_perf_faults_la_CPPFLAGS = $(PUBLIC_CPPFLAGS)
test_tool_perf_faults_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)

perf_tests = %D%/flags.sh %D%/gpu.sh %D%/meet.sh %D%/verify.sh
TESTS += $(perf_tests)
EXTRA_DIST += $(perf_tests) %D%/common.sh

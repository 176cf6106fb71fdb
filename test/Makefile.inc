# Every test is a program or script that speaks TAP; support/harness.hpp has the details.

TEST_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/test $(CHECK_CFLAGS)
TEST_CXXFLAGS = -std=c++20 -pthread -Wall
TEST_LINK_FLAGS = -pthread -no-install

TEST_EXTENSIONS = .sh
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(srcdir)/config/aux/tap-driver.sh --comments
SH_LOG_DRIVER = $(LOG_DRIVER)
SH_LOG_COMPILER = bash

# Modules are built in module/, so that one folder holds them all.
AM_TESTS_ENVIRONMENT = \
	export TEST_SOURCE_DIR='$(abs_srcdir)' TEST_BUILD_DIR='$(abs_builddir)' \
	WEFT_CALIBRATION=off WEFT_TCP_INTERFACES=lo WEFT_MODULE_PATH='$(abs_builddir)/module/.libs';

if HAVE_CHECK
check_LTLIBRARIES += test/libharness.la
test_libharness_la_SOURCES = test/support/harness.cpp test/support/harness.hpp
test_libharness_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_libharness_la_CXXFLAGS = $(TEST_CXXFLAGS)
test_libharness_la_LIBADD = $(CHECK_LIBS)

# The longest starts first.
TESTS += test/verbs/guest.sh

include test/support/Makefile.inc
include test/unit/Makefile.inc
include test/conformance/Makefile.inc
include test/api/Makefile.inc
include test/network/Makefile.inc
include test/message/Makefile.inc
include test/adapter/Makefile.inc
include test/topology/Makefile.inc
include test/cuda/Makefile.inc
include test/device/Makefile.inc
include test/collective/Makefile.inc
include test/nccl/Makefile.inc
include test/verbs/Makefile.inc
include test/ofi/Makefile.inc
include test/provider/Makefile.inc
include test/tool/Makefile.inc
include test/field/Makefile.inc
include test/chaos/Makefile.inc
include test/asan/Makefile.inc
include test/fuzz/Makefile.inc
endif

include test/mpi/Makefile.inc
include test/project/Makefile.inc

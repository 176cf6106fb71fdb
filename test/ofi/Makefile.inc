# The ofi transport: the shared suites over libfabric's own providers and over a stand-in for EFA,
# and what is particular to it.
ofi_scripts = %D%/over-efa.sh %D%/over-efa-direct.sh %D%/over-tcp.sh %D%/over-tcp-2.sh \
	%D%/over-verbs.sh
TESTS += $(ofi_scripts)
EXTRA_DIST += $(ofi_scripts) %D%/suites.sh

if HAVE_OFI
# libfabric loads the files on FI_PROVIDER_PATH whose names end in -fi.so.
check_LTLIBRARIES += test/ofi/checker/libchecker-fi.la
test_ofi_checker_libchecker_fi_la_SOURCES = \
	%D%/checker/adapter.cpp %D%/checker/checker.hpp %D%/checker/provider.cpp
test_ofi_checker_libchecker_fi_la_CPPFLAGS = -I$(srcdir)/test $(OFI_CPPFLAGS)
test_ofi_checker_libchecker_fi_la_CXXFLAGS = $(TEST_CXXFLAGS) -fvisibility=hidden
test_ofi_checker_libchecker_fi_la_LDFLAGS = -pthread -module -avoid-version -rpath /nowhere

check_PROGRAMS += test/weft-test-ofi
TESTS += test/weft-test-ofi
test_weft_test_ofi_SOURCES = %D%/checker_test.cpp %D%/ofi_test.cpp %D%/set_up.hpp \
	src/transport/ofi/devices.cpp src/transport/ofi/library.cpp
test_weft_test_ofi_CPPFLAGS = $(TEST_CPPFLAGS) $(OFI_CPPFLAGS)
test_weft_test_ofi_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_ofi_LDFLAGS = $(TEST_LINK_FLAGS) $(OFI_LDFLAGS)
test_weft_test_ofi_LDADD = $(API_TEST_LIBS)
endif

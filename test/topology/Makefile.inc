TOPOLOGY_TEST_CPPFLAGS = $(TEST_CPPFLAGS) -DTOPOLOGY_MACHINES='"$(abs_srcdir)/%D%/machines"'

check_PROGRAMS += test/weft-test-topology
TESTS += test/weft-test-topology
test_weft_test_topology_SOURCES = \
	%D%/answers.hpp \
	%D%/distance_test.cpp \
	%D%/file_test.cpp \
	%D%/live_test.cpp \
	%D%/machines.hpp
test_weft_test_topology_CPPFLAGS = $(TOPOLOGY_TEST_CPPFLAGS)
test_weft_test_topology_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_topology_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_topology_LDADD = test/libharness.la libinternal.la

check_PROGRAMS += test/weft-test-topology-api
TESTS += test/weft-test-topology-api
test_weft_test_topology_api_SOURCES = %D%/api_test.cpp
test_weft_test_topology_api_CPPFLAGS = $(TOPOLOGY_TEST_CPPFLAGS)
test_weft_test_topology_api_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_topology_api_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_topology_api_LDADD = test/libharness.la libweft.la

EXTRA_DIST += \
	%D%/machines/README.md \
	%D%/machines/arm-sandbox-3gpu.xml \
	%D%/machines/guest-4gpu.xml \
	%D%/machines/nvswitch-8gpu.xml \
	%D%/machines/pci-8gpu.xml

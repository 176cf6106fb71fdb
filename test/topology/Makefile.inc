check_PROGRAMS += test/weft-test-topology
TESTS += test/weft-test-topology
test_weft_test_topology_SOURCES = \
	%D%/distance_test.cpp \
	%D%/file_test.cpp \
	%D%/live_test.cpp \
	%D%/machines.hpp
test_weft_test_topology_CPPFLAGS = $(TEST_CPPFLAGS) -DTOPOLOGY_MACHINES='"$(abs_srcdir)/%D%/machines"'
test_weft_test_topology_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_topology_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_topology_LDADD = test/libharness.la libinternal.la

EXTRA_DIST += \
	%D%/machines/README.md \
	%D%/machines/arm-sandbox-3gpu.xml \
	%D%/machines/guest-4gpu.xml \
	%D%/machines/nvswitch-8gpu.xml \
	%D%/machines/pci-8gpu.xml

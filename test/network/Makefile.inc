# Wire-up over TCP, the tcp transport and listeners, on loopback and in network namespaces.
check_PROGRAMS += test/weft-test-network
TESTS += test/weft-test-network
test_weft_test_network_SOURCES = \
	%D%/failure_test.cpp \
	%D%/listener_test.cpp \
	%D%/network.cpp %D%/network.hpp \
	%D%/reach_test.cpp \
	%D%/stranger_test.cpp
test_weft_test_network_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_network_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_network_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_network_LDADD = $(API_TEST_LIBS)

# A program of its own, since it replaces operator new.
check_PROGRAMS += test/weft-test-exhaustion
TESTS += test/weft-test-exhaustion
test_weft_test_exhaustion_SOURCES = %D%/exhaustion_test.cpp
test_weft_test_exhaustion_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_exhaustion_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_exhaustion_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_exhaustion_LDADD = $(API_TEST_LIBS)

TESTS += %D%/api-between-hosts.sh
EXTRA_DIST += %D%/api-between-hosts.sh

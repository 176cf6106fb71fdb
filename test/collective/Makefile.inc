# Groups and their collectives, across real processes.
check_PROGRAMS += test/weft-test-collective
TESTS += test/weft-test-collective %D%/over-tcp.sh
test_weft_test_collective_SOURCES = \
	%D%/failure_test.cpp \
	%D%/member.cpp %D%/member.hpp \
	%D%/reference.hpp \
	%D%/result_test.cpp
test_weft_test_collective_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_collective_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_collective_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_collective_LDADD = $(API_TEST_LIBS)

EXTRA_DIST += %D%/on-double.sh %D%/over-tcp.sh
if HAVE_CUDA
TESTS += %D%/on-double.sh
endif

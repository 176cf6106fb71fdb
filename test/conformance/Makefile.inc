# The transport contract, on every transport that the loader finds; see end.hpp.
check_PROGRAMS += test/weft-test-conformance
TESTS += test/weft-test-conformance
test_weft_test_conformance_SOURCES = \
	%D%/end.cpp %D%/end.hpp \
	%D%/memory_test.cpp \
	%D%/message_test.cpp
test_weft_test_conformance_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_conformance_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_conformance_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_conformance_LDADD = test/libsupport.la test/libgpu.la test/libharness.la libinternal.la

if HAVE_CUDA
TESTS += %D%/on-double.sh
endif
EXTRA_DIST += %D%/on-double.sh

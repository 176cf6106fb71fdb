# The tests of the protocols that need the library's insides, or their own operator new.
check_PROGRAMS += test/weft-test-message
TESTS += test/weft-test-message
test_weft_test_message_SOURCES = \
	%D%/allocation_test.cpp \
	%D%/exhaustion_test.cpp \
	%D%/faulty_peer.hpp \
	%D%/fuzz_test.cpp \
	%D%/leftover_test.cpp \
	%D%/malformed_test.cpp \
	%D%/pair.hpp \
	test/support/starvation.cpp test/support/starvation.hpp
test_weft_test_message_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_message_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_message_LDFLAGS = $(TEST_LINK_FLAGS)
# libweft hides its insides, so the program is linked from the same objects.
test_weft_test_message_LDADD = test/libsupport.la test/libgpu.la test/libharness.la \
	$(libweft_la_OBJECTS) libinternal.la
EXTRA_test_weft_test_message_DEPENDENCIES = libweft.la

if HAVE_CUDA
TESTS += %D%/on-double.sh
endif
EXTRA_DIST += %D%/on-double.sh

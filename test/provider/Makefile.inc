# The libfabric provider, through libfabric's API.
TESTS += %D%/suites.sh
EXTRA_DIST += %D%/suites.sh

if HAVE_OFI
check_PROGRAMS += test/weft-test-provider
test_weft_test_provider_SOURCES = \
	%D%/message_test.cpp %D%/node.cpp %D%/node.hpp %D%/object_test.cpp %D%/one_sided_test.cpp \
	test/support/starvation.cpp test/support/starvation.hpp
test_weft_test_provider_CPPFLAGS = $(TEST_CPPFLAGS) $(OFI_CPPFLAGS)
test_weft_test_provider_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_provider_LDFLAGS = $(TEST_LINK_FLAGS) $(OFI_LDFLAGS) $(OFI_LIBRARY_FLAGS)
test_weft_test_provider_LDADD = $(API_TEST_LIBS) -lfabric
endif

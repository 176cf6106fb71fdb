# The verbs module. What needs a device runs in the guest of contrib/rdma-vm; see guest.sh.
EXTRA_DIST += %D%/guest.sh %D%/in-guest.sh

if HAVE_VERBS
check_PROGRAMS += test/weft-test-verbs-choices test/weft-test-verbs
TESTS += test/weft-test-verbs-choices

test_weft_test_verbs_choices_SOURCES = %D%/choices_test.cpp
test_weft_test_verbs_choices_CPPFLAGS = $(TEST_CPPFLAGS) $(VERBS_CFLAGS)
test_weft_test_verbs_choices_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_verbs_choices_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_verbs_choices_LDADD = libverbs-choices.la test/libharness.la

test_weft_test_verbs_SOURCES = %D%/fabric_test.cpp %D%/lost_doorbells.cpp %D%/lost_doorbells.hpp
test_weft_test_verbs_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_verbs_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_verbs_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_verbs_LDADD = $(API_TEST_LIBS)
endif

# Parts of the library by themselves.
check_PROGRAMS += test/weft-test-unit
TESTS += test/weft-test-unit
test_weft_test_unit_SOURCES = \
	%D%/address_test.cpp \
	%D%/calibration_test.cpp \
	%D%/gate_test.cpp \
	%D%/list_test.cpp \
	%D%/matching_test.cpp \
	%D%/order_test.cpp \
	%D%/peer_text_test.cpp \
	%D%/queue_test.cpp \
	%D%/ranking_test.cpp \
	%D%/reduce_test.cpp \
	%D%/ring_test.cpp \
	%D%/settings_test.cpp
test_weft_test_unit_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_unit_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_unit_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_unit_LDADD = test/libharness.la libinternal.la

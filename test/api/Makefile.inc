# The public API across real processes.
check_PROGRAMS += test/weft-test-api
TESTS += test/weft-test-api
test_weft_test_api_SOURCES = \
	%D%/gpu_busy_test.cpp \
	%D%/gpu_test.cpp \
	%D%/scenario.hpp \
	%D%/transfer_test.cpp
test_weft_test_api_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_api_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_api_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_api_LDADD = $(API_TEST_LIBS)

test_weft_test_api_SOURCES += %D%/atomic_test.cpp %D%/signal_test.cpp %D%/words.hpp

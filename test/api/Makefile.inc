# The public API across real processes.
check_PROGRAMS += test/weft-test-api
TESTS += test/weft-test-api
test_weft_test_api_SOURCES = \
	%D%/bad_input_test.cpp \
	%D%/completion_test.cpp \
	%D%/death_test.cpp \
	%D%/gpu_busy_test.cpp \
	%D%/gpu_test.cpp \
	%D%/guest_test.cpp \
	%D%/inspect_test.cpp \
	%D%/region_test.cpp \
	%D%/scenario.hpp \
	%D%/transfer_test.cpp \
	%D%/wait_test.cpp
test_weft_test_api_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_api_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_api_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_api_LDADD = $(API_TEST_LIBS)

test_weft_test_api_SOURCES += %D%/atomic_test.cpp %D%/signal_test.cpp %D%/words.hpp

# Once more with each transport forced, and on the double of the CUDA driver.
api_variants = %D%/over-cma.sh %D%/over-shm.sh
if HAVE_CUDA
api_variants += %D%/on-double.sh
endif
TESTS += $(api_variants)
EXTRA_DIST += %D%/on-double.sh %D%/over-cma.sh %D%/over-shm.sh

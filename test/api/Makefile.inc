# The public API across real processes.
check_PROGRAMS += test/weft-test-api
TESTS += test/weft-test-api
test_weft_test_api_SOURCES = \
	%D%/bad_input_test.cpp \
	%D%/calibration_test.cpp \
	%D%/completion_test.cpp \
	%D%/death_test.cpp \
	%D%/gpu_busy_test.cpp \
	%D%/gpu_rate_test.cpp \
	%D%/gpu_test.cpp \
	%D%/guest_test.cpp \
	%D%/inspect_test.cpp \
	%D%/region_test.cpp \
	%D%/scenario.hpp \
	%D%/stats_test.cpp \
	%D%/transfer_test.cpp \
	%D%/wait_test.cpp
test_weft_test_api_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_api_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_api_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_api_LDADD = $(API_TEST_LIBS)

test_weft_test_api_SOURCES += %D%/atomic_test.cpp %D%/signal_test.cpp %D%/words.hpp
test_weft_test_api_SOURCES += %D%/bulk_test.cpp %D%/passer_by_test.cpp %D%/target_read_test.cpp

include test/api/message/Makefile.inc

# Once more with each transport forced, and on the double of the CUDA driver.
api_variants = %D%/over-cma.sh %D%/over-shm.sh %D%/over-tcp.sh
if HAVE_CUDA
api_variants += %D%/on-double.sh
endif
TESTS += $(api_variants)
EXTRA_DIST += %D%/on-double.sh %D%/over-cma.sh %D%/over-shm.sh %D%/over-tcp.sh

thread_tests = %D%/thread_message_test.cpp %D%/thread_test.cpp
test_weft_test_api_SOURCES += $(thread_tests) %D%/threads.hpp

# The same threaded tests under ThreadSanitizer, linked with a second build of the library. It has
# flags of its own, since the user's may be slower to build or name another sanitizer.
TESTS += %D%/tsan.sh
EXTRA_DIST += %D%/tsan.sh
if HAVE_TSAN
check_DATA += tsan/weft-test-threads
tsan_flags = -std=c++20 -pthread -O1 -g1 -fsanitize=thread -w
tsan_sources = $(libinternal_la_SOURCES) $(libreduce_la_SOURCES) $(libweft_la_SOURCES) \
	$(test_libharness_la_SOURCES) $(test_libsupport_la_SOURCES) test/cuda/no_gpu.cpp $(thread_tests)

# There is one object for each folder of sources, which is much quicker to build.
tsan_folders = $(patsubst %/,%,$(sort $(dir $(filter %.cpp,$(tsan_sources)))))
tsan_objects = $(tsan_folders:%=tsan/%.o)
tsan_sources_in = $(foreach file,$(filter %.cpp,$(tsan_sources)),$(if $(filter $(1)/,$(dir $(file))),$(file)))

$(tsan_objects): tsan/%.o: Makefile
	$(AM_V_CXX)$(MKDIR_P) $(@D) && $(srcdir)/test/asan/compile-together $@ $(call tsan_sources_in,$*) -- \
		$(CXX) $(DEFS) $(DEFAULT_INCLUDES) -I$(srcdir) $(TEST_CPPFLAGS) $(CPPFLAGS) $(tsan_flags)

tsan/weft-test-threads: $(tsan_objects)
	$(AM_V_CXXLD)$(CXX) $(tsan_flags) -o $@ $(tsan_objects) $(HWLOC_LIBS) $(CRYPTO_LIBS) \
		$(CHECK_LIBS) $(LIBS)

-include $(wildcard $(tsan_objects:=.*.d))
CLEANFILES += tsan/weft-test-threads $(tsan_objects) $(tsan_objects:=.*)
endif

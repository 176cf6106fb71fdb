# libFuzzer targets for what Weft parses, in one program; see fuzz.cpp. ../asan has the rules.
TESTS += %D%/run.sh
EXTRA_DIST += %D%/run.sh $(fuzz_sources) $(fuzz_cuda_sources) $(fuzz_ofi_sources) \
	$(fuzz_verbs_sources)

fuzz_sources = \
	%D%/address.cpp \
	%D%/collectives.cpp \
	%D%/files.cpp \
	%D%/fuzz.cpp %D%/fuzz.hpp \
	%D%/handshake.cpp \
	%D%/messages.cpp \
	%D%/module_rig.cpp %D%/module_rig.hpp \
	%D%/rma.cpp \
	%D%/scripted_peer.cpp %D%/scripted_peer.hpp \
	%D%/shm.cpp \
	%D%/sockets.hpp \
	%D%/stage.cpp %D%/stage.hpp \
	%D%/tcp.cpp \
	%D%/topology.cpp \
	%D%/wireup.cpp

fuzz_cuda_sources = %D%/cuda_ipc.cpp
fuzz_ofi_sources = %D%/ofi.cpp %D%/ofi_double.cpp %D%/ofi_double.hpp %D%/provider.cpp
fuzz_verbs_sources = %D%/verbs.cpp %D%/verbs_double.cpp %D%/verbs_double.hpp \
	%D%/verbs_settings.cpp

if HAVE_CUDA
fuzz_sources += $(fuzz_cuda_sources)
fuzz_driver = test/cuda/double/libcuda.la
endif
if HAVE_OFI
fuzz_sources += $(fuzz_ofi_sources)
endif
if HAVE_VERBS
fuzz_sources += $(fuzz_verbs_sources)
endif

if HAVE_ASAN
check_DATA += $(asan)/weft-fuzz
# The verbs module is a part of the program, beside the double of its library. The ofi module looks
# for libfabric's functions in the program, which so has to export them.
$(asan)/weft-fuzz: $(call asan_objects,$(fuzz_sources) $(asan_verbs_sources)) test/libsupport.la \
		test/libgpu.la | $(asan)/libweft-checked.so $(asan_plugins) $(fuzz_driver)
	$(AM_V_CXXLD)$(asan_link) -fsanitize=fuzzer -rdynamic test/.libs/libsupport.a \
		test/.libs/libgpu.a $(asan_library) $(VERBS_LIBS) $(LIBS)
endif

# The limits on that input, and what the fuzzers have found. It needs no sanitizer.
check_PROGRAMS += test/weft-test-limits
TESTS += test/weft-test-limits
test_weft_test_limits_SOURCES = %D%/limits_test.cpp
test_weft_test_limits_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_limits_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_limits_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_limits_LDADD = $(test_weft_test_message_LDADD)
EXTRA_test_weft_test_limits_DEPENDENCIES = libweft.la

# Channels, with threads of the host in the place of kernels.
device_scenarios = %D%/kernel_test.cpp %D%/stream_test.cpp
device_rig = %D%/launcher.hpp %D%/pair.hpp

check_PROGRAMS += test/weft-test-channel
TESTS += test/weft-test-channel
test_weft_test_channel_SOURCES = $(device_scenarios) $(device_rig) %D%/channel_test.cpp
test_weft_test_channel_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_channel_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_channel_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_channel_LDADD = $(API_TEST_LIBS)

EXTRA_DIST += %D%/on-double.sh

if HAVE_CUDA
TESTS += %D%/on-double.sh

# The same scenarios as real kernels. PTX alone is quick to build, and runs on every GPU.
TEST_GENCODE = $(NVCC_GENCODE_PTX)
device_objects = $(device_scenarios:.cpp=-nvcc.o)
check_PROGRAMS += test/weft-test-kernels
TESTS += test/weft-test-kernels
test_weft_test_kernels_SOURCES =
nodist_EXTRA_test_weft_test_kernels_SOURCES = links-as.cpp
test_weft_test_kernels_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_kernels_LDADD = $(device_objects) $(API_TEST_LIBS) $(CUDART_LIBS)
test_weft_test_kernels_DEPENDENCIES = $(device_objects) $(API_TEST_LIBS)
CLEANFILES += $(device_objects)

$(device_objects): %-nvcc.o: %.cpp $(device_rig) $(device_headers) $(test_libsupport_la_SOURCES) \
		test/support/harness.hpp test/cuda/gpu.hpp
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -std=c++20 --extended-lambda $(NVCCFLAGS) $(TEST_GENCODE) \
		-Xcompiler -fPIC $(PUBLIC_CPPFLAGS) -I$(srcdir)/test -x cu -c -o $@ $<
endif

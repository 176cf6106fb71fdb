# GPU buffers and streams for every suite; see gpu.hpp. Link it before test/libharness.la.
check_LTLIBRARIES += test/libgpu.la
test_libgpu_la_CPPFLAGS = $(TEST_CPPFLAGS) $(CUDA_CPPFLAGS)
test_libgpu_la_CXXFLAGS = $(TEST_CXXFLAGS)
test_libgpu_la_SOURCES = test/cuda/gpu.hpp

if HAVE_CUDA
test_libgpu_la_SOURCES += test/cuda/gpu.cpp test/cuda/driver_calls.hpp

# Doubles of the driver and of NVML, chosen with LD_LIBRARY_PATH=test/cuda/double/.libs. Nothing is
# installed: -rpath only makes Libtool build shared libraries.
cuda_double_flags = -pthread -rpath /nowhere -version-info 1 -Wl,-Bsymbolic
check_LTLIBRARIES += test/cuda/double/libcuda.la test/cuda/double/libnvidia-ml.la
test_cuda_double_libcuda_la_SOURCES = \
	test/cuda/double/atomics.hpp test/cuda/double/control.hpp \
	test/cuda/double/machine.hpp test/cuda/double/state.hpp \
	test/cuda/double/device.cpp test/cuda/double/memory.cpp test/cuda/double/sharing.cpp \
	test/cuda/double/stream.cpp
test_cuda_double_libcuda_la_CPPFLAGS = $(TEST_CPPFLAGS) $(CUDA_CPPFLAGS)
test_cuda_double_libcuda_la_CXXFLAGS = $(TEST_CXXFLAGS) -fno-strict-aliasing
test_cuda_double_libcuda_la_LDFLAGS = $(cuda_double_flags)
test_cuda_double_libnvidia_ml_la_SOURCES = test/cuda/double/nvml.cpp
test_cuda_double_libnvidia_ml_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_cuda_double_libnvidia_ml_la_CXXFLAGS = $(TEST_CXXFLAGS)
test_cuda_double_libnvidia_ml_la_LDFLAGS = $(cuda_double_flags)

# The module's own tests: once on the real driver, if there is one, and once on the double.
check_PROGRAMS += test/weft-test-cuda
TESTS += test/weft-test-cuda test/cuda/on-double.sh
test_weft_test_cuda_SOURCES = \
	test/cuda/rig.cpp test/cuda/rig.hpp test/cuda/two_processes.cpp test/cuda/two_processes.hpp \
	test/cuda/provider_test.cpp test/cuda/copier_test.cpp test/cuda/failure_test.cpp \
	test/cuda/atomic_test.cpp test/cuda/cuda_copy_test.cpp test/cuda/cuda_ipc_test.cpp \
	test/cuda/export_test.cpp test/cuda/famine.cpp test/cuda/famine.hpp
test_weft_test_cuda_CPPFLAGS = $(TEST_CPPFLAGS) $(CUDA_CPPFLAGS)
test_weft_test_cuda_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_cuda_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_cuda_LDADD = test/libgpu.la test/libharness.la
else
test_libgpu_la_SOURCES += test/cuda/no_gpu.cpp
endif

EXTRA_DIST += test/cuda/on-double.sh

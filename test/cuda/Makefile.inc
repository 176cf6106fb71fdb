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
	test/cuda/double/control.hpp test/cuda/double/machine.hpp test/cuda/double/state.hpp \
	test/cuda/double/device.cpp test/cuda/double/memory.cpp test/cuda/double/sharing.cpp \
	test/cuda/double/stream.cpp
test_cuda_double_libcuda_la_CPPFLAGS = $(TEST_CPPFLAGS) $(CUDA_CPPFLAGS)
test_cuda_double_libcuda_la_CXXFLAGS = $(TEST_CXXFLAGS) -fno-strict-aliasing
test_cuda_double_libcuda_la_LDFLAGS = $(cuda_double_flags)
test_cuda_double_libnvidia_ml_la_SOURCES = test/cuda/double/nvml.cpp
test_cuda_double_libnvidia_ml_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_cuda_double_libnvidia_ml_la_CXXFLAGS = $(TEST_CXXFLAGS)
test_cuda_double_libnvidia_ml_la_LDFLAGS = $(cuda_double_flags)
else
test_libgpu_la_SOURCES += test/cuda/no_gpu.cpp
endif

module_libweft_cuda_la_SOURCES += \
	src/transport/cuda_copy/cuda_copy.cpp src/transport/cuda_copy/cuda_copy.hpp

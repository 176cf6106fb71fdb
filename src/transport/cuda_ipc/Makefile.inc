module_libweft_cuda_la_SOURCES += \
	src/transport/cuda_ipc/cuda_ipc.cpp src/transport/cuda_ipc/cuda_ipc.hpp \
	src/transport/cuda_ipc/export.cpp src/transport/cuda_ipc/export.hpp \
	src/transport/cuda_ipc/imported.cpp src/transport/cuda_ipc/imported.hpp \
	src/transport/cuda_ipc/loans.cpp src/transport/cuda_ipc/loans.hpp \
	src/transport/cuda_ipc/mapping.cpp src/transport/cuda_ipc/mapping.hpp \
	src/transport/cuda_ipc/mapping_cache.cpp src/transport/cuda_ipc/mapping_cache.hpp \
	src/transport/cuda_ipc/wire.hpp

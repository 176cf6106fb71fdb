# One module holds the memory provider and both CUDA transports. It links to no CUDA library.

EXTRA_DIST += src/transport/cuda_common/kernels.cu

if HAVE_CUDA
module_LTLIBRARIES += module/libweft-cuda.la
module_libweft_cuda_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -I$(srcdir)/src $(CUDA_CPPFLAGS)
module_libweft_cuda_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -Wl,--version-script=$(cuda_exports)
EXTRA_module_libweft_cuda_la_DEPENDENCIES = $(cuda_exports)
nodist_module_libweft_cuda_la_SOURCES = module/kernel_image.cpp
module_libweft_cuda_la_SOURCES = \
	src/transport/cuda_common/adapter_access.cpp 	src/transport/cuda_common/adapter_access.hpp \
	src/transport/cuda_common/allocator.cpp src/transport/cuda_common/allocator.hpp \
	src/transport/cuda_common/atomic_apply.hpp src/transport/cuda_common/atomic_step.hpp \
	src/transport/cuda_common/component.cpp src/transport/cuda_common/component.hpp \
	src/transport/cuda_common/copier.cpp src/transport/cuda_common/copier.hpp \
	src/transport/cuda_common/copy_piece.hpp \
	src/transport/cuda_common/costs.cpp src/transport/cuda_common/costs.hpp \
	src/transport/cuda_common/driver.cpp src/transport/cuda_common/driver.hpp \
	src/transport/cuda_common/engine_copy.cpp src/transport/cuda_common/engine_copy.hpp \
	src/transport/cuda_common/flagged_stream.cpp src/transport/cuda_common/flagged_stream.hpp \
	src/transport/cuda_common/follower.cpp src/transport/cuda_common/follower.hpp \
	src/transport/cuda_common/gpu.cpp src/transport/cuda_common/gpu.hpp \
	src/transport/cuda_common/handles.hpp \
	src/transport/cuda_common/helper.cpp src/transport/cuda_common/helper.hpp \
	src/transport/cuda_common/lane.cpp src/transport/cuda_common/lane.hpp \
	src/transport/cuda_common/module.cpp \
	src/transport/cuda_common/peer_access.cpp src/transport/cuda_common/peer_access.hpp \
	src/transport/cuda_common/pinned.cpp src/transport/cuda_common/pinned.hpp \
	src/transport/cuda_common/platform.cpp src/transport/cuda_common/platform.hpp \
	src/transport/cuda_common/pointer.cpp src/transport/cuda_common/pointer.hpp \
	src/transport/cuda_common/provider.cpp src/transport/cuda_common/provider.hpp \
	src/transport/cuda_common/reaper.cpp src/transport/cuda_common/reaper.hpp \
	src/transport/cuda_common/reduce_kernel.hpp \
	src/transport/cuda_common/reducer.cpp src/transport/cuda_common/reducer.hpp \
	src/transport/cuda_common/stager.cpp src/transport/cuda_common/stager.hpp \
	src/transport/cuda_common/stream_kernel.hpp \
	src/transport/cuda_common/survey.cpp src/transport/cuda_common/survey.hpp \
	src/transport/module_thread.hpp \
	src/transport/cuda_common/virtual_range.cpp src/transport/cuda_common/virtual_range.hpp

include src/transport/cuda_copy/Makefile.inc
include src/transport/cuda_ipc/Makefile.inc

CLEANFILES += module/kernels.fatbin module/kernel_image.cpp

module/kernels.fatbin: src/transport/cuda_common/kernels.cu \
		src/transport/cuda_common/atomic_apply.hpp src/transport/cuda_common/atomic_step.hpp \
		src/transport/cuda_common/copy_piece.hpp src/transport/cuda_common/stream_kernel.hpp \
		src/transport/cuda_common/reduce_kernel.hpp src/base/arithmetic.hpp \
		$(device_headers) config.status
	$(AM_V_GEN)$(MKDIR_P) module && $(NVCC) -std=c++17 $(NVCCFLAGS) $(NVCC_GENCODE) -I$(srcdir)/src \
		-I$(srcdir)/src/include -fatbin -o $@ $(srcdir)/src/transport/cuda_common/kernels.cu

module/kernel_image.cpp: module/kernels.fatbin
	$(AM_V_GEN){ echo 'namespace weft::cuda {'; \
		echo 'alignas(16) extern const unsigned char kernel_image[] = {'; \
		od -An -v -tu1 module/kernels.fatbin | sed 's/[0-9][0-9]*/&,/g'; \
		echo '}; }'; } >$@.tmp && mv $@.tmp $@
endif

cuda_exports = $(srcdir)/src/transport/cuda_common/exports.map
EXTRA_DIST += src/transport/cuda_common/exports.map

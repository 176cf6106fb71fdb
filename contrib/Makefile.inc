EXTRA_DIST += \
	.ci/compile \
	.ci/run \
	.clang-format \
	.clang-tidy \
	test/.clang-tidy \
	%D%/abi \
	%D%/bench \
	%D%/compile-commands \
	%D%/coverage \
	%D%/deb \
	%D%/debian \
	%D%/dev \
	%D%/lint \
	%D%/put-instructions \
	%D%/raw/mpi.c \
	%D%/raw/nccl.py \
	%D%/rdma-vm \
	%D%/rdma-vm-init \
	%D%/reference \
	%D%/two-nodes \
	%D%/tidy \
	$(wildcard $(srcdir)/contrib/benchmark/*.py)

# The raw loops of contrib/bench. They use nothing of Weft.
noinst_PROGRAMS += %D%/weft-raw-host
contrib_weft_raw_host_SOURCES = %D%/raw/host.cpp %D%/raw/loop.hpp
contrib_weft_raw_host_CPPFLAGS =

noinst_PROGRAMS += %D%/weft-raw-tcp
contrib_weft_raw_tcp_SOURCES = %D%/raw/tcp.cpp %D%/raw/loop.hpp
contrib_weft_raw_tcp_CPPFLAGS =

# The runtime is linked statically, so that the program needs only a driver where it runs.
if HAVE_CUDA
noinst_PROGRAMS += %D%/weft-raw-cuda
contrib_weft_raw_cuda_SOURCES = %D%/raw/cuda.cpp %D%/raw/loop.hpp
contrib_weft_raw_cuda_CPPFLAGS = $(CUDA_CPPFLAGS)
contrib_weft_raw_cuda_LDADD = $(CUDART_LIBS)
endif

# Its memory and scale rows. Of the library's insides it takes only the making of addresses.
if HAVE_TOOLS
noinst_PROGRAMS += %D%/weft-scale
contrib_weft_scale_SOURCES = %D%/scale.cpp
contrib_weft_scale_CPPFLAGS = $(TOOL_CPPFLAGS) -I$(srcdir)/src
contrib_weft_scale_LDADD = libtoolcommon.la libweft.la libinternal.la
endif

# For scripts: `make print-libdir` prints that variable, and `everything` is all that is compiled.
print-%:
	@printf '%s\n' '$(subst ','\'',$($*))'

.PHONY: everything
everything: $(PROGRAMS) $(LTLIBRARIES) $(check_PROGRAMS) $(check_LTLIBRARIES)

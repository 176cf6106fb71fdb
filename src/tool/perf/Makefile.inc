# The loops that weft-info's calibration runs too.
noinst_LTLIBRARIES += libtoolperf.la
libtoolperf_la_CPPFLAGS = $(TOOL_CPPFLAGS)
libtoolperf_la_SOURCES = \
	%D%/buffer.cpp \
	%D%/buffer.hpp \
	%D%/layout.cpp \
	%D%/layout.hpp \
	%D%/message_channel.cpp \
	%D%/message_channel.hpp \
	%D%/message_tests.cpp \
	%D%/paths.cpp \
	%D%/paths.hpp \
	%D%/pattern.cpp \
	%D%/pattern.hpp \
	%D%/plan.cpp \
	%D%/plan.hpp \
	%D%/rank.cpp \
	%D%/rank.hpp \
	%D%/report.cpp \
	%D%/report.hpp \
	%D%/rma_tests.cpp \
	%D%/runner.cpp \
	%D%/runner.hpp \
	%D%/side_channel.cpp \
	%D%/side_channel.hpp \
	%D%/stream.hpp \
	%D%/test.hpp

bin_PROGRAMS += weft-perf
weft_perf_CPPFLAGS = $(TOOL_CPPFLAGS)
weft_perf_LDADD = libtoolperf.la libtoolcommon.la libweft.la
weft_perf_SOURCES = \
	%D%/atomic_tests.cpp \
	%D%/collective_tests.cpp \
	%D%/device_tests.cpp \
	%D%/flags.cpp \
	%D%/flags.hpp \
	%D%/kernels.hpp \
	%D%/main.cpp \
	%D%/operands.cpp \
	%D%/operands.hpp

EXTRA_DIST += %D%/kernels.cu

if HAVE_CUDA
weft_perf_LDADD += %D%/kernels.o $(CUDART_LIBS)
weft_perf_DEPENDENCIES = libtoolperf.la libtoolcommon.la libweft.la %D%/kernels.o
CLEANFILES += %D%/kernels.o

%D%/kernels.o: %D%/kernels.cu %D%/kernels.hpp $(device_headers) config.status
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -std=c++17 $(NVCCFLAGS) $(NVCC_GENCODE) -Xcompiler -fPIC \
		$(TOOL_CPPFLAGS) -c -o $@ $<
else
weft_perf_SOURCES += %D%/no_kernels.cpp
weft_perf_DEPENDENCIES = libtoolperf.la libtoolcommon.la libweft.la
endif

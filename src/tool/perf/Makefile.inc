bin_PROGRAMS += weft-perf
weft_perf_CPPFLAGS = $(TOOL_CPPFLAGS)
weft_perf_LDADD = libtoolcommon.la libweft.la
weft_perf_SOURCES = \
	%D%/atomic_tests.cpp \
	%D%/buffer.cpp \
	%D%/buffer.hpp \
	%D%/flags.cpp \
	%D%/flags.hpp \
	%D%/layout.cpp \
	%D%/layout.hpp \
	%D%/main.cpp \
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

lib_LTLIBRARIES += libweft.la
libweft_la_SOURCES = \
	%D%/calibration.cpp \
	%D%/channel.cpp \
	%D%/collective.cpp \
	%D%/context.cpp \
	%D%/entry.cpp %D%/entry.hpp \
	%D%/inspect.cpp \
	%D%/listener.cpp \
	%D%/memory.cpp \
	%D%/message.cpp \
	%D%/options.cpp %D%/options.hpp \
	%D%/rma.cpp \
	%D%/topology.cpp \
	%D%/worker.cpp
libweft_la_LIBADD = libinternal.la
# Never unloaded, since it leaves a fork handler and modules behind.
libweft_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -no-undefined -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/%D%/libweft.map
EXTRA_libweft_la_DEPENDENCIES = %D%/libweft.map
EXTRA_DIST += %D%/libweft.map

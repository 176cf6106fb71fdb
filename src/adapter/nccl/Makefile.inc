# NCCL_NET_PLUGIN=weft loads this. It needs nothing of NCCL or CUDA to build.

# It follows libweft.la in the list, since Libtool links it anew against the installed one.
lib_LTLIBRARIES += libnccl-net-weft.la
libnccl_net_weft_la_CPPFLAGS = $(PUBLIC_CPPFLAGS)
libnccl_net_weft_la_LIBADD = libweft.la
# Never unloaded, since NCCL closes it even if an abort has left comms, and so threads, behind.
libnccl_net_weft_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -no-undefined \
	-Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN' -Wl,--version-script=$(srcdir)/%D%/exports.map
EXTRA_libnccl_net_weft_la_DEPENDENCIES = %D%/exports.map
libnccl_net_weft_la_SOURCES = \
	%D%/abi.hpp \
	%D%/collnet.cpp \
	%D%/comm.cpp %D%/comm.hpp \
	%D%/devices.cpp %D%/devices.hpp \
	%D%/entry.cpp %D%/entry.hpp \
	%D%/net.cpp \
	%D%/station.cpp %D%/station.hpp
EXTRA_DIST += %D%/exports.map

# A transport is a folder and a line here. One that is built into libweft adds BUILT_IN(name) to
# BUILT_IN_TRANSPORTS and defines weft::name::module_info; any other is a module in module/.

BUILT_IN_TRANSPORTS =
AM_CPPFLAGS += '-DBUILT_IN_TRANSPORTS=$(BUILT_IN_TRANSPORTS)'
# Make does not notice by itself that the list has changed.
%D%/loader.lo: $(srcdir)/%D%/Makefile.inc

libinternal_la_SOURCES += \
	%D%/adapter_memory.hpp %D%/adapter_sysfs.hpp \
	%D%/host_memory.hpp \
	%D%/loader.cpp %D%/loader.hpp \
	%D%/single_device.hpp \
	%D%/transports.cpp %D%/transports.hpp

include src/transport/self/Makefile.inc
include src/transport/shm/Makefile.inc
include src/transport/cma/Makefile.inc
include src/transport/tcp/Makefile.inc
include src/transport/verbs/Makefile.inc
include src/transport/cuda_common/Makefile.inc
include src/transport/ofi/Makefile.inc

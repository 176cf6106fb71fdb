# The module links to no part of libfabric: it loads that only on a machine that has a use for it.

if HAVE_OFI
module_LTLIBRARIES += module/libweft-ofi.la
module_libweft_ofi_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -I$(srcdir)/src $(OFI_CPPFLAGS)
module_libweft_ofi_la_LDFLAGS = $(AM_LDFLAGS) $(OFI_LDFLAGS) -module -avoid-version \
	-Wl,--version-script=$(ofi_exports)
EXTRA_module_libweft_ofi_la_DEPENDENCIES = $(ofi_exports)
module_libweft_ofi_la_SOURCES = \
	src/transport/module_thread.hpp \
	%D%/access.cpp \
	%D%/devices.cpp %D%/devices.hpp \
	%D%/domain.cpp %D%/domain.hpp \
	%D%/endpoint.cpp %D%/endpoint.hpp \
	%D%/iface.cpp %D%/iface.hpp \
	%D%/keeper.cpp %D%/keeper.hpp \
	%D%/library.cpp %D%/library.hpp \
	%D%/module.cpp \
	%D%/path.cpp %D%/path.hpp \
	%D%/port.cpp %D%/port.hpp \
	%D%/wire.hpp
endif

ofi_exports = $(srcdir)/%D%/exports.map
EXTRA_DIST += %D%/exports.map

# libfabric loads the files on FI_PROVIDER_PATH whose names end in -fi.so. This one links to no part
# of libfabric, so it serves whichever release loads it.

if HAVE_OFI
providerdir = $(libdir)/libfabric
provider_LTLIBRARIES = provider/libweft-fi.la
provider_libweft_fi_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(OFI_CPPFLAGS)
if HAVE_CUDA
provider_libweft_fi_la_CPPFLAGS += -DWEFT_PROVIDER_HAS_CUDA
endif
# A vector load of fields that have just been stored one by one stalls the processor.
provider_libweft_fi_la_CXXFLAGS = $(AM_CXXFLAGS) -fno-plt -fno-tree-slp-vectorize
provider_libweft_fi_la_LIBADD = libweft.la
# Never unloaded, since a program may end with a domain, and so its thread, still there.
provider_libweft_fi_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -no-undefined \
	-Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN/..' -Wl,--version-script=$(provider_exports)
EXTRA_provider_libweft_fi_la_DEPENDENCIES = $(provider_exports)
provider_libweft_fi_la_SOURCES = \
	%D%/address_vector.cpp %D%/address_vector.hpp \
	%D%/arithmetic.cpp %D%/arithmetic.hpp \
	%D%/atomics.cpp \
	%D%/bell.hpp \
	%D%/domain.cpp %D%/domain.hpp \
	%D%/endpoint.cpp %D%/endpoint.hpp \
	%D%/endpoint_setup.cpp \
	%D%/entry.hpp \
	%D%/fabric.cpp %D%/fabric.hpp \
	%D%/info.cpp %D%/info.hpp \
	%D%/messages.cpp \
	%D%/operation.hpp \
	%D%/queues.cpp %D%/queues.hpp \
	%D%/region.cpp %D%/region.hpp \
	%D%/requests.cpp %D%/requests.hpp \
	%D%/rma.cpp \
	%D%/transfers.hpp \
	%D%/turns.cpp %D%/turns.hpp \
	%D%/waitable.cpp %D%/waitable.hpp \
	%D%/wire.hpp

# Libtool links the provider anew as it installs it, against the installed libweft. Automake has no
# way to order the two but this one, which hides the target's name from it.
install_provider = install-providerLTLIBRARIES
$(install_provider): install-libLTLIBRARIES
endif

provider_exports = $(srcdir)/%D%/exports.map
EXTRA_DIST += %D%/exports.map

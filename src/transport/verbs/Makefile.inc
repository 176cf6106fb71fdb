# InfiniBand and RoCE, through rdma-core. link.hpp says how the parts fit.

verbs_exports = $(srcdir)/src/transport/verbs/exports.map
EXTRA_DIST += %D%/exports.map

if HAVE_VERBS
# What needs no device, and so is tested without one.
noinst_LTLIBRARIES += libverbs-choices.la
libverbs_choices_la_CPPFLAGS = $(module_libweft_verbs_la_CPPFLAGS)
libverbs_choices_la_SOURCES = \
	%D%/choices.cpp %D%/choices.hpp \
	%D%/errors.cpp %D%/errors.hpp \
	%D%/port_history.hpp

module_LTLIBRARIES += module/libweft-verbs.la
module_libweft_verbs_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -I$(srcdir)/src $(VERBS_CFLAGS)
module_libweft_verbs_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -Wl,--version-script=$(verbs_exports)
module_libweft_verbs_la_LIBADD = libverbs-choices.la $(VERBS_LIBS)
module_libweft_verbs_la_SOURCES = \
	src/transport/module_thread.hpp \
	%D%/attendant.cpp %D%/attendant.hpp \
	%D%/handles.hpp \
	%D%/iface.cpp %D%/iface.hpp \
	%D%/link.cpp %D%/link.hpp \
	%D%/messages.cpp %D%/messages.hpp \
	%D%/module.cpp \
	%D%/port.cpp %D%/port.hpp \
	%D%/queues.cpp %D%/queues.hpp \
	%D%/send_ring.hpp \
	%D%/settings.hpp \
	%D%/transfers.cpp %D%/transfers.hpp \
	%D%/wire.hpp
endif

# One non-recursive build. Each folder adds its part in a Makefile.inc.

ACLOCAL_AMFLAGS = -I config

# What is built on the installed headers alone (tools, examples) uses PUBLIC_CPPFLAGS.
PUBLIC_CPPFLAGS = -I$(srcdir)/src/include
AM_CPPFLAGS = $(PUBLIC_CPPFLAGS) -I$(srcdir)/src $(HWLOC_CFLAGS) $(CRYPTO_CFLAGS)
AM_CXXFLAGS = -std=c++20 -pthread -fvisibility=hidden -fvisibility-inlines-hidden $(WARNING_FLAGS)
AM_LDFLAGS = -pthread

moduledir = $(libdir)/weft

bin_PROGRAMS =
lib_LTLIBRARIES =
module_LTLIBRARIES =
noinst_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
check_DATA =
BUILT_SOURCES =
CLEANFILES =
TESTS =
EXTRA_DIST = LICENSE autogen.sh

# All of libweft. The tests of its parts link to this.
noinst_LTLIBRARIES = libinternal.la
libinternal_la_SOURCES =
libinternal_la_LIBADD = $(HWLOC_LIBS) $(CRYPTO_LIBS)

include src/include/Makefile.inc
include src/base/Makefile.inc
include src/transport/Makefile.inc
include src/resource/Makefile.inc
include src/select/Makefile.inc
include src/wireup/Makefile.inc
include src/protocol/Makefile.inc
include src/core/Makefile.inc
include src/proxy/Makefile.inc
include src/collective/Makefile.inc
include src/api/Makefile.inc
include src/adapter/Makefile.inc
include src/tool/Makefile.inc
include contrib/Makefile.inc
include docs/Makefile.inc
include test/Makefile.inc
include config/Makefile.inc

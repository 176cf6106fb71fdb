# Every page is distributed and installed, without being listed here.
manual_pages = $(wildcard $(srcdir)/README.md $(srcdir)/docs/*.md $(srcdir)/docs/*.svg)
EXTRA_DIST += $(manual_pages)
doc_DATA = $(manual_pages)

# Installed, the README lies among the other pages. Links to what is not there become plain text.
install-data-hook: install-manual-links
.PHONY: install-manual-links
install-manual-links:
	cd '$(DESTDIR)$(docdir)' && $(SED) -E -i -e 's,\]\(docs/,](,g' -e 's,\]\(\.\./README,](README,g' \
		-e 's,\[([^][]*)\]\((\.\./|man/|LICENSE)[^)]*\),\1,g' $(notdir $(filter %.md,$(manual_pages)))

dist_man1_MANS =
if HAVE_TOOLS
dist_man1_MANS += %D%/man/weft-aggregator.1 %D%/man/weft-info.1 %D%/man/weft-perf.1
endif
if HAVE_OFI
dist_man1_MANS += %D%/man/weft-mpirun.1
endif

examplesdir = $(docdir)/examples
dist_examples_DATA = \
	%D%/examples/Makefile \
	%D%/examples/block_server.cpp \
	%D%/examples/exchange.cu \
	%D%/examples/loader.cu \
	%D%/examples/ping_pong.c \
	%D%/examples/put_get.c \
	%D%/examples/put_get.cu

transportexampledir = $(examplesdir)/transport
dist_transportexample_DATA = %D%/examples/transport/Makefile %D%/examples/transport/procmem.cpp

# Every page is distributed and installed, without being listed here.
manual_pages = $(wildcard $(srcdir)/README.md $(srcdir)/docs/*.md $(srcdir)/docs/*.svg)
EXTRA_DIST += $(manual_pages)
doc_DATA = $(manual_pages)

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

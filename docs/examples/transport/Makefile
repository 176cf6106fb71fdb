# Builds the example transport against an installed Weft. It needs the headers alone. To try it:
#
#     PKG_CONFIG_PATH=PREFIX/lib/pkgconfig make
#     WEFT_MODULE_PATH=$PWD weft-info --explain put
#     WEFT_MODULE_PATH=$PWD WEFT_TRANSPORTS=^cma weft-perf put_bw --verify
#
# `make install` puts it among Weft's own modules, where every program finds it.

CXXFLAGS = -O2 -Wall -Wextra

weft_flags := $(shell pkg-config --cflags weft)
moduledir := $(shell pkg-config --variable=moduledir weft)

libweft-procmem.so: procmem.cpp
	$(CXX) -std=c++20 -shared -fPIC -fvisibility=hidden $(CXXFLAGS) $(weft_flags) -o $@ $<

install: libweft-procmem.so
	install -D -m 644 $< $(DESTDIR)$(moduledir)/$<

clean:
	$(RM) libweft-procmem.so

.PHONY: install clean

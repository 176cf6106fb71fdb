# Builds the examples against an installed Weft. For a prefix that pkg-config does not search:
#
#     PKG_CONFIG_PATH=PREFIX/lib/pkgconfig make

CFLAGS = -O2 -Wall -Wextra
CXXFLAGS = -O2 -Wall -Wextra
NVCC = nvcc
NVCCFLAGS = -O2

weft_flags := $(shell pkg-config --cflags weft)
weft_libraries := $(shell pkg-config --libs weft)
weft_folder := $(shell pkg-config --variable=libdir weft)

programs = block_server ping_pong put_get
ifneq ($(shell command -v $(NVCC)),)
programs += exchange_cuda loader_cuda put_get_cuda
endif

all: $(programs)

%: %.c
	$(CC) -std=c99 $(CFLAGS) $(weft_flags) -o $@ $< $(weft_libraries) -Wl,-rpath,$(weft_folder)

%: %.cpp
	$(CXX) -std=c++17 $(CXXFLAGS) $(weft_flags) -o $@ $< $(weft_libraries) -Wl,-rpath,$(weft_folder)

%_cuda: %.cu
	$(NVCC) -std=c++17 $(NVCCFLAGS) $(weft_flags) -o $@ $< $(weft_libraries) \
		-Xlinker -rpath=$(weft_folder)

clean:
	$(RM) $(programs)

.PHONY: all clean

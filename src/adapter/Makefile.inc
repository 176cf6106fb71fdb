# Adapters see the installed headers and their own, and nothing else of the library.
include src/adapter/libfabric/Makefile.inc
include src/adapter/nccl/Makefile.inc

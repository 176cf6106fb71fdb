include src/transport/cuda_common/Makefile.inc

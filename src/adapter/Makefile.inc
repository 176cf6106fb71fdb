# Adapters see the installed headers and their own, and nothing else of the library.
EXTRA_DIST += %D%/common/settings.hpp %D%/common/signals.hpp

include src/adapter/libfabric/Makefile.inc
include src/adapter/nccl/Makefile.inc

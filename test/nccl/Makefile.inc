# The NCCL plug-in: its tables, called as NCCL calls them; and NCCL itself, where there is a GPU.
check_PROGRAMS += test/weft-test-nccl
TESTS += test/weft-test-nccl %D%/over-tcp.sh %D%/real.sh
EXTRA_DIST += %D%/over-tcp.sh %D%/real.sh
test_weft_test_nccl_SOURCES = %D%/tables_test.cpp
test_weft_test_nccl_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_nccl_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_nccl_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_nccl_LDADD = $(API_TEST_LIBS)

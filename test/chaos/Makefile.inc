# Random operations against a model, under faults; and a small test of each fault that this has found.
check_PROGRAMS += test/weft-test-chaos
test_weft_test_chaos_SOURCES = \
	%D%/actor.cpp %D%/actor.hpp \
	%D%/board.cpp %D%/board.hpp \
	%D%/chaos_test.cpp \
	%D%/collectives.cpp %D%/collectives.hpp \
	%D%/exhaustion_test.cpp \
	%D%/injector.cpp %D%/injector.hpp \
	%D%/life.cpp %D%/life.hpp \
	%D%/messages.cpp %D%/messages.hpp \
	%D%/module_test.cpp \
	%D%/party.hpp \
	%D%/plan.cpp %D%/plan.hpp \
	%D%/recovery_test.cpp \
	%D%/script.hpp \
	%D%/transfers.cpp %D%/transfers.hpp \
	%D%/windows.cpp %D%/windows.hpp \
	test/network/network.cpp
test_weft_test_chaos_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_chaos_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_chaos_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_chaos_LDADD = $(API_TEST_LIBS)

TESTS += %D%/short.sh
EXTRA_DIST += %D%/run %D%/short.sh

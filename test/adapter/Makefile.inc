# The layers above network adapters, on a double of them that only these tests load.
check_LTLIBRARIES += %D%/libweft-rails.la
test_adapter_libweft_rails_la_SOURCES = %D%/rails.cpp
test_adapter_libweft_rails_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_adapter_libweft_rails_la_CXXFLAGS = $(TEST_CXXFLAGS)
test_adapter_libweft_rails_la_LDFLAGS = -module -avoid-version -rpath /nowhere

check_PROGRAMS += test/weft-test-adapter
test_weft_test_adapter_SOURCES = %D%/adapter_test.cpp %D%/outage_test.cpp %D%/set_up.hpp
test_weft_test_adapter_CPPFLAGS = $(TEST_CPPFLAGS)
test_weft_test_adapter_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_adapter_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_adapter_LDADD = $(API_TEST_LIBS)

TESTS += %D%/on-double.sh
EXTRA_DIST += %D%/on-double.sh

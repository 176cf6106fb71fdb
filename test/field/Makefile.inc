# The failures that users of other transport libraries have reported, and the promises of
# docs/reliability.md, as far as no other suite checks them.
check_PROGRAMS += test/weft-test-field
test_weft_test_field_SOURCES = \
	%D%/batch_test.cpp \
	%D%/death_test.cpp \
	%D%/field.cpp %D%/field.hpp \
	%D%/gpu_test.cpp \
	%D%/guest_test.cpp \
	%D%/limit_test.cpp \
	%D%/path_test.cpp \
	test/network/network.cpp
test_weft_test_field_CPPFLAGS = $(TEST_CPPFLAGS) $(CUDA_CPPFLAGS)
test_weft_test_field_CXXFLAGS = $(TEST_CXXFLAGS)
test_weft_test_field_LDFLAGS = $(TEST_LINK_FLAGS)
test_weft_test_field_LDADD = $(API_TEST_LIBS)

if HAVE_OFI
test_weft_test_field_SOURCES += %D%/fabric_test.cpp
endif
if HAVE_CUDA
test_weft_test_field_SOURCES += %D%/runtime_test.cpp
test_weft_test_field_LDADD += $(CUDART_LIBS)
endif

field_scripts = %D%/promises.sh %D%/variants.sh
TESTS += test/weft-test-field $(field_scripts)
EXTRA_DIST += $(field_scripts)

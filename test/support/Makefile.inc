# What tests across processes share. Link it before test/libgpu.la and test/libharness.la; side.hpp
# and rank.hpp need libweft.la too.
check_LTLIBRARIES += test/libsupport.la
test_libsupport_la_SOURCES = \
	%D%/buffer.cpp %D%/buffer.hpp \
	%D%/processes.cpp %D%/processes.hpp \
	%D%/rank.cpp %D%/rank.hpp \
	%D%/scratch.hpp \
	%D%/side.cpp %D%/side.hpp
test_libsupport_la_CPPFLAGS = $(TEST_CPPFLAGS)
test_libsupport_la_CXXFLAGS = $(TEST_CXXFLAGS)

API_TEST_LIBS = test/libsupport.la test/libgpu.la test/libharness.la libweft.la

EXTRA_DIST += %D%/with-double.sh

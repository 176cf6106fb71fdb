bin_PROGRAMS += weft-mpirun
weft_mpirun_CPPFLAGS = $(TOOL_CPPFLAGS) -DPROVIDER_FOLDER='"$(providerdir)"' \
	-DBINDIR_TO_LIBDIR='"$(BINDIR_TO_LIBDIR)"' -DWEFT_RELEASE='"$(PACKAGE_VERSION)"'
weft_mpirun_SOURCES = \
	src/tool/common/errors.cpp src/tool/common/errors.hpp \
	%D%/main.cpp \
	%D%/process.cpp %D%/process.hpp \
	%D%/recipe.cpp %D%/recipe.hpp

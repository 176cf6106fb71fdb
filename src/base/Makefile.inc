libinternal_la_SOURCES += \
	%D%/clock.hpp \
	%D%/list.hpp \
	%D%/pool.hpp \
	%D%/text.cpp \
	%D%/text.hpp

include src/base/topology/Makefile.inc

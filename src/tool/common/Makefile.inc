noinst_LTLIBRARIES += libtoolcommon.la
libtoolcommon_la_CPPFLAGS = $(TOOL_CPPFLAGS)
libtoolcommon_la_SOURCES = \
	%D%/arguments.cpp \
	%D%/arguments.hpp \
	%D%/command_line.hpp \
	%D%/errors.cpp \
	%D%/errors.hpp \
	%D%/peer.cpp \
	%D%/peer.hpp \
	%D%/table.cpp \
	%D%/table.hpp \
	%D%/text.cpp \
	%D%/text.hpp \
	%D%/units.cpp \
	%D%/units.hpp

bin_PROGRAMS += weft-info
weft_info_CPPFLAGS = $(TOOL_CPPFLAGS)
weft_info_LDADD = libtoolcommon.la libweft.la
weft_info_SOURCES = \
	%D%/explain.cpp \
	%D%/group.cpp \
	%D%/group.hpp \
	%D%/json.cpp \
	%D%/json.hpp \
	%D%/main.cpp \
	%D%/reports.hpp \
	%D%/settings.cpp \
	%D%/subject.cpp \
	%D%/subject.hpp \
	%D%/topology.cpp \
	%D%/transports.cpp

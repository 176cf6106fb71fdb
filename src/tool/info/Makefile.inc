bin_PROGRAMS += weft-info
weft_info_CPPFLAGS = $(TOOL_CPPFLAGS)
weft_info_LDADD = libtoolperf.la libtoolcommon.la libweft.la
weft_info_SOURCES = \
	%D%/calibrate.cpp \
	%D%/check.cpp \
	%D%/examination.cpp \
	%D%/explain.cpp \
	%D%/finding.hpp \
	%D%/group.cpp \
	%D%/group.hpp \
	%D%/json.cpp \
	%D%/json.hpp \
	%D%/main.cpp \
	%D%/probe.cpp \
	%D%/reports.hpp \
	%D%/settings.cpp \
	%D%/standings.cpp \
	%D%/standings.hpp \
	%D%/subject.cpp \
	%D%/subject.hpp \
	%D%/topology.cpp \
	%D%/transports.cpp \
	%D%/trials.cpp \
	%D%/trials.hpp \
	%D%/winners.cpp \
	%D%/winners.hpp

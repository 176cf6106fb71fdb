bin_PROGRAMS += weft-aggregator
weft_aggregator_CPPFLAGS = $(TOOL_CPPFLAGS)
weft_aggregator_LDADD = libtoolcommon.la libweft.la
weft_aggregator_SOURCES = %D%/main.cpp

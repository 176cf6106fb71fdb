libinternal_la_SOURCES += \
	%D%/cpu.cpp \
	%D%/cpu.hpp \
	%D%/topology.cpp \
	%D%/topology.hpp

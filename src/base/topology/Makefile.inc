libinternal_la_SOURCES += \
	%D%/bus_id.cpp \
	%D%/bus_id.hpp \
	%D%/cpu.cpp \
	%D%/cpu.hpp \
	%D%/gpu_facts.cpp \
	%D%/gpu_facts.hpp \
	%D%/hwloc_tree.cpp \
	%D%/hwloc_tree.hpp \
	%D%/identity.cpp \
	%D%/identity.hpp \
	%D%/layout.cpp \
	%D%/layout.hpp \
	%D%/layout_builder.cpp \
	%D%/layout_builder.hpp \
	%D%/topology.cpp \
	%D%/topology.hpp

libinternal_la_SOURCES += \
	%D%/aggregation.cpp %D%/aggregation.hpp \
	%D%/agreement.cpp %D%/agreement.hpp \
	%D%/circle.cpp %D%/circle.hpp \
	%D%/collectives.cpp %D%/collectives.hpp \
	%D%/courier.cpp %D%/courier.hpp \
	%D%/founding.cpp %D%/founding.hpp \
	%D%/group.cpp %D%/group.hpp \
	%D%/order.cpp %D%/order.hpp \
	%D%/pipeline.cpp %D%/pipeline.hpp \
	%D%/reminders.cpp %D%/reminders.hpp \
	%D%/schedule.cpp %D%/schedule.hpp \
	%D%/selection.cpp %D%/selection.hpp \
	%D%/shape.hpp \
	%D%/wire.hpp \
	%D%/workshop.cpp %D%/workshop.hpp

# Apart for its flags, without which the compiler would not vectorise its loops.
noinst_LTLIBRARIES += libreduce.la
libreduce_la_SOURCES = %D%/reduce.cpp %D%/reduce.hpp
libreduce_la_CXXFLAGS = $(AM_CXXFLAGS) -fopenmp-simd -fno-trapping-math
libinternal_la_LIBADD += libreduce.la

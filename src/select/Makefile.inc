libinternal_la_SOURCES += \
	%D%/calibration.cpp %D%/calibration.hpp \
	%D%/calibration_text.cpp %D%/calibration_text.hpp \
	%D%/curve.cpp %D%/curve.hpp \
	%D%/explanation.cpp %D%/explanation.hpp \
	%D%/filter.cpp %D%/filter.hpp \
	%D%/ranking.cpp %D%/ranking.hpp \
	%D%/striping.cpp %D%/striping.hpp

libinternal_la_SOURCES += \
	%D%/breakdown.hpp \
	%D%/calibration_file.cpp %D%/calibration_file.hpp \
	%D%/context.cpp %D%/context.hpp \
	%D%/endpoint.hpp \
	%D%/sharing.cpp %D%/sharing.hpp \
	%D%/sleeper.cpp %D%/sleeper.hpp \
	%D%/spare_memory.hpp \
	%D%/stats_file.cpp %D%/stats_file.hpp \
	%D%/worker.cpp %D%/worker.hpp \
	%D%/worker_lock.hpp

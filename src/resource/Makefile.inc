libinternal_la_SOURCES += \
	%D%/completion_queue.cpp %D%/completion_queue.hpp \
	%D%/counters.cpp %D%/counters.hpp \
	%D%/memory.cpp %D%/memory.hpp \
	%D%/peer.cpp %D%/peer.hpp \
	%D%/pin.cpp %D%/pin.hpp \
	%D%/region.cpp %D%/region.hpp \
	%D%/registrations.cpp %D%/registrations.hpp \
	%D%/remote_region.hpp \
	%D%/request.hpp \
	%D%/staging_pool.cpp %D%/staging_pool.hpp

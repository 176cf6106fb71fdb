BUILT_IN_TRANSPORTS += BUILT_IN(shm)
libinternal_la_SOURCES += \
	%D%/bell.cpp %D%/bell.hpp \
	%D%/domain.cpp \
	%D%/iface.cpp %D%/iface.hpp \
	%D%/ring.hpp

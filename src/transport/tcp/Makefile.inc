BUILT_IN_TRANSPORTS += BUILT_IN(tcp)
libinternal_la_SOURCES += \
	%D%/domain.cpp \
	%D%/frame.hpp \
	%D%/iface.cpp %D%/iface.hpp \
	%D%/reader.cpp %D%/reader.hpp \
	%D%/writer.cpp %D%/writer.hpp

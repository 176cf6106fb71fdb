libinternal_la_SOURCES += \
	%D%/channel.cpp %D%/channel.hpp \
	%D%/fifo.hpp \
	%D%/proxy.cpp %D%/proxy.hpp \
	%D%/pump.cpp %D%/pump.hpp \
	%D%/selection.cpp %D%/selection.hpp \
	%D%/store.cpp %D%/store.hpp

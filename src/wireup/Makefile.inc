libinternal_la_SOURCES += \
	%D%/address.cpp %D%/address.hpp \
	%D%/channel.cpp %D%/channel.hpp \
	%D%/digest.cpp %D%/digest.hpp \
	%D%/event_loop.cpp %D%/event_loop.hpp \
	%D%/grants.cpp %D%/grants.hpp \
	%D%/handshake.cpp %D%/handshake.hpp \
	%D%/imports.cpp %D%/imports.hpp \
	%D%/mailbox.hpp \
	%D%/pairings.cpp %D%/pairings.hpp \
	%D%/service.cpp %D%/service.hpp \
	%D%/switchboard.cpp %D%/switchboard.hpp \
	%D%/unix_port.cpp %D%/unix_port.hpp \
	%D%/wire.hpp

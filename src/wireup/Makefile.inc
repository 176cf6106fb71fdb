libinternal_la_SOURCES += \
	%D%/address.cpp %D%/address.hpp \
	%D%/call.cpp %D%/call.hpp \
	%D%/channel.cpp %D%/channel.hpp \
	%D%/commands.cpp %D%/commands.hpp \
	%D%/digest.cpp %D%/digest.hpp \
	%D%/event_loop.cpp %D%/event_loop.hpp \
	%D%/grants.cpp %D%/grants.hpp \
	%D%/handshake.cpp %D%/handshake.hpp \
	%D%/imports.cpp %D%/imports.hpp \
	%D%/ip.cpp %D%/ip.hpp \
	%D%/mailbox.cpp %D%/mailbox.hpp \
	%D%/pairing_streams.cpp \
	%D%/pairings.cpp %D%/pairings.hpp \
	%D%/reception.cpp %D%/reception.hpp \
	%D%/service.cpp %D%/service.hpp \
	%D%/streams.cpp %D%/streams.hpp \
	%D%/survive.hpp \
	%D%/switchboard.cpp %D%/switchboard.hpp \
	%D%/switchboard_upkeep.cpp \
	%D%/tcp_port.cpp %D%/tcp_port.hpp \
	%D%/unix_port.cpp %D%/unix_port.hpp \
	%D%/visits.cpp %D%/visits.hpp \
	%D%/wire.hpp

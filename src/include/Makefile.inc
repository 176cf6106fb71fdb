weftincludedir = $(includedir)/weft
weftinclude_HEADERS = \
	%D%/weft/atomic.h \
	%D%/weft/inspect.h \
	%D%/weft/listener.h \
	%D%/weft/message.h \
	%D%/weft/topology.h \
	%D%/weft/transport.hpp \
	%D%/weft/types.h \
	%D%/weft/weft.h \
	%D%/weft/weft.hpp

transportincludedir = $(includedir)/weft/transport
transportinclude_HEADERS = \
	%D%/weft/transport/cost.hpp \
	%D%/weft/transport/gate.hpp \
	%D%/weft/transport/iface.hpp \
	%D%/weft/transport/machine.hpp \
	%D%/weft/transport/memory.hpp \
	%D%/weft/transport/module.hpp \
	%D%/weft/transport/parcel.hpp \
	%D%/weft/transport/status.hpp

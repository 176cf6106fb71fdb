weftincludedir = $(includedir)/weft
weftinclude_HEADERS = \
	%D%/weft/atomic.h \
	%D%/weft/calibration.h \
	%D%/weft/channel.h \
	%D%/weft/channel.hpp \
	%D%/weft/collective.h \
	%D%/weft/collective.hpp \
	%D%/weft/device.cuh \
	%D%/weft/inspect.h \
	%D%/weft/listener.h \
	%D%/weft/message.h \
	%D%/weft/topology.h \
	%D%/weft/transport.hpp \
	%D%/weft/types.h \
	%D%/weft/weft.h \
	%D%/weft/weft.hpp

cppincludedir = $(includedir)/weft/cpp
cppinclude_HEADERS = \
	%D%/weft/cpp/context.hpp \
	%D%/weft/cpp/ep.hpp \
	%D%/weft/cpp/explanation.hpp \
	%D%/weft/cpp/memory.hpp \
	%D%/weft/cpp/operation.hpp \
	%D%/weft/cpp/owner.hpp \
	%D%/weft/cpp/worker.hpp

deviceincludedir = $(includedir)/weft/device
deviceinclude_HEADERS = \
	%D%/weft/device/copy.cuh \
	%D%/weft/device/fifo.cuh \
	%D%/weft/device/machine.cuh \
	%D%/weft/device/wire.hpp

# What a source that nvcc compiles depends on.
device_headers = %D%/weft/channel.h %D%/weft/device.cuh %D%/weft/types.h $(deviceinclude_HEADERS)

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

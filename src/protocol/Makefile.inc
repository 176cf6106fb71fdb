libinternal_la_SOURCES += \
	%D%/connection.cpp %D%/connection.hpp \
	%D%/connections.cpp %D%/connections.hpp \
	%D%/engine.cpp %D%/engine.hpp \
	%D%/loan.cpp %D%/loan.hpp \
	%D%/message_type.hpp \
	%D%/operation_order.cpp %D%/operation_order.hpp \
	%D%/routes.cpp %D%/routes.hpp \
	%D%/staging.cpp %D%/staging.hpp \
	%D%/survey.cpp %D%/survey.hpp \
	%D%/tuning.cpp %D%/tuning.hpp \
	%D%/atomic/initiator.cpp %D%/atomic/initiator.hpp \
	%D%/atomic/native.cpp %D%/atomic/native.hpp \
	%D%/atomic/selection.cpp %D%/atomic/selection.hpp \
	%D%/atomic/target.cpp %D%/atomic/target.hpp \
	%D%/atomic/wire.hpp \
	%D%/atomic/word.cpp %D%/atomic/word.hpp \
	%D%/rma/bulk_send.hpp \
	%D%/rma/convoy.cpp %D%/rma/convoy.hpp \
	%D%/rma/detour.cpp %D%/rma/detour.hpp \
	%D%/rma/direct.cpp %D%/rma/direct.hpp \
	%D%/rma/emulated_initiator.cpp %D%/rma/emulated_initiator.hpp \
	%D%/rma/emulated_target.cpp %D%/rma/emulated_target.hpp \
	%D%/rma/emulated_wire.hpp \
	%D%/rma/epilogue.cpp %D%/rma/epilogue.hpp \
	%D%/rma/notification.cpp %D%/rma/notification.hpp \
	%D%/rma/lone_transfer.cpp %D%/rma/lone_transfer.hpp \
	%D%/rma/operation.cpp %D%/rma/operation.hpp \
	%D%/rma/own_regions.cpp %D%/rma/own_regions.hpp \
	%D%/rma/put_stream.cpp %D%/rma/put_stream.hpp \
	%D%/rma/remote_keys.cpp %D%/rma/remote_keys.hpp \
	%D%/rma/rma.cpp %D%/rma/rma.hpp \
	%D%/rma/selection.cpp %D%/rma/selection.hpp \
	%D%/rma/striped.cpp %D%/rma/striped.hpp \
	%D%/rma/staged.cpp %D%/rma/staged.hpp

include src/protocol/message/Makefile.inc

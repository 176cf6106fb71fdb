libinternal_la_SOURCES += \
	%D%/active.cpp %D%/active.hpp \
	%D%/bounce.cpp %D%/bounce.hpp \
	%D%/buffer.cpp %D%/buffer.hpp \
	%D%/delivery.cpp %D%/delivery.hpp \
	%D%/feeder.cpp %D%/feeder.hpp \
	%D%/landing.cpp %D%/landing.hpp \
	%D%/receive.cpp %D%/receive.hpp \
	%D%/receiver.cpp %D%/receiver.hpp \
	%D%/selection.cpp %D%/selection.hpp \
	%D%/send.cpp %D%/send.hpp \
	%D%/sender.cpp %D%/sender.hpp \
	%D%/store.cpp %D%/store.hpp \
	%D%/supply.cpp %D%/supply.hpp \
	%D%/toolkit.cpp %D%/toolkit.hpp \
	%D%/receiver_wire.cpp \
	%D%/matching.hpp %D%/messages.hpp %D%/notes.hpp %D%/tag_index.hpp %D%/wire.hpp

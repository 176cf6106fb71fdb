libinternal_la_SOURCES += \
	%D%/arithmetic.hpp \
	%D%/block_pool.hpp \
	%D%/blocked_signals.hpp \
	%D%/clock.hpp \
	%D%/copy.hpp \
	%D%/file.cpp %D%/file.hpp \
	%D%/handle.hpp \
	%D%/list.hpp \
	%D%/log.cpp %D%/log.hpp \
	%D%/peer_status.hpp \
	%D%/pool.hpp \
	%D%/process.cpp %D%/process.hpp \
	%D%/setting_value.cpp %D%/setting_value.hpp \
	%D%/settings.cpp %D%/settings.hpp \
	%D%/settings_file.cpp %D%/settings_file.hpp \
	%D%/settings_table.cpp \
	%D%/slot_table.hpp \
	%D%/system.cpp %D%/system.hpp \
	%D%/text.cpp %D%/text.hpp \
	%D%/unix_name.hpp

include src/base/topology/Makefile.inc

# Tagged and active messages, as part of weft-test-api.
test_weft_test_api_SOURCES += \
	%D%/active_test.cpp \
	%D%/death_test.cpp \
	%D%/flood_test.cpp \
	%D%/link.cpp \
	%D%/link.hpp \
	%D%/matching_test.cpp \
	%D%/options_test.cpp \
	%D%/protocol_test.cpp \
	%D%/transfer_test.cpp

// The types of the messages that protocols send over a transport. Their numbers are part of the
// wire protocol; each protocol's own header has the formats.
#pragma once

#include <cstdint>

namespace weft {

enum class MessageType : std::uint8_t {
    emulated_put = 1,
    emulated_get,
    emulated_data,
    emulated_answer,
    emulated_read,
    atomic_request,
    atomic_reply,
    notification,
    notification_credit,

    message_short = 32,
    message_envelope,
    message_fragment,
    message_request,
    message_supplied,
    message_outcome,
    message_credit,
};

} // namespace weft

// The status of a failure that a peer reports.
#pragma once

#include <weft/types.h>

#include <cstdint>

namespace weft {

/// Only a status that this release defines reaches the user.
constexpr weft_status failure_from_peer(std::int32_t code) {
    return code < WEFT_AGAIN && code >= WEFT_ERR_MISMATCH ? static_cast<weft_status>(code)
                                                          : WEFT_ERR_PROTOCOL;
}

} // namespace weft

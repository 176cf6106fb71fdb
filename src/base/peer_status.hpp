// The status and the text of a failure that a peer reports.
#pragma once

#include <weft/types.h>

#include <algorithm>
#include <cstdint>
#include <string>

namespace weft {

/// Only a status that this release defines reaches the user.
constexpr weft_status failure_from_peer(std::int32_t code) {
    return code < WEFT_AGAIN && code >= WEFT_ERR_MISMATCH ? static_cast<weft_status>(code)
                                                          : WEFT_ERR_PROTOCOL;
}

/// It reaches the user and the log as one line, which is never empty.
inline std::string text_from_peer(std::string text) {
    std::replace_if(
        text.begin(), text.end(), [](unsigned char byte) { return byte < ' ' || byte == 0x7f; },
        ' ');
    return text.find_first_not_of(' ') == std::string::npos ? "no reason was given" : text;
}

} // namespace weft

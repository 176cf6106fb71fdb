// How the service thread outlives an exception, which nearly always means that memory has run out.
//
// Work for a peer or a visit is not resumed: that link or visit fails. What has to happen all the
// same, such as telling a worker of that failure, is written so that it can be repeated, and is
// until it succeeds. Closing a worker or the context needs no memory.
#pragma once

#include "base/log.hpp"

#include <exception>

namespace weft {

/// How long to wait before trying again, after a shortage of any kind.
inline constexpr Duration shortage_delay = std::chrono::milliseconds(20);

inline Status out_of_memory() {
    return Status::error(WEFT_ERR_NO_MEMORY, "wire-up has run out of memory");
}

/// Returns whether the step got to its end.
template <typename Step>
bool survive(const Log& log, const Step& step) noexcept {
    try {
        step();
        return true;
    } catch (const std::exception& error) {
        try {
            log.write(WEFT_LOG_ERROR, "the service thread failed at one task: ", error.what());
        } catch (const std::exception&) {
            // There is no memory for the line either.
        }
        return false;
    }
}

} // namespace weft

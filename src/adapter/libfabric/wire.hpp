// What providers ask of each other, beyond Weft's own operations. Each request is an active
// message, so one sender's are served in order, and each gets one answer.
#pragma once

#include "info.hpp"

#include <array>

namespace weft::fi::wire {

/// The numbers of the handlers.
enum class Kind : std::uint32_t {
    /// The header is an Answer, and the payload what was asked for.
    answer,
    /// The header is a Request. Its answer shows that the messages before it have arrived.
    receipt,
    /// The header is a Request, and the payload keys that a program chose. Weft's come back.
    keys,
    /// The header is an Atomic. The payload is the operands and then the values to compare. The
    /// earlier values come back if it fetches.
    atomic
};

struct Request {
    std::uint64_t token;
};

struct Answer {
    std::uint64_t token;
    std::int32_t status; ///< A weft_status.
    std::uint32_t reserved;
};
static_assert(sizeof(Answer) == 16);

struct Span {
    std::uint64_t address;
    std::uint64_t count;
    std::uint64_t key;
};

/// It ends after the spans that are used.
struct Atomic {
    std::uint64_t token;
    std::uint64_t data;
    std::uint8_t datatype;
    std::uint8_t op;
    std::uint8_t fetches;
    std::uint8_t has_data;
    std::uint32_t span_count;
    std::array<Span, iov_limit> spans;
};
static_assert(sizeof(Atomic) == 216 && sizeof(Atomic) <= WEFT_AM_HEADER_MAX);

} // namespace weft::fi::wire

// Put and get over messages, for memory that no transport reaches directly.
//
//   initiator                          target
//   put: a piece, with its bytes ──►
//                                ◄──   answer, when they are in place
//   get: a segment               ──►
//                                ◄──   data, data, ..., answer
//   read: a put, with a loan     ──►   reads the initiator's buffer itself
//                                ◄──   answer; after `declined` the bytes follow as plain puts
//
// Every request is answered exactly once; one answer may stand for several of one transfer.
// Between host memory on both sides, a long piece or its data is one bulk message where the lane
// has those.
#pragma once

#include <weft/types.h>

#include <cstdint>

namespace weft::emulated {

/// Requests that may be unanswered at once, which bounds what a target keeps for a peer.
inline constexpr std::uint32_t window = 4096;

/// Answers a read that the target could not do, though the put itself may be right.
inline constexpr weft_status declined = WEFT_ERR_NO_PATH;

/// The payload is the bytes or, for a read, their loan.
struct Put {
    std::uint64_t transfer;
    std::uint64_t key;
    std::uint64_t offset;
};
static_assert(sizeof(Put) == 24);

struct Get {
    std::uint64_t transfer;
    std::uint64_t key;
    std::uint64_t offset;
    std::uint64_t length;
    std::uint64_t segment;
    /// The data may come as a bulk message.
    std::uint64_t takes_bulk;
};
static_assert(sizeof(Get) == 48);

/// The payload is the bytes.
struct Data {
    std::uint64_t transfer;
    std::uint64_t segment;
    std::uint64_t position;
};
static_assert(sizeof(Data) == 24);

/// After a failure, the payload is its text.
struct Answer {
    std::uint64_t transfer;
    std::uint32_t requests;
    std::int32_t status;
};
static_assert(sizeof(Answer) == 16);

} // namespace weft::emulated

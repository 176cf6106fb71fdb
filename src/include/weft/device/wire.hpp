// The memory that a channel's kernels share with each other and with the host, under
// WEFT_DEVICE_VERSION. Include <weft/device.cuh>.
#pragma once

#include <weft/weft.h>

#include <cstdint>

#ifdef __CUDACC__
#define WEFT_ANYWHERE __host__ __device__
#else
#define WEFT_ANYWHERE
#endif

namespace weft {
namespace device {
namespace wire {

/// Beside WEFT_REGION_READ and WEFT_REGION_WRITE, which are the rights to the peer's region.
enum : std::uint32_t { may_signal = 1U << 8, signals_to_host = 1U << 9 };

/// In the memory nearest to the callers. After it come the counts that `wait_next` has taken, one
/// for each of this side's signal words.
struct Near {
    /// The low half counts the calls that are touching the peer's memory, and the high half is the
    /// channel's failure. They share a word so that one atomic both enters and asks. The host
    /// closes the gate by writing the high half, and then reads until the low one is zero.
    alignas(128) std::uint64_t gate;
    /// How many of the FIFO's slots have ever been claimed.
    alignas(128) std::uint64_t tickets;
    /// What a caller has last read of `Shared`.
    alignas(128) std::uint64_t done;
    std::uint64_t alerts;
    /// A waiter is reading `Shared` for all. On an H100, 264 threads that each poll one word of
    /// host memory slow every copy to 1 ms.
    alignas(128) std::uint64_t reading;
};
static_assert(sizeof(Near) == 512);

/// In pinned memory, so that the host needs no driver to read and write it.
struct Shared {
    /// The operations of all lower tickets have succeeded, and their slots are free.
    alignas(128) std::uint64_t done;
    /// `stop_alert`, and in the high half the failure that the host has found.
    std::uint64_t alerts;
    /// The callers write these two. The failure is one of theirs, in the high half.
    alignas(128) std::uint64_t counter;
    std::uint64_t failure;
};
static_assert(sizeof(Shared) == 256);

constexpr std::uint64_t stop_alert = 1;

WEFT_ANYWHERE inline std::uint64_t as_high_half(weft_status failure) {
    return static_cast<std::uint64_t>(failure) << 32;
}

WEFT_ANYWHERE inline weft_status failure_in(std::uint64_t word) {
    return static_cast<weft_status>(static_cast<std::int32_t>(word >> 32));
}

enum class Kind : std::uint8_t { put = 1, get, put_inline, packet, signal_add, signal_set };

/// A put of up to this many bytes carries them in its trigger, which saves a copy from the GPU.
constexpr std::uint64_t most_inline = 16;

struct Trigger {
    Kind kind;
    /// Of the data in `first` and `second`, for the two kinds that carry it.
    std::uint8_t inline_length;
    /// The location in the peer's region, or the number of its signal word.
    std::uint64_t remote;
    /// A local offset and a length; or the data; or a signal's value.
    std::uint64_t first;
    std::uint64_t second;
};

/// A trigger in the FIFO. The top bit of each word changes with each lap, so the words may arrive
/// in any order, and the writer needs no fence between them. Their own top bits are in the first.
struct alignas(32) Slot {
    std::uint64_t words[4];
};

constexpr std::uint64_t top_bit = std::uint64_t{1} << 63;

/// `slots` is a power of two. The FIFO starts as zeroes, so the first lap has ones.
WEFT_ANYWHERE inline std::uint64_t lap_bit(std::uint64_t ticket, std::uint64_t slots) {
    return (ticket & slots) == 0 ? top_bit : 0;
}

WEFT_ANYWHERE inline Slot pack(const Trigger& trigger, std::uint64_t lap) {
    const std::uint64_t head =
        static_cast<std::uint64_t>(trigger.kind) | std::uint64_t{trigger.inline_length} << 8 |
        trigger.remote >> 63 << 16 | trigger.first >> 63 << 17 | trigger.second >> 63 << 18;
    return {{head | lap, (trigger.remote & ~top_bit) | lap, (trigger.first & ~top_bit) | lap,
             (trigger.second & ~top_bit) | lap}};
}

/// False unless all of the slot is of this lap.
inline bool unpack(const Slot& slot, std::uint64_t lap, Trigger& trigger) {
    const std::uint64_t head = slot.words[0] ^ lap;
    const std::uint64_t remote = slot.words[1] ^ lap;
    const std::uint64_t first = slot.words[2] ^ lap;
    const std::uint64_t second = slot.words[3] ^ lap;
    trigger = {static_cast<Kind>(head & 0xff), static_cast<std::uint8_t>(head >> 8),
               remote | head >> 16 << 63, first | head >> 17 << 63, second | head >> 18 << 63};
    return ((head | remote | first | second) & top_bit) == 0;
}

WEFT_ANYWHERE inline bool within(std::uint64_t offset, std::uint64_t length, std::uint64_t limit) {
    return offset <= limit && length <= limit - offset;
}

// The checks that kernels and the host's stream calls both make.

WEFT_ANYWHERE inline weft_status check_remote(const weft_device_channel& handle,
                                              std::uint32_t right, std::uint64_t offset,
                                              std::uint64_t length) {
    if (handle.version != WEFT_DEVICE_VERSION) {
        return WEFT_ERR_INVALID_HANDLE;
    }
    if ((handle.rights & right) == 0) {
        return WEFT_ERR_ACCESS_DENIED;
    }
    return within(offset - handle.remote_base, length, handle.remote_length)
               ? WEFT_OK
               : WEFT_ERR_OUT_OF_RANGE;
}

WEFT_ANYWHERE inline weft_status check_transfer(const weft_device_channel& handle,
                                                std::uint32_t right, std::uint64_t local_offset,
                                                std::uint64_t remote_offset, std::uint64_t length) {
    const weft_status remote = check_remote(handle, right, remote_offset, length);
    return remote != WEFT_OK || within(local_offset, length, handle.local_length)
               ? remote
               : WEFT_ERR_OUT_OF_RANGE;
}

WEFT_ANYWHERE inline weft_status check_signal(const weft_device_channel& handle,
                                              std::uint32_t word) {
    if (handle.version != WEFT_DEVICE_VERSION) {
        return WEFT_ERR_INVALID_HANDLE;
    }
    if ((handle.rights & may_signal) == 0) {
        return WEFT_ERR_ACCESS_DENIED;
    }
    return word < handle.remote_signal_count ? WEFT_OK : WEFT_ERR_OUT_OF_RANGE;
}

WEFT_ANYWHERE inline weft_status check_wait(const weft_device_channel& handle, std::uint32_t word) {
    if (handle.version != WEFT_DEVICE_VERSION) {
        return WEFT_ERR_INVALID_HANDLE;
    }
    return word < handle.signal_count ? WEFT_OK : WEFT_ERR_OUT_OF_RANGE;
}

} // namespace wire
} // namespace device

/// The argument of the kernel that does one operation in stream order. It has been checked.
struct StreamOperation {
    enum class Kind : std::uint32_t { put, get, signal_add, signal_set, wait, wait_next };

    weft_device_channel channel;
    Kind kind;
    std::uint32_t word;
    std::uint64_t local_offset;
    std::uint64_t remote_offset;
    /// A transfer's length, or a signal's or a wait's value.
    std::uint64_t amount;
    std::uint64_t timeout_ns;
    /// A direct transfer has host memory at one end, so a few blocks keep it at full speed.
    bool crosses_bus;
};

} // namespace weft

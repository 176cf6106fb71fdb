// Put, get and signals from inside a kernel. docs/gpu.md explains the memory model.
//
//     __global__ void exchange(weft::device::Channel channel, uint64_t bytes) {
//         const weft::device::Block block;
//         channel.put_signal(0, bytes, bytes, 0, 1, block);
//         channel.wait(0, 1, 5 * weft::device::second, block);
//     }
//
// Every call returns WEFT_OK or an error, the same to all threads of its group. A wrong call, and a
// wait's timeout or stop, leave the channel as it was. `status` tells whether it has ended.
//
// It needs C++17 and compute capability 7.0. Under a plain C++ compiler the same calls serve
// threads of the host, on a channel made with WEFT_CHANNEL_HOST.
#pragma once

#include <weft/device/copy.cuh>
#include <weft/device/fifo.cuh>

namespace weft {
namespace device {

/// Timeouts are in nanoseconds.
constexpr std::uint64_t millisecond = 1000000;
constexpr std::uint64_t second = 1000 * millisecond;

/// A place for small messages in the receiver's region, which starts as zeroes. Each four bytes
/// travel with a flag, so a message needs no signal and no fence.
struct Inbox {
    /// Its first byte's address is a multiple of 16.
    std::uint64_t offset;
    /// The longest message, in bytes.
    std::uint32_t capacity;

    /// The bytes of the region that it takes.
    WEFT_ANYWHERE constexpr std::uint64_t size() const {
        return (std::uint64_t{capacity} + 7) / 8 * 16;
    }

    /// Never zero, and so the same again after 2^32 - 1 rounds.
    static WEFT_ANYWHERE constexpr std::uint64_t flag(std::uint64_t round) {
        return (round % 0xffffffff + 1) << 32;
    }

    /// Every so many rounds a message is padded to the full capacity. So however short the others
    /// are, no flag lasts until its value comes again.
    static constexpr std::uint64_t rounds_between_sweeps = std::uint64_t{1} << 30;

    /// The 16-byte lines that a round writes. An empty message has one.
    WEFT_ANYWHERE constexpr std::uint64_t lines(std::uint64_t round, std::uint32_t length) const {
        const bool sweeps = (round + 1) % rounds_between_sweeps == 0;
        return sweeps ? size() / 16 : length == 0 ? 1 : (std::uint64_t{length} + 7) / 8;
    }
};

inline namespace WEFT_PROCESSOR {

class Channel {
public:
    Channel() = default;
    WEFT_ANYWHERE Channel(const weft_device_channel& handle) : handle_(handle) {}

    /// Whether the calling threads copy for themselves. If not, the proxy does.
    WEFT_ANYWHERE bool is_direct() const { return handle_.remote != nullptr; }

    /// The source may be changed, and the data is at the target, after a flush.
    template <typename Group = Thread>
    WEFT_CALLER weft_status put(std::uint64_t local_offset, std::uint64_t remote_offset,
                                std::uint64_t length, Group group = {}) const {
        return transfer(wire::Kind::put, local_offset, remote_offset, length, group, nullptr);
    }

    /// The data may be read after a flush.
    template <typename Group = Thread>
    WEFT_CALLER weft_status get(std::uint64_t local_offset, std::uint64_t remote_offset,
                                std::uint64_t length, Group group = {}) const {
        return transfer(wire::Kind::get, local_offset, remote_offset, length, group, nullptr);
    }

    /// A put, and then `signal`. If either is wrong, neither happens.
    template <typename Group = Thread>
    WEFT_CALLER weft_status put_signal(std::uint64_t local_offset, std::uint64_t remote_offset,
                                       std::uint64_t length, std::uint32_t word,
                                       std::uint64_t amount = 1, Group group = {}) const {
        const wire::Trigger signal{wire::Kind::signal_add, 0, word, amount, 0};
        const weft_status status = wire::check_signal(handle_, word);
        return status != WEFT_OK
                   ? status
                   : transfer(wire::Kind::put, local_offset, remote_offset, length, group, &signal);
    }

    /// Adds to the peer's word number `word`, once the group's earlier puts and gets have ended.
    template <typename Group = Thread>
    WEFT_CALLER weft_status signal(std::uint32_t word, std::uint64_t amount = 1,
                                   Group group = {}) const {
        return signal_alone({wire::Kind::signal_add, 0, word, amount, 0}, group);
    }

    /// The same, but it stores the value.
    template <typename Group = Thread>
    WEFT_CALLER weft_status signal_set(std::uint32_t word, std::uint64_t value,
                                       Group group = {}) const {
        return signal_alone({wire::Kind::signal_set, 0, word, value, 0}, group);
    }

    /// Until this side's word number `word` has reached `value`. The group then sees all that came
    /// before those signals. With no time at all, it only looks.
    template <typename Group = Thread>
    WEFT_CALLER weft_status wait(std::uint32_t word, std::uint64_t value, std::uint64_t timeout_ns,
                                 Group group = {}) const {
        const weft_status status = wire::check_wait(handle_, word);
        return status != WEFT_OK ? status
                                 : group.lead([&] { return await(word, value, timeout_ns); });
    }

    /// Waits for `amount` more than all such waits on the word have so far. One at a time on a
    /// word.
    template <typename Group = Thread>
    WEFT_CALLER weft_status wait_next(std::uint32_t word, std::uint64_t amount,
                                      std::uint64_t timeout_ns, Group group = {}) const {
        const weft_status status = wire::check_wait(handle_, word);
        return status != WEFT_OK ? status : group.lead([&] {
            std::uint64_t* taken =
                reinterpret_cast<std::uint64_t*>(static_cast<wire::Near*>(handle_.near) + 1) + word;
            const std::uint64_t value = machine::load(taken) + amount;
            const weft_status waited = await(word, value, timeout_ns);
            if (waited == WEFT_OK) {
                machine::store(taken, value);
            }
            return waited;
        });
    }

    /// Until all that the group has started has succeeded.
    template <typename Group = Thread>
    WEFT_CALLER weft_status flush(std::uint64_t timeout_ns, Group group = {}) const {
        return !is_valid() ? WEFT_ERR_INVALID_HANDLE : group.lead([&] {
            return handle_.fifo != nullptr ? state().drain(timeout_ns) : WEFT_OK;
        });
    }

    /// Sends `data`, which may be any memory of the caller's and is free on return. The rounds of
    /// an inbox count from 0 without gaps, and each is sent once the last has been received.
    template <typename Group = Thread>
    WEFT_CALLER weft_status send(Inbox inbox, std::uint64_t round, const void* data,
                                 std::uint32_t length, Group group = {}) const {
        weft_status status =
            wire::check_remote(handle_, WEFT_REGION_WRITE, inbox.offset, inbox.size());
        if (status == WEFT_OK) {
            status = check_inbox(inbox, length, handle_.remote, inbox.offset - handle_.remote_base);
        }
        if (status != WEFT_OK) {
            return status;
        }
        status =
            group.lead([&] { return is_direct() ? state().enter() : state().known_failure(); });
        return status != WEFT_OK ? status
                                 : send_lines(inbox, round, static_cast<const unsigned char*>(data),
                                              length, group);
    }

    /// Waits for that round's message, whose length the receiver knows.
    template <typename Group = Thread>
    WEFT_CALLER weft_status recv(Inbox inbox, std::uint64_t round, void* data, std::uint32_t length,
                                 std::uint64_t timeout_ns, Group group = {}) const {
        weft_status status = !is_valid() ? WEFT_ERR_INVALID_HANDLE
                             : !wire::within(inbox.offset, inbox.size(), handle_.local_length)
                                 ? WEFT_ERR_OUT_OF_RANGE
                             : handle_.local == nullptr
                                 ? WEFT_ERR_UNSUPPORTED
                                 : check_inbox(inbox, length, handle_.local, inbox.offset);
        if (status != WEFT_OK) {
            return status;
        }
        const auto* lines = reinterpret_cast<const std::uint64_t*>(local(inbox.offset));
        const std::uint64_t flag = Inbox::flag(round);
        std::uint64_t start = 0;
        for (std::uint64_t line = group.rank();
             line < inbox.lines(round, length) && status == WEFT_OK; line += group.size()) {
            std::uint64_t low = 0;
            std::uint64_t high = 0;
            status = spin(timeout_ns, start, [&] {
                machine::load_pair(lines + 2 * line, low, high);
                return ((low ^ flag) | (high ^ flag)) >> 32 == 0;
            });
            if (status == WEFT_OK && 8 * line < length) {
                detail::write_word(static_cast<unsigned char*>(data) + 8 * line, length - 8 * line,
                                   (low ^ flag) | high << 32);
            }
        }
        return !group.any(status != WEFT_OK) ? WEFT_OK : group.lead([&] {
            const weft_status cause = status != WEFT_OK ? status : state().interruption();
            return cause != WEFT_OK ? cause : WEFT_ERR_TIMED_OUT;
        });
    }

    /// WEFT_OK, or the failure that has ended the channel.
    template <typename Group = Thread>
    WEFT_CALLER weft_status status(Group group = {}) const {
        return !is_valid() ? WEFT_ERR_INVALID_HANDLE
                           : group.lead([&] { return state().failure(); });
    }

    /// Ends the channel on this side, for all its kernels and streams. `why` is an error.
    WEFT_CALLER void fail(weft_status why) const {
        if (is_valid() && why < WEFT_AGAIN) {
            state().fail(why);
        }
    }

    /// Adds to what weft_channel_counter reads.
    WEFT_CALLER void count(std::uint64_t amount = 1) const {
        if (is_valid()) {
            machine::add_on_host(&static_cast<wire::Shared*>(handle_.shared)->counter, amount);
            machine::fence();
        }
    }

    /// Whether weft_channel_stop has been called.
    template <typename Group = Thread>
    WEFT_CALLER bool stop_requested(Group group = {}) const {
        return !is_valid() || group.lead([&] { return state().stop_requested(); });
    }

private:
    WEFT_CALLER bool is_valid() const { return handle_.version == WEFT_DEVICE_VERSION; }
    WEFT_CALLER detail::State state() const { return detail::State(handle_); }
    WEFT_CALLER unsigned char* local(std::uint64_t offset) const {
        return static_cast<unsigned char*>(handle_.local) + offset;
    }
    WEFT_CALLER unsigned char* remote(std::uint64_t offset) const {
        return static_cast<unsigned char*>(handle_.remote) + (offset - handle_.remote_base);
    }

    template <typename Group>
    WEFT_CALLER weft_status transfer(wire::Kind kind, std::uint64_t local_offset,
                                     std::uint64_t remote_offset, std::uint64_t length, Group group,
                                     const wire::Trigger* signal) const {
        const bool puts = kind == wire::Kind::put;
        weft_status status =
            wire::check_transfer(handle_, puts ? WEFT_REGION_WRITE : WEFT_REGION_READ, local_offset,
                                 remote_offset, length);
        if (status != WEFT_OK) {
            return status;
        }
        if (!is_direct()) {
            return group.lead([&] {
                // Pairs with the proxy's reading of the slot: it and its devices then see what the
                // group has written, and a get overwrites nothing that is still being read.
                machine::fence();
                const weft_status pushed =
                    length == 0 ? state().known_failure()
                                : state().push(trigger(kind, local_offset, remote_offset, length));
                return pushed == WEFT_OK && signal != nullptr ? state().push(*signal) : pushed;
            });
        }
        status = group.lead([&] { return state().enter(); });
        if (status != WEFT_OK) {
            return status;
        }
        detail::copy(puts ? remote(remote_offset) : local(local_offset),
                     puts ? local(local_offset) : remote(remote_offset), length, group);
        return group.lead([&] { return finish_inside(signal); });
    }

    WEFT_CALLER wire::Trigger trigger(wire::Kind kind, std::uint64_t local_offset,
                                      std::uint64_t remote_offset, std::uint64_t length) const {
        if (kind == wire::Kind::get || length > wire::most_inline || handle_.local == nullptr) {
            return {kind, 0, remote_offset, local_offset, length};
        }
        return {wire::Kind::put_inline, static_cast<std::uint8_t>(length), remote_offset,
                detail::read_word(local(local_offset), length),
                length > 8 ? detail::read_word(local(local_offset + 8), length - 8) : 0};
    }

    template <typename Group>
    WEFT_CALLER weft_status signal_alone(const wire::Trigger& signal, Group group) const {
        const weft_status status =
            wire::check_signal(handle_, static_cast<std::uint32_t>(signal.remote));
        return status != WEFT_OK ? status : group.lead([&] {
            if (handle_.remote_signals == nullptr) {
                machine::fence(); // As for a put.
                return state().push(signal);
            }
            const weft_status entered = state().enter();
            return entered != WEFT_OK ? entered : finish_inside(&signal);
        });
    }

    /// Completes the group's direct accesses, gives the signal if there is one, and leaves the
    /// gate.
    WEFT_CALLER weft_status finish_inside(const wire::Trigger* signal) const {
        machine::fence(); // Pairs with the acquiring load in the peer's wait.
        const bool signals_itself = signal != nullptr && handle_.remote_signals != nullptr;
        if (signals_itself) {
            std::uint64_t* word = static_cast<std::uint64_t*>(handle_.remote_signals);
            if (signal->kind == wire::Kind::signal_set) {
                machine::store(word + signal->remote, signal->first);
            } else if ((handle_.rights & wire::signals_to_host) != 0) {
                machine::add_on_host(word + signal->remote, signal->first);
            } else {
                machine::add(word + signal->remote, signal->first);
            }
            machine::fence();
        }
        state().leave();
        return signal != nullptr && !signals_itself ? state().push(*signal) : WEFT_OK;
    }

    /// Where the region's address is not known, the offset must do.
    static WEFT_CALLER weft_status check_inbox(Inbox inbox, std::uint32_t length,
                                               const void* region, std::uint64_t offset) {
        if (length > inbox.capacity) {
            return WEFT_ERR_OUT_OF_RANGE;
        }
        const bool aligned = offset % 16 == 0 && reinterpret_cast<std::uintptr_t>(region) % 16 == 0;
        return aligned && inbox.capacity != 0 ? WEFT_OK : WEFT_ERR_INVALID_ARGUMENT;
    }

    /// On the direct path, from inside the gate.
    template <typename Group>
    WEFT_CALLER weft_status send_lines(Inbox inbox, std::uint64_t round, const unsigned char* data,
                                       std::uint32_t length, Group group) const {
        const std::uint64_t lines = inbox.lines(round, length);
        const std::uint64_t flag = Inbox::flag(round);
        const std::uint64_t ticket =
            is_direct() ? 0 : group.lead([&] { return state().claim(lines); });
        weft_status status = WEFT_OK;
        for (std::uint64_t line = group.rank(); line < lines && status == WEFT_OK;
             line += group.size()) {
            const std::uint64_t word =
                8 * line < length ? detail::read_word(data + 8 * line, length - 8 * line) : 0;
            const std::uint64_t low = (word & 0xffffffff) | flag;
            const std::uint64_t high = word >> 32 | flag;
            const std::uint64_t place = inbox.offset + 16 * line;
            if (is_direct()) {
                machine::store_pair(reinterpret_cast<std::uint64_t*>(remote(place)), low, high);
            } else {
                status = state().write(ticket + line, {wire::Kind::packet, 16, place, low, high});
            }
        }
        if (is_direct()) {
            return group.lead([&] { return finish_inside(nullptr); });
        }
        return group.any(status != WEFT_OK) ? this->status(group) : WEFT_OK;
    }

    WEFT_CALLER weft_status await(std::uint32_t word, std::uint64_t value,
                                  std::uint64_t timeout_ns) const {
        const std::uint64_t* place = static_cast<const std::uint64_t*>(handle_.signals) + word;
        std::uint64_t start = 0;
        // Pairs with the fence before the signal, or with the proxy's waiting for the data.
        return spin(timeout_ns, start, [&] { return machine::load_acquire(place) >= value; });
    }

    /// `start` is zero until the clock has first been read.
    template <typename Arrived>
    WEFT_CALLER weft_status spin(std::uint64_t timeout_ns, std::uint64_t& start,
                                 Arrived arrived) const {
        for (unsigned looks = 1; !arrived(); ++looks) {
            // Rarely, since it takes a journey across the PCI bus.
            if (looks % 128 == 0 || timeout_ns == 0) {
                const std::uint64_t now = machine::now_ns();
                start = start == 0 ? now : start;
                const weft_status cause = state().interruption();
                if (cause != WEFT_OK || now - start >= timeout_ns) {
                    machine::fence(); // What the peer did before its end still counts.
                    return arrived() ? WEFT_OK : cause != WEFT_OK ? cause : WEFT_ERR_TIMED_OUT;
                }
            }
            machine::pause(looks < 4096 ? 0 : 1024);
        }
        return WEFT_OK;
    }

    weft_device_channel handle_{};
};

#ifdef __CUDACC__
/// Loads kernels now. By default CUDA loads each at its first launch, and that waits for running
/// kernels and holds up the proxy's copies, for which they may in turn be waiting.
template <typename... Kernels>
cudaError_t preload(Kernels*... kernels) {
    cudaFuncAttributes attributes;
    cudaError_t result = cudaSuccess;
    (void)(((result = cudaFuncGetAttributes(&attributes, kernels)) == cudaSuccess) && ...);
    return result;
}
#endif

} // namespace WEFT_PROCESSOR
} // namespace device
} // namespace weft

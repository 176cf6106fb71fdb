// The C++ owner of a channel, in the manner of weft.hpp. channel.h has the details.
#pragma once

#include <weft/weft.hpp>

#include <chrono>

namespace weft {
inline namespace api_v1 {

/// Declare it after its regions and its worker.
class Channel : public wrap::Owner<weft_channel, weft_channel_destroy> {
public:
    Channel() = default;
    /// `struct_size` need not be set.
    Channel(const Ep& ep, weft_channel_params params) {
        params.struct_size = sizeof(params);
        create(weft_channel_create, ep.get(), &params);
    }
    /// With all four sides.
    Channel(const Ep& ep, const Region& local, weft_key key, const Region& signals,
            weft_key signal_key)
        : Channel(ep, {0, 0, local.get(), key, signals.get(), signal_key, 0, 0, 0}) {}

    using Owner::get;

    /// For a kernel's parameter of type weft::device::Channel.
    [[nodiscard]] weft_device_channel handle() const {
        weft_device_channel handle{};
        wrap::checked(weft_channel_handle(get(), &handle, sizeof(handle)));
        return handle;
    }

    [[nodiscard]] Explanation explain() const { return Explanation(get()); }
    /// The chosen protocol and transport, such as {"direct", "cuda_ipc"} or {"proxy", "tcp"}.
    [[nodiscard]] std::pair<std::string, std::string> path() const {
        const Explanation explanation = explain();
        const weft_candidate chosen = explanation.candidates().front();
        return {chosen.protocol, chosen.transport};
    }

    /// Throws if the channel has failed.
    void check() const { wrap::checked(weft_channel_status(get())); }

    [[nodiscard]] std::uint64_t counter() const {
        std::uint64_t value = 0;
        wrap::checked(weft_channel_counter(get(), &value));
        return value;
    }
    void stop() const { wrap::checked(weft_channel_stop(get())); }
    void resume() const { wrap::checked(weft_channel_resume(get())); }

    // In the order of a cudaStream_t. As in std::chrono's waits, a negative timeout has passed.
    void put(std::uint64_t local_offset, std::uint64_t remote_offset, std::uint64_t length,
             void* stream) const {
        wrap::checked(weft_stream_put(get(), local_offset, remote_offset, length, stream));
    }
    void get(std::uint64_t local_offset, std::uint64_t remote_offset, std::uint64_t length,
             void* stream) const {
        wrap::checked(weft_stream_get(get(), local_offset, remote_offset, length, stream));
    }
    void signal(std::uint32_t word, std::uint64_t amount, void* stream) const {
        wrap::checked(weft_stream_signal(get(), word, amount, 0, stream));
    }
    void signal_set(std::uint32_t word, std::uint64_t value, void* stream) const {
        wrap::checked(weft_stream_signal(get(), word, value, WEFT_SIGNAL_SET, stream));
    }
    void wait(std::uint32_t word, std::uint64_t value, std::chrono::nanoseconds timeout,
              void* stream) const {
        wrap::checked(weft_stream_wait(get(), word, value, 0, in_ns(timeout), stream));
    }
    void wait_next(std::uint32_t word, std::uint64_t amount, std::chrono::nanoseconds timeout,
                   void* stream) const {
        wrap::checked(
            weft_stream_wait(get(), word, amount, WEFT_STREAM_WAIT_NEXT, in_ns(timeout), stream));
    }

private:
    static std::uint64_t in_ns(std::chrono::nanoseconds time) {
        return time.count() < 0 ? 0 : static_cast<std::uint64_t>(time.count());
    }
};

} // namespace api_v1
} // namespace weft

// A worker's bell: one shared page on which peers say "look at my ring", so that an idle poll reads
// one word however many peers there are; and one datagram socket by which they wake it, so that a
// peer costs no descriptor.
#pragma once

#include "base/process.hpp"
#include "base/system.hpp"
#include "base/unix_name.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace weft::shm {

using BellName = std::array<std::uint8_t, 16>;

/// All accesses are sequentially consistent: a ringer sees `sleeping`, or the sleeper sees the bit.
struct BellPage {
    static constexpr std::uint32_t capacity = 64 * 64;

    /// Bit n: `peers[n]` has a bit set.
    std::atomic<std::uint64_t> groups;
    /// Zero, or the number of the worker's present sleep.
    std::atomic<std::uint32_t> sleeping;
    alignas(64) std::array<std::atomic<std::uint64_t>, 64> peers;
};

class Bell {
public:
    static Result<Bell> create();

    [[nodiscard]] const BellName& name() const { return name_; }
    [[nodiscard]] const Descriptor& file() const { return file_; }
    [[nodiscard]] const Socket& socket() const { return socket_; }

    [[nodiscard]] bool has_rung() const { return page().groups.load() != 0; }

    /// Calls `visit(index)` for each peer that has rung since the last time.
    template <typename Visit>
    void answer(const Visit& visit) {
        for (std::uint64_t groups = page().groups.exchange(0); groups != 0; groups &= groups - 1) {
            const auto group = static_cast<std::uint32_t>(std::countr_zero(groups));
            for (std::uint64_t peers = page().peers[group].exchange(0); peers != 0;
                 peers &= peers - 1) {
                visit(group * 64 + static_cast<std::uint32_t>(std::countr_zero(peers)));
            }
        }
    }

    /// From now on a ring makes the socket readable. False if there already has been one.
    bool arm();
    /// Spares peers the system call.
    void disarm() { page().sleeping.store(0, std::memory_order_relaxed); }

private:
    Bell() = default;
    [[nodiscard]] BellPage& page() const { return *reinterpret_cast<BellPage*>(mapping_.data()); }

    BellName name_{};
    Descriptor file_;
    Mapping mapping_;
    Socket socket_;
    std::uint32_t sleep_ = 1; ///< Odd, so that it is not zero when it wraps.
};

/// The way to a peer's bell.
class BellRope {
public:
    /// `index` is the one that the bell's owner gave this peer.
    static Result<BellRope> open(const Descriptor& file, const BellName& name, std::uint32_t index);

    /// `through` is any datagram socket. A process that stops or dies at any point of this keeps no
    /// other from being heard.
    void pull(const Socket& through) const;

private:
    BellRope(Mapping mapping, const BellName& name, std::uint32_t index);

    Mapping mapping_;
    UnixName name_;
    std::uint32_t index_;
};

} // namespace weft::shm

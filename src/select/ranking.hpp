// Ranks the ways of doing one kind of operation, and finds the sizes at which the winner changes.
// Plain data goes in and comes out; nothing here knows a transport or a protocol.
#pragma once

#include "select/curve.hpp"

#include <weft/transport/cost.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft {

inline constexpr std::uint64_t any_size = UINT64_MAX;

/// One of the devices over which a transfer is striped.
struct Rail {
    std::uint32_t slot = 0;
    /// Of the bytes. All add up to 1.
    double share = 0;
    std::string device;

    bool operator==(const Rail&) const = default;
};

/// One protocol over one device of one transport, or over several.
struct Candidate {
    const char* protocol = "";
    std::string transport;
    std::string device;
    Estimate::Verdict verdict = Estimate::Verdict::usable;
    /// Why it is not usable.
    std::string reason;
    /// The estimate; and what takes its place, where there has been a calibration.
    Curve time;
    std::optional<Curve> measured;
    /// The user wants it wherever it can be used.
    bool forced = false;
    /// The target need not poll.
    bool direct = true;
    /// The sizes for which it may be used, and what limits them.
    std::uint64_t least = 0;
    std::uint64_t most = any_size;
    std::string limit;
    /// The caller's own numbers for the protocol and the device.
    std::uint8_t protocol_id = 0;
    std::uint32_t slot = 0;
    /// The device is a network adapter, so many steps from the GPU whose memory is concerned.
    bool on_adapter = false;
    int distance = 0;
    /// Empty unless it is striped.
    std::vector<Rail> rails;

    [[nodiscard]] bool usable() const { return verdict == Estimate::Verdict::usable; }
    [[nodiscard]] bool takes(std::uint64_t size) const { return least <= size && size <= most; }
    [[nodiscard]] const Curve& predicted() const { return measured ? *measured : time; }
    /// "zcopy over shm".
    [[nodiscard]] std::string name() const { return concat(protocol, " over ", transport); }

    bool operator==(const Candidate&) const = default;
};

/// The choice for sizes above the previous threshold's, up to `up_to`.
struct Threshold {
    static constexpr std::size_t none = SIZE_MAX;

    std::uint64_t up_to = any_size;
    /// Indices of candidates.
    std::size_t winner = none;
    /// An obstructed one that would have been much better than any other. Only estimates can say.
    std::size_t missed = none;
};

struct Ranking {
    /// An obstructed candidate is missed if it would have been this many times as fast.
    static constexpr double much_faster = 2.5;

    std::vector<Candidate> candidates;
    /// A direct candidate beats any other, so that a target that does not poll cannot cause a hang.
    bool prefer_direct = false;
    /// In rising order; the last reaches `any_size`.
    std::vector<Threshold> thresholds;

    [[nodiscard]] const Threshold& at(std::uint64_t size) const;
};

/// Of candidates that tie, the earlier wins.
Ranking rank(std::vector<Candidate> candidates, bool prefer_direct);

} // namespace weft

// Choosing ports, GIDs and partitions from what the devices list and the settings say. Plain data
// in and out.
#pragma once

#include "transport/verbs/wire.hpp"

#include <infiniband/verbs.h>

#include <span>
#include <string>
#include <vector>

namespace weft::verbs {

struct PortName {
    std::string device;
    std::uint8_t number = 1;

    /// "mlx5_0:1".
    [[nodiscard]] std::string text() const { return concat(device, ":", number); }
    /// Whether a word names this port or its whole device.
    [[nodiscard]] bool answers_to(std::string_view word) const {
        return word == device || word == text();
    }
};

struct PortChoice {
    std::vector<PortName> ports;
    /// The user has asked for these very ports.
    bool by_name = false;
};

/// Applies WEFT_VERBS_DEVICES. Named ports come in the order of the setting, since the ports of two
/// peers are paired in order.
Result<PortChoice> choose_ports(std::span<const PortName> present, std::string_view setting);

struct GidEntry {
    std::uint32_t index = 0;
    ibv_gid_type type = IBV_GID_TYPE_IB;
    Gid gid{};
};

struct GidChoice {
    GidEntry entry;
    Fabric fabric = Fabric::infiniband;
    std::string reason;
};

/// Applies WEFT_VERBS_GID to one port's table.
Result<GidChoice> choose_gid(const PortName& port, std::span<const GidEntry> table,
                             std::string_view setting);

/// Applies WEFT_VERBS_PKEY to one port's table, which is in host byte order. Returns an index.
Result<std::uint16_t> choose_pkey(const PortName& port, std::span<const std::uint16_t> table,
                                  std::string_view setting);

/// "192.0.2.1" or "fe80::1".
std::string gid_text(const Gid& gid);
const char* fabric_name(Fabric fabric);

/// From ibv_port_attr's active_width and active_speed; 0 if they are unknown.
double link_gigabits(unsigned width, unsigned speed);

/// The least value for ibv_qp_attr's timeout that waits this long.
std::uint8_t timeout_exponent(Duration timeout);

} // namespace weft::verbs

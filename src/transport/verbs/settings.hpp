// The module's rows of the settings table, and their values.
#pragma once

#include <weft/transport/module.hpp>

namespace weft::verbs {

inline constexpr SettingSpec setting_table[] = {
    {"WEFT_VERBS_DEVICES", SettingType::text, "all",
     "The RDMA devices or ports to use, such as mlx5_0,mlx5_1:2; or, after ^, those to leave out."},
    {"WEFT_VERBS_GID", SettingType::text, "auto",
     "Which GID a port uses: an index, or a subnet such as 10.1.0.0/16. A list may name ports, as "
     "in mlx5_0=3,mlx5_1:1=5. With auto, a routable RoCE v2 address wins."},
    {"WEFT_VERBS_SERVICE_LEVEL", SettingType::number, "0", "The service level of all packets.",
     nullptr, 0, 15},
    {"WEFT_VERBS_TRAFFIC_CLASS", SettingType::number, "0",
     "The traffic class of routed packets; on RoCE v2, four times the DSCP.", nullptr, 0, 255},
    {"WEFT_VERBS_PKEY", SettingType::text, "auto",
     "The partition key, such as 0x8002. With auto, the first in the port's table."},
    {"WEFT_VERBS_ACK_TIMEOUT", SettingType::duration, "250ms",
     "How long an adapter waits for an acknowledgement. After seven tries the path has failed.",
     nullptr, 8'192, 60'000'000'000},
    {"WEFT_VERBS_PROBE_TIMEOUT", SettingType::duration, "1s",
     "How long to wait for a nonce to cross the fabric before a peer counts as out of its reach.",
     nullptr, 1'000'000, 60'000'000'000},
    {"WEFT_VERBS_INLINE_SIZE", SettingType::size, "128",
     "Puts and messages up to this size travel in the work request, if the adapter allows it.",
     nullptr, 0, 1024},
    {"WEFT_VERBS_WINDOW", SettingType::number, "64",
     "How many messages and notifications one peer may send before the worker has taken any.",
     nullptr, 4, 256},
    {"WEFT_VERBS_RECEIVE_BUFFERS", SettingType::number, "1024",
     "The 8 KiB receive buffers that a worker keeps on one port, once it has enough peers.",
     nullptr, 64, 8192},
    {"WEFT_VERBS_AR_THRESHOLD", SettingType::size, "8KiB",
     "Above this size a put's notification follows the data in a packet of its own, so that "
     "adaptive routing may spread the data.",
     "off"},
    {"WEFT_VERBS_READ_BACK", SettingType::choice, "gpu",
     "Which puts are followed by a read that pushes them out of the target's adapter and PCI bus.",
     "gpu|all"},
};

struct Settings {
    explicit Settings(const Services& services)
        : gid(services.setting("WEFT_VERBS_GID").text),
          pkey(services.setting("WEFT_VERBS_PKEY").text),
          service_level(number<std::uint8_t>(services, "WEFT_VERBS_SERVICE_LEVEL")),
          traffic_class(number<std::uint8_t>(services, "WEFT_VERBS_TRAFFIC_CLASS")),
          ack_timeout(number<Duration::rep>(services, "WEFT_VERBS_ACK_TIMEOUT")),
          probe_timeout(number<Duration::rep>(services, "WEFT_VERBS_PROBE_TIMEOUT")),
          inline_size(number<std::uint32_t>(services, "WEFT_VERBS_INLINE_SIZE")),
          window(number<std::uint32_t>(services, "WEFT_VERBS_WINDOW")),
          receive_buffers(number<std::uint32_t>(services, "WEFT_VERBS_RECEIVE_BUFFERS")),
          adaptive_above(services.setting("WEFT_VERBS_AR_THRESHOLD").is_word
                             ? SIZE_MAX
                             : number<std::size_t>(services, "WEFT_VERBS_AR_THRESHOLD")),
          read_back_all(number<bool>(services, "WEFT_VERBS_READ_BACK")) {}

    std::string gid;
    std::string pkey;
    std::uint8_t service_level;
    std::uint8_t traffic_class;
    Duration ack_timeout;
    Duration probe_timeout;
    std::uint32_t inline_size;
    std::uint32_t window;
    std::uint32_t receive_buffers;
    std::size_t adaptive_above;
    bool read_back_all;

private:
    template <typename Number>
    static Number number(const Services& services, std::string_view name) {
        return static_cast<Number>(services.setting(name).number);
    }
};

} // namespace weft::verbs

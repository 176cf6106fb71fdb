#include "transport/verbs/choices.hpp"

#include <arpa/inet.h>
#include <strings.h>

#include <algorithm>
#include <charconv>

namespace weft::verbs {
namespace {

std::string_view trimmed(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::vector<std::string_view> items_of(std::string_view list) {
    std::vector<std::string_view> items;
    while (!list.empty()) {
        const std::size_t end = std::min(list.find(','), list.size());
        if (const std::string_view item = trimmed(list.substr(0, end)); !item.empty()) {
            items.push_back(item);
        }
        list.remove_prefix(std::min(end + 1, list.size()));
    }
    return items;
}

bool is_word(std::string_view text, std::string_view word) {
    return text.size() == word.size() && strncasecmp(text.data(), word.data(), word.size()) == 0;
}

std::optional<unsigned> number_in(std::string_view text) {
    const bool hex = is_word(text.substr(0, 2), "0x");
    text.remove_prefix(hex ? 2 : 0);
    unsigned value = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value, hex ? 16 : 10);
    return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

/// An IPv4 address is a GID of the form ::ffff:a.b.c.d.
constexpr unsigned ipv4_offset = 12;
constexpr Gid ipv4_prefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

struct Subnet {
    Gid prefix{};
    unsigned bits = 0;

    [[nodiscard]] bool holds(const Gid& gid) const {
        for (unsigned bit = 0; bit < bits; ++bit) {
            if (((gid[bit / 8] ^ prefix[bit / 8]) & (0x80U >> bit % 8)) != 0) {
                return false;
            }
        }
        return true;
    }
};

constexpr Subnet all_ipv4{ipv4_prefix, 96};
constexpr Subnet link_local_ipv4{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 169, 254}, 112};
constexpr Subnet link_local_ipv6{{0xfe, 0x80}, 10};

std::optional<Subnet> subnet_in(std::string_view text) {
    const std::size_t slash = text.find('/');
    const std::string address(text.substr(0, slash));
    Subnet subnet = all_ipv4;
    if (inet_pton(AF_INET, address.c_str(), &subnet.prefix[ipv4_offset]) != 1) {
        subnet.bits = 0;
        if (inet_pton(AF_INET6, address.c_str(), subnet.prefix.data()) != 1) {
            return std::nullopt;
        }
    }
    const unsigned most = 128 - subnet.bits;
    const std::optional<unsigned> bits =
        slash == std::string_view::npos ? most : number_in(text.substr(slash + 1));
    if (!bits || *bits > most) {
        return std::nullopt;
    }
    subnet.bits += *bits;
    return subnet;
}

Fabric fabric_of(const GidEntry& entry) {
    if (entry.type == IBV_GID_TYPE_ROCE_V2) {
        return all_ipv4.holds(entry.gid) ? Fabric::roce_v2_ipv4 : Fabric::roce_v2_ipv6;
    }
    return entry.type == IBV_GID_TYPE_ROCE_V1 ? Fabric::roce_v1 : Fabric::infiniband;
}

/// An unused InfiniBand entry may still show the subnet's prefix.
bool is_empty(const GidEntry& entry) {
    const std::span<const std::uint8_t> telling =
        std::span(entry.gid).subspan(entry.type == IBV_GID_TYPE_IB ? 8 : 0);
    return std::all_of(telling.begin(), telling.end(), [](std::uint8_t byte) { return byte == 0; });
}

struct Merit {
    int rank; ///< The lowest wins.
    const char* reason;
};

Merit merit_of(const GidEntry& entry) {
    if (entry.type == IBV_GID_TYPE_IB) {
        return {0, "the port's first"};
    }
    if (entry.type == IBV_GID_TYPE_ROCE_V1) {
        return {4, "the port has no RoCE v2 address"};
    }
    if (link_local_ipv4.holds(entry.gid) || link_local_ipv6.holds(entry.gid)) {
        return {3, "link-local, since the port has no routable RoCE v2 address"};
    }
    return all_ipv4.holds(entry.gid) ? Merit{1, "the first routable RoCE v2 address"}
                                     : Merit{2, "the first routable RoCE v2 address; none is IPv4"};
}

/// What the setting says for this port: the item that names it, else the one that names no port.
std::string_view wish_for(const PortName& port, std::string_view setting) {
    std::string_view wish = "auto";
    for (const std::string_view item : items_of(setting)) {
        const std::size_t equals = item.find('=');
        if (equals == std::string_view::npos) {
            wish = item;
        } else if (port.answers_to(trimmed(item.substr(0, equals)))) {
            return trimmed(item.substr(equals + 1));
        }
    }
    return wish;
}

std::string list_of(std::span<const GidEntry> table) {
    std::string text;
    for (const GidEntry& entry : table) {
        if (!is_empty(entry)) {
            text += concat(text.empty() ? "" : ", ", entry.index, " (", gid_text(entry.gid), ", ",
                           fabric_name(fabric_of(entry)), ")");
        }
    }
    return text;
}

} // namespace

Result<PortChoice> choose_ports(std::span<const PortName> present, std::string_view setting) {
    if (is_word(setting, "all")) {
        return PortChoice{{present.begin(), present.end()}, false};
    }
    const bool excludes = setting.starts_with('^');
    PortChoice choice{{}, !excludes};
    if (excludes) {
        choice.ports.assign(present.begin(), present.end());
    }
    for (const std::string_view word : items_of(setting.substr(excludes ? 1 : 0))) {
        const auto is_named = [&](const PortName& port) { return port.answers_to(word); };
        if (excludes) {
            std::erase_if(choice.ports, is_named);
            continue;
        }
        if (std::none_of(present.begin(), present.end(), is_named)) {
            std::string names;
            for (const PortName& port : present) {
                names += concat(names.empty() ? "" : ", ", port.text());
            }
            return Status::error(WEFT_ERR_INVALID_SETTING, "WEFT_VERBS_DEVICES=", setting,
                                 ": there is no device '", word, "'; this host has ", names);
        }
        for (const PortName& port : present) {
            const auto is_same = [&](const PortName& other) { return other.text() == port.text(); };
            if (is_named(port) && std::none_of(choice.ports.begin(), choice.ports.end(), is_same)) {
                choice.ports.push_back(port);
            }
        }
    }
    if (choice.ports.empty()) {
        return Status::error(WEFT_ERR_INVALID_SETTING, "WEFT_VERBS_DEVICES=", setting,
                             " leaves no device");
    }
    return choice;
}

Result<GidChoice> choose_gid(const PortName& port, std::span<const GidEntry> table,
                             std::string_view setting) {
    const std::string_view wish = wish_for(port, setting);
    const std::optional<unsigned> index = number_in(wish);
    const std::optional<Subnet> subnet = subnet_in(wish);
    if (!index && !subnet && !is_word(wish, "auto")) {
        return Status::error(WEFT_ERR_INVALID_SETTING, "WEFT_VERBS_GID=", setting, ": '", wish,
                             "' is not auto, an index or a subnet");
    }
    const GidEntry* best = nullptr;
    for (const GidEntry& entry : table) {
        if (!is_empty(entry) && (!index || entry.index == *index) &&
            (!subnet || subnet->holds(entry.gid)) &&
            (best == nullptr || merit_of(entry).rank < merit_of(*best).rank)) {
            best = &entry;
        }
    }
    if (best != nullptr) {
        return GidChoice{*best, fabric_of(*best),
                         index || subnet ? concat("WEFT_VERBS_GID says ", wish)
                                         : merit_of(*best).reason};
    }
    if (const std::string entries = list_of(table); !entries.empty()) {
        return Status::error(WEFT_ERR_INVALID_SETTING, "WEFT_VERBS_GID=", setting, ": ",
                             port.text(), " has no such GID; it has ", entries);
    }
    return Status::error(WEFT_ERR_DEVICE, port.text(),
                         " has no GID (give its network interface an IP address)");
}

Result<std::uint16_t> choose_pkey(const PortName& port, std::span<const std::uint16_t> table,
                                  std::string_view setting) {
    constexpr unsigned full_member = 0x8000;
    if (is_word(setting, "auto")) {
        return std::uint16_t{0};
    }
    const std::optional<unsigned> wanted = number_in(setting);
    if (!wanted || *wanted > UINT16_MAX || (*wanted & ~full_member) == 0) {
        return Status::error(WEFT_ERR_INVALID_SETTING, "WEFT_VERBS_PKEY=", setting,
                             " is not auto or a partition key, such as 0x8002");
    }
    // Two limited members of a partition cannot talk, so full membership is better.
    for (const unsigned key : {*wanted | full_member, *wanted & ~full_member}) {
        if (const auto found = std::find(table.begin(), table.end(), key); found != table.end()) {
            return static_cast<std::uint16_t>(found - table.begin());
        }
    }
    return Status::error(WEFT_ERR_INVALID_SETTING, "WEFT_VERBS_PKEY=", setting, ": ", port.text(),
                         " is not in that partition (the subnet manager decides that)");
}

std::string gid_text(const Gid& gid) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    const bool ipv4 = all_ipv4.holds(gid);
    inet_ntop(ipv4 ? AF_INET : AF_INET6, &gid[ipv4 ? ipv4_offset : 0], text.data(), text.size());
    return text.data();
}

const char* fabric_name(Fabric fabric) {
    switch (fabric) {
    case Fabric::infiniband:
        return "InfiniBand";
    case Fabric::roce_v1:
        return "RoCE v1";
    case Fabric::roce_v2_ipv4:
        return "RoCE v2 over IPv4";
    case Fabric::roce_v2_ipv6:
        return "RoCE v2 over IPv6";
    }
    return "an unknown fabric";
}

double link_gigabits(unsigned width, unsigned speed) {
    // Each is one bit. The speeds are SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR and XDR.
    constexpr std::array<double, 5> lanes = {1, 4, 8, 12, 2};
    constexpr std::array<double, 9> per_lane = {2.5, 5, 10, 10, 14, 25, 50, 100, 200};
    const auto look_up = [](std::span<const double> values, unsigned bit) {
        for (std::size_t index = 0; index < values.size(); ++index) {
            if (bit == 1U << index) {
                return values[index];
            }
        }
        return 0.0;
    };
    return look_up(lanes, width) * look_up(per_lane, speed);
}

std::uint8_t timeout_exponent(Duration timeout) {
    std::uint8_t exponent = 1; // 0 would wait for ever.
    while (exponent < 31 && Duration(std::int64_t{4096} << exponent) < timeout) {
        ++exponent;
    }
    return exponent;
}

} // namespace weft::verbs

// The verbs module's settings that have a grammar of their own: ports, GIDs and partitions.
#include "fuzz/fuzz.hpp"
#include "transport/verbs/choices.hpp"

#include <array>

namespace weft::test::fuzz::verbs_settings {

using verbs::PortName;

/// A refusal names its setting.
template <typename Choice>
bool is_accepted(const Result<Choice>& choice, const char* name) {
    if (!choice.ok()) {
        CHECK_EQUAL(choice.status().code(), WEFT_ERR_INVALID_SETTING);
        CHECK(std::string_view(choice.status().message()).starts_with(name));
    }
    reach(concat(name, choice.ok() ? " accepted" : " refused"));
    return choice.ok();
}

void check_ports(std::string_view text) {
    const std::array<PortName, 3> present = {{{"mlx5_1", 1}, {"mlx5_1", 2}, {"mlx5_10", 1}}};
    const Result<verbs::PortChoice> choice = verbs::choose_ports(present, text);
    if (!is_accepted(choice, "WEFT_VERBS_DEVICES")) {
        return;
    }
    std::size_t known = 0;
    for (const PortName& port : present) {
        const auto times = std::ranges::count(choice->ports, port.text(), &PortName::text);
        const bool is_mentioned = text.find(port.device) != std::string_view::npos;
        CHECK(times <= 1 && (is_mentioned || times == (choice->by_name ? 0 : 1)));
        known += static_cast<std::size_t>(times);
    }
    CHECK(known > 0 && known == choice->ports.size());
}

void check_gid(std::string_view text) {
    const std::array<verbs::GidEntry, 4> table = {{
        {0, IBV_GID_TYPE_ROCE_V1, {0xfe, 0x80, 1}},
        {1, IBV_GID_TYPE_ROCE_V2, {}},
        {3, IBV_GID_TYPE_ROCE_V2, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, 1}},
        {5, IBV_GID_TYPE_ROCE_V2, {0x20, 0x01, 0x0d, 0xb8}},
    }};
    const Result<verbs::GidChoice> choice = verbs::choose_gid({"mlx5_1", 1}, table, text);
    if (is_accepted(choice, "WEFT_VERBS_GID")) {
        const std::uint32_t index = choice->entry.index;
        CHECK(index == 3 || ((index == 0 || index == 5) && choice->reason.starts_with("WEFT_")));
    }
}

void check_partition(std::string_view text) {
    const std::array<std::uint16_t, 4> table = {0xffff, 0, 0x0002, 0x8002};
    const Result<std::uint16_t> index = verbs::choose_pkey({"mlx5_1", 1}, table, text);
    // Neither the empty entry, nor limited membership where there is full.
    CHECK(!is_accepted(index, "WEFT_VERBS_PKEY") || *index == 0 || *index == 3);
}

void run(Input& input) {
    const std::string_view text = input.text();
    check_ports(text);
    check_gid(text);
    check_partition(text);
}

std::vector<std::string> seeds() {
    return {"all",    "auto",          "mlx5_10, mlx5_1:2",        "^mlx5_1",
            "0x8002", "2001:db8::/32", "5,mlx5_1:1 = 192.0.2.0/24"};
}

const bool added = add_target(
    {"verbs-settings",
     run,
     10'000,
     {"WEFT_VERBS_DEVICES accepted", "WEFT_VERBS_DEVICES refused", "WEFT_VERBS_GID accepted",
      "WEFT_VERBS_GID refused", "WEFT_VERBS_PKEY accepted", "WEFT_VERBS_PKEY refused"},
     seeds});

} // namespace weft::test::fuzz::verbs_settings

#include "select/filter.hpp"

#include "base/text.hpp"

#include <array>

namespace weft {

std::string format_operations(Operations operations) {
    constexpr std::array<std::pair<Operations, const char*>, 8> names = {{
        {can_put, "put"},
        {can_get, "get"},
        {can_message, "message"},
        {can_map, "map"},
        {can_lend, "lend"},
        {can_bulk, "bulk"},
        {can_atomic, "atomic"},
        {can_notify, "notify"},
    }};
    std::vector<std::string> present;
    for (const auto& [operation, name] : names) {
        if ((operations & operation) != 0) {
            present.emplace_back(name);
        }
    }
    return join(present, ",");
}

std::string lacking(const Capabilities& capabilities, const Need& need) {
    const auto misses = [](MemoryKinds kinds, weft_memory_kind kind) {
        return kind != WEFT_MEMORY_DEFAULT && (kinds & kind_bit(kind)) == 0;
    };
    if (const Operations absent = need.operations & ~capabilities.operations; absent != 0) {
        return "it cannot " + format_operations(absent);
    }
    if (misses(capabilities.remote_kinds, need.remote)) {
        return concat("it cannot reach the peer's ", kind_name(need.remote), " memory");
    }
    if (misses(capabilities.local_kinds, need.local)) {
        return concat("it cannot reach local ", kind_name(need.local), " memory");
    }
    return {};
}

} // namespace weft

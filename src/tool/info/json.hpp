// Prints --json's objects, one a line. It keeps nlohmann-json, which compiles slowly, to one file.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace weft::tool {

/// Each becomes {"from": ..., "to": ...}, where the greatest number, for no end, is null.
using JsonRanges = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

/// A null `const char*` is JSON's null.
using JsonValue =
    std::variant<const char*, bool, std::int64_t, std::uint64_t, double, std::vector<std::string>,
                 std::map<std::string, std::uint64_t>, JsonRanges>;

inline constexpr const char* json_null = nullptr;

void print_json(std::initializer_list<std::pair<const char*, JsonValue>> fields);

} // namespace weft::tool

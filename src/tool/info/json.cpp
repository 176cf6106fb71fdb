#include "info/json.hpp"

#include <nlohmann/json.hpp>

#include <cstdio>

namespace weft::tool {
namespace {

using Json = nlohmann::ordered_json;

template <typename Plain>
Json converted(const Plain& plain) {
    return plain;
}

Json converted(const char* text) {
    return text == nullptr ? Json() : Json(text);
}

Json converted(const JsonRanges& ranges) {
    Json list = Json::array();
    for (const auto& [from, to] : ranges) {
        list.push_back({{"from", from}, {"to", to == UINT64_MAX ? Json() : Json(to)}});
    }
    return list;
}

} // namespace

void print_json(std::initializer_list<std::pair<const char*, JsonValue>> fields) {
    Json object = Json::object();
    for (const auto& [name, value] : fields) {
        object[name] = std::visit([](const auto& plain) { return converted(plain); }, value);
    }
    // Paths and settings may hold bytes that are not UTF-8.
    std::puts(object.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
}

} // namespace weft::tool

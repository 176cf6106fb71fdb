#include "info/json.hpp"

#include <nlohmann/json.hpp>

#include <cstdio>

namespace weft::tool {

void print_json(std::initializer_list<std::pair<const char*, JsonValue>> fields) {
    using Json = nlohmann::ordered_json;
    Json object = Json::object();
    for (const auto& [name, value] : fields) {
        object[name] = value == JsonValue(json_null)
                           ? Json()
                           : std::visit([](const auto& plain) { return Json(plain); }, value);
    }
    // Paths and settings may hold bytes that are not UTF-8.
    std::puts(object.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
}

} // namespace weft::tool

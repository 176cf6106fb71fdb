// Reads a context's settings. It has them as they were written, in any case and spelling.
#pragma once

#include <weft/weft.h>

#include <strings.h>

#include <algorithm>
#include <string_view>
#include <vector>

namespace weft::adapter {

/// Empty for one whose module is missing. It lives as long as the context.
inline const char* setting(weft_context* context, std::string_view name) {
    const int count = weft_context_settings(context, nullptr, 0, sizeof(weft_setting_info));
    std::vector<weft_setting_info> all(static_cast<std::size_t>(std::max(count, 0)));
    weft_context_settings(context, all.data(), all.size(), sizeof(weft_setting_info));
    for (const weft_setting_info& one : all) {
        if (one.name != nullptr && one.name == name) {
            return one.value;
        }
    }
    return "";
}

/// Whether it is one of these words.
inline bool setting_is(weft_context* context, std::string_view name,
                       std::initializer_list<const char*> words) {
    const char* value = setting(context, name);
    return std::any_of(words.begin(), words.end(),
                       [&](const char* word) { return strcasecmp(value, word) == 0; });
}

} // namespace weft::adapter

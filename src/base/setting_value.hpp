// Reads one setting's value as people write it.
#pragma once

#include <weft/transport/module.hpp>

#include <string>
#include <string_view>

namespace weft {

/// The error says what was expected; the caller adds the name and the source.
Result<SettingValue> parse_setting(const SettingSpec& spec, std::string_view text);

/// For a word in lower case. Empty if it means neither yes nor no.
std::optional<bool> truth_of(const std::string& word);

/// "yes/no", "size or auto", "error, warn, info".
std::string describe_setting_type(const SettingSpec& spec);

} // namespace weft

// Reads a settings file as people really save it: NAME=value lines, with comments, blank lines,
// quotes, `export`, any line ending, and in UTF-8 or UTF-16.
#pragma once

#include <weft/transport/status.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct SettingLine {
    std::string name;
    std::string value;
    unsigned number = 0;
};

/// An error begins "line N: ".
Result<std::vector<SettingLine>> parse_settings_text(std::string_view content);

Result<std::vector<SettingLine>> read_settings_file(const std::string& path);

} // namespace weft

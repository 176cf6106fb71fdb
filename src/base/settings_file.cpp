#include "base/settings_file.hpp"

#include "base/file.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <array>

namespace weft {
namespace {

constexpr std::size_t largest_file = std::size_t{1} << 20;

Status bad(const std::string& why) {
    return Status::error(WEFT_ERR_INVALID_SETTING, why);
}

void append_utf8(std::string& text, std::uint32_t code) {
    if (code < 0x80) {
        text += static_cast<char>(code);
        return;
    }
    const unsigned following = 1U + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
    text += static_cast<char>(0xff80U >> following | code >> (6 * following));
    for (unsigned left = following; left > 0; --left) {
        text += static_cast<char>(0x80U | (code >> (6 * (left - 1)) & 0x3fU));
    }
}

/// Windows editors and PowerShell save UTF-16, with a byte-order mark.
std::string to_utf8(std::string_view content) {
    const bool little = content.starts_with("\xff\xfe");
    if (!little && !content.starts_with("\xfe\xff")) {
        return std::string(content.substr(content.starts_with("\xef\xbb\xbf") ? 3 : 0));
    }
    std::string text;
    std::uint32_t high_half = 0;
    for (std::size_t at = 2; at + 1 < content.size(); at += 2) {
        const std::uint32_t first = static_cast<unsigned char>(content[at]);
        const std::uint32_t second = static_cast<unsigned char>(content[at + 1]);
        const std::uint32_t unit = little ? second << 8U | first : first << 8U | second;
        if ((unit & 0xfc00U) == 0xd800) {
            high_half = unit & 0x3ffU;
        } else if ((unit & 0xfc00U) == 0xdc00) {
            append_utf8(text, 0x10000 + (high_half << 10U | (unit & 0x3ffU)));
        } else {
            append_utf8(text, unit);
        }
    }
    return text;
}

/// Text pasted from a web page or a word processor has these in place of spaces and quotes.
void straighten(std::string& text) {
    constexpr std::array<std::pair<std::string_view, std::string_view>, 5> changes = {{
        {"\xc2\xa0", " "},
        {"\xe2\x80\x9c", "\""},
        {"\xe2\x80\x9d", "\""},
        {"\xe2\x80\x98", "'"},
        {"\xe2\x80\x99", "'"},
    }};
    std::string straight;
    for (std::string_view rest = text; !rest.empty();) {
        const auto* change = std::find_if(changes.begin(), changes.end(), [&](const auto& known) {
            return rest.starts_with(known.first);
        });
        straight += change == changes.end() ? rest.substr(0, 1) : change->second;
        rest.remove_prefix(change == changes.end() ? 1 : change->first.size());
    }
    text = std::move(straight);
}

/// `text` is all that follows the equals sign.
Result<std::string> read_value(std::string_view text) {
    const std::string_view value = trim(text);
    if (value.starts_with('"') || value.starts_with('\'')) {
        const std::size_t close = value.find(value.front(), 1);
        if (close == std::string_view::npos) {
            return bad("the quote is not closed");
        }
        const std::string_view rest = trim(value.substr(close + 1));
        if (!rest.empty() && !rest.starts_with('#')) {
            return bad("there is text after the closing quote");
        }
        return std::string(value.substr(1, close - 1));
    }
    return std::string(trim(text.substr(0, std::min(text.find(" #"), text.find("\t#")))));
}

Status read_line(std::string_view line, SettingLine& setting) {
    const std::size_t equals = line.find('=');
    std::string_view name = trim(line.substr(0, equals));
    if (const std::string start = lower_case(name.substr(0, 7));
        start == "export " || start == "export\t") {
        name = trim(name.substr(7));
    }
    const bool is_name =
        !name.empty() && upper_case(name).find_first_not_of(
                             "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string::npos;
    if (equals == std::string_view::npos || !is_name) {
        return bad("expected NAME=value, or a comment that starts with #");
    }
    Result<std::string> value = read_value(line.substr(equals + 1));
    WEFT_TRY(value.status());
    setting.name = name;
    setting.value = std::move(*value);
    return {};
}

} // namespace

Result<std::vector<SettingLine>> parse_settings_text(std::string_view content) {
    std::string text = to_utf8(content);
    straighten(text);
    std::vector<SettingLine> settings;
    std::string_view rest = text;
    for (unsigned number = 1; !rest.empty(); ++number) {
        const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
        const std::string_view line = trim(rest.substr(0, end));
        rest.remove_prefix(std::min(end + (rest.substr(end, 2) == "\r\n" ? 2 : 1), rest.size()));
        if (line.empty() || line.starts_with('#') || line.starts_with(';')) {
            continue;
        }
        SettingLine setting{.name = {}, .value = {}, .number = number};
        const Status read = line.find('\0') == std::string_view::npos
                                ? read_line(line, setting)
                                : bad("this is not text (save the file as UTF-8)");
        if (!read.ok()) {
            return bad(concat("line ", number, ": ", read.message()));
        }
        settings.push_back(std::move(setting));
    }
    return settings;
}

Result<std::vector<SettingLine>> read_settings_file(const std::string& path) {
    const Result<std::string> content = read_file_of_setting(path, largest_file);
    WEFT_TRY(content.status());
    return parse_settings_text(*content);
}

} // namespace weft

#include "common/text.hpp"

#include <cctype>

namespace weft::tool {

std::string normalised(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    std::string word(text.substr(0, text.find_last_not_of(" \t") + 1));
    for (char& letter : word) {
        letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
    return word;
}

std::string quoted(std::string_view text) {
    return '\'' + std::string(text) + '\'';
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    for (std::size_t begin = 0; begin <= text.size(); begin += parts.back().size() + 1) {
        parts.push_back(text.substr(begin, text.find(separator, begin) - begin));
    }
    return parts;
}

bool lists(std::string_view list, char separator, std::string_view name) {
    const std::vector<std::string_view> names = split(list, separator);
    return std::ranges::find(names, name) != names.end();
}

std::string joined(const std::vector<std::string>& parts) {
    std::string text;
    for (const std::string& part : parts) {
        text += (text.empty() || part.empty() ? "" : ", ") + part;
    }
    return text;
}

} // namespace weft::tool

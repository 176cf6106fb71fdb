// Words, and lists of them.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace weft::tool {

/// In lower case, without surrounding spaces.
std::string normalised(std::string_view text);

/// Between single quotation marks.
std::string quoted(std::string_view text);

/// Empty parts count, so an empty text has one.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Whether a list such as "shm+cma" has this name.
bool lists(std::string_view list, char separator, std::string_view name);

/// With commas between them. Empty ones are left out.
std::string joined(const std::vector<std::string>& parts);

/// A text that can travel to another process in a plain struct. A longer one is cut.
class Name {
public:
    Name(std::string_view text = {}) { text.copy(letters_.data(), letters_.size()); }

    [[nodiscard]] std::string text() const {
        return {letters_.begin(), std::find(letters_.begin(), letters_.end(), '\0')};
    }
    bool operator==(const Name& other) const { return letters_ == other.letters_; }

private:
    std::array<char, 96> letters_{};
};

} // namespace weft::tool

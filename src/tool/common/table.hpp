// Aligned tables. The columns' widths are fixed ahead, so each row appears as soon as it is known.
#pragma once

#include <cstddef>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace weft::tool {

inline constexpr std::size_t page_width = 100;

enum class Align { left, right };

struct Column {
    std::string title;
    std::size_t width = 0; ///< At least; the title always fits.
    Align align = Align::left;
};

using Row = std::vector<std::string>;

/// A cell that is too wide is never cut. If the last column is left-aligned, it wraps at the page's
/// edge.
class Table {
public:
    explicit Table(std::vector<Column> columns, std::FILE* out = stdout);

    void print_header() const;
    /// Prints and flushes. Cells that are missing at the end stay blank.
    void print_row(const Row& cells) const;

    /// For rows that are all known: widens the columns to fit them, and prints header and rows.
    void print_all(const std::vector<Row>& rows);
    /// Only widens the columns.
    void fit(const std::vector<Row>& rows);

private:
    std::vector<Column> columns_;
    std::FILE* out_;
};

/// Breaks text that starts in column `indent` at spaces, so that it ends before the page does.
/// Later lines are indented to that column.
std::string wrapped(std::string_view text, std::size_t indent);

} // namespace weft::tool

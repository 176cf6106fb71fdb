#include "common/table.hpp"

#include <algorithm>
#include <utility>

namespace weft::tool {

Table::Table(std::vector<Column> columns, std::FILE* out)
    : columns_(std::move(columns)), out_(out) {
    for (Column& column : columns_) {
        column.width = std::max(column.width, column.title.size());
    }
}

void Table::print_header() const {
    Row titles;
    for (const Column& column : columns_) {
        titles.push_back(column.title);
    }
    print_row(titles);
}

void Table::print_row(const Row& cells) const {
    std::string line;
    std::size_t end = 0; // Of the column. After a cell that is too wide, later ones catch up.
    for (std::size_t index = 0; index < std::min(cells.size(), columns_.size()); ++index) {
        const Column& column = columns_[index];
        const std::string& cell = cells[index];
        const std::size_t gap = index == 0 ? 0 : 2;
        end += gap + column.width;
        const bool left = column.align == Align::left;
        const std::size_t start = end - (left ? column.width : std::min(cell.size(), column.width));
        line.resize(std::max(start, line.size() + gap), ' ');
        line += left && index + 1 == columns_.size() ? wrapped(cell, line.size()) : cell;
    }
    line.erase(line.find_last_not_of(' ') + 1);
    std::fprintf(out_, "%s\n", line.c_str());
    std::fflush(out_);
}

void Table::fit(const std::vector<Row>& rows) {
    for (const Row& row : rows) {
        for (std::size_t index = 0; index < std::min(row.size(), columns_.size()); ++index) {
            columns_[index].width = std::max(columns_[index].width, row[index].size());
        }
    }
}

void Table::print_all(const std::vector<Row>& rows) {
    fit(rows);
    print_header();
    for (const Row& row : rows) {
        print_row(row);
    }
}

std::string wrapped(std::string_view text, std::size_t indent) {
    constexpr std::size_t least_room = 24;
    const std::size_t room = page_width - std::min(indent, page_width - least_room);
    std::string lines;
    while (text.size() > room) {
        std::size_t space = text.rfind(' ', room);
        if (space == std::string_view::npos) {
            space = text.find(' '); // A word longer than the line stays whole.
        }
        if (space == std::string_view::npos) {
            break;
        }
        lines.append(text.substr(0, space)).append("\n").append(indent, ' ');
        text.remove_prefix(space + 1);
    }
    return lines.append(text);
}

} // namespace weft::tool

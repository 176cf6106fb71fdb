#include "select/calibration_text.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace weft {
namespace {

constexpr std::string_view signature = "weft-calibration";

Status garbled(const std::string& why) {
    return Status::error(WEFT_ERR_INVALID_ARGUMENT, why);
}

/// Takes the first word off a line.
std::string take_word(std::string_view& line) {
    const std::string_view word = line.substr(0, line.find(' '));
    line = trim(line.substr(word.size()));
    return std::string(word);
}

template <typename Number>
bool read_number(std::string_view word, Number& number) {
    const char* end = word.data() + word.size();
    const std::from_chars_result result = std::from_chars(word.data(), end, number);
    return result.ec == std::errc() && result.ptr == end;
}

/// Not printf, whose decimal point is the program's locale's.
std::string decimal(double nanoseconds) {
    std::array<char, 32> digits{};
    char* const first = digits.data();
    return {
        first,
        std::to_chars(first, first + digits.size(), nanoseconds, std::chars_format::fixed, 1).ptr};
}

struct Line {
    unsigned number;
    std::string_view text;
};

/// Without what an editor or a copy through another system adds, and without comments.
std::vector<Line> lines_that_count(std::string_view text) {
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    text.remove_prefix(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
    std::vector<Line> lines;
    for (unsigned number = 1; !text.empty(); ++number) {
        const std::string_view whole = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(whole.size() + 1, text.size()));
        if (const std::string_view line = trim(whole); !line.empty() && !line.starts_with('#')) {
            lines.push_back({number, line});
        }
    }
    return lines;
}

std::string checksum(std::span<const Line> lines) {
    std::string all;
    for (const Line& line : lines) {
        all.append(line.text).push_back('\n');
    }
    return short_digest(all);
}

Status check_frame(std::span<const Line> lines, bool is_blank) {
    std::string_view first = lines.empty() ? "" : lines.front().text;
    if (is_blank || (lines.size() == 1 && signature.starts_with(first))) {
        return garbled(lines.empty() ? "it is empty" : "it has been cut short");
    }
    if (take_word(first) != signature) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "it is not a calibration file");
    }
    std::uint64_t version = 0;
    if (!read_number(take_word(first), version) || version == 0) {
        return garbled("its first line has no version");
    }
    if (version > CalibrationText::version) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "its format is ", version,
                             ", from a later release, and this one reads up to ",
                             CalibrationText::version);
    }
    std::string_view last = lines.back().text;
    if (take_word(last) != "end") {
        return garbled("it has been cut short");
    }
    return last == checksum(lines.first(lines.size() - 1))
               ? Status()
               : garbled("it has been changed or garbled: its checksum is wrong");
}

/// Reads the lines between the first and the last, one by one.
class BodyReader {
public:
    explicit BodyReader(CalibrationText& result) : result_(result) {}

    Status read(std::string_view line) {
        const std::string key = take_word(line);
        if (key == "hardware" || key == "drivers") {
            (key == "hardware" ? result_.machine.hardware : result_.machine.drivers) = line;
            return {};
        }
        if (key == "situation") {
            return read_situation(line);
        }
        return key == "path" ? read_path(line) : read_timing(key, line);
    }

private:
    Status read_situation(std::string_view line) {
        const Situation situation{take_word(line), take_word(line), take_word(line),
                                  take_word(line), take_word(line)};
        const auto [place, is_new] = result_.calibration.situations.try_emplace(situation);
        paths_ = &place->second;
        path_.reset();
        return is_new && !situation.lane.empty() && line.empty()
                   ? Status()
                   : garbled("a situation has five words, and comes once");
    }

    Status read_path(std::string_view line) {
        path_ = PathName{take_word(line), take_word(line), std::string(line)};
        return paths_ != nullptr && !path_->transport.empty() && !paths_->contains(*path_)
                   ? Status()
                   : garbled("a path names a protocol and a transport, once in a situation");
    }

    Status read_timing(std::string_view size, std::string_view line) {
        Timing timing;
        if (!path_ || !read_number(size, timing.size) ||
            !read_number(take_word(line), timing.lone_ns) || !read_number(line, timing.stream_ns) ||
            !timing.is_plausible()) {
            return garbled("expected a size and two times, after a path");
        }
        std::vector<Timing>& timings = (*paths_)[*path_];
        if (timings.size() == Calibration::most_timings ||
            (!timings.empty() && timings.back().size >= timing.size)) {
            return garbled(
                concat("a path has up to ", Calibration::most_timings, " sizes, in rising order"));
        }
        timings.push_back(timing);
        return {};
    }

    CalibrationText& result_;
    Calibration::Paths* paths_ = nullptr;
    std::optional<PathName> path_;
};

} // namespace

Result<CalibrationText> CalibrationText::parse(std::string_view text) {
    const std::vector<Line> lines = lines_that_count(text);
    WEFT_TRY(check_frame(lines, trim(text).empty()));
    CalibrationText result;
    BodyReader reader(result);
    for (const Line& line : std::span(lines).subspan(1, lines.size() - 2)) {
        if (const Status read = reader.read(line.text); !read.ok()) {
            return garbled(concat("line ", line.number, ": ", read.message()));
        }
    }
    return result;
}

std::string CalibrationText::format() const {
    std::string text = concat(
        signature, " ", version, "\n",
        "# Written by weft-info --calibrate. Under each path: bytes, and the nanoseconds of\n"
        "# an operation alone and in a stream.\n",
        "hardware ", machine.hardware, "\ndrivers ", machine.drivers, "\n");
    for (const auto& [situation, paths] : calibration.situations) {
        text += concat("\nsituation ", situation.operation, " ", situation.local_memory, " ",
                       situation.remote_memory, " ", situation.peer, " ", situation.lane, "\n");
        for (const auto& [path, timings] : paths) {
            text += concat("path ", path.protocol, " ", path.transport, " ", path.device, "\n");
            for (const Timing& timing : timings) {
                text += concat("  ", timing.size, " ", decimal(timing.lone_ns), " ",
                               decimal(timing.stream_ns), "\n");
            }
        }
    }
    return concat(text, "\nend ", checksum(lines_that_count(text)), "\n");
}

bool CalibrationText::is_word(std::string_view name) {
    return !name.empty() && is_phrase(name) && name.find(' ') == std::string_view::npos;
}

bool CalibrationText::is_phrase(std::string_view name) {
    return trim(name) == name && std::none_of(name.begin(), name.end(), [](char letter) {
               return static_cast<unsigned char>(letter) < ' ';
           });
}

std::string short_digest(std::string_view text) {
    std::uint32_t hash = 0x811c9dc5;
    for (const char letter : text) {
        hash = (hash ^ static_cast<unsigned char>(letter)) * 0x01000193;
    }
    return format_hex(hash).substr(10);
}

} // namespace weft

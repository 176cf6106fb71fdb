// What people write or edit: the values of settings, settings files and calibration files.
#include "base/setting_value.hpp"
#include "base/settings.hpp"
#include "base/settings_file.hpp"
#include "base/text.hpp"
#include "fuzz/fuzz.hpp"
#include "select/calibration_text.hpp"

#include <cmath>

namespace weft::test::fuzz::setting_values {

void run(Input& input) {
    const SettingSpec& spec = core_settings()[input.below(core_settings().size())];
    const std::string_view text = input.text();
    const Result<SettingValue> value = parse_setting(spec, text);
    const Result<SettingValue> shouted = parse_setting(spec, concat(" ", upper_case(text), "\t"));
    CHECK_EQUAL(shouted.ok(), value.ok());
    if (!value.ok()) {
        CHECK_EQUAL(value.status().code(), WEFT_ERR_INVALID_SETTING);
        CHECK_CONTAINS(value.status().message(), "expected ");
        reach("a refused value");
        return;
    }
    CHECK(shouted->number == value->number && shouted->is_word == value->is_word);
    const bool is_time = spec.type == SettingType::duration;
    if (!value->is_word &&
        (is_time || spec.type == SettingType::size || spec.type == SettingType::number)) {
        CHECK(value->number >= spec.least && value->number <= spec.most);
        CHECK(!is_time || value->number <= INT64_MAX);
        const Result<SettingValue> plain =
            parse_setting(spec, concat(value->number, is_time ? "ns" : ""));
        CHECK(plain.ok() && plain->number == value->number);
        reach("a quantity");
    }
}

std::vector<std::string> seeds() {
    std::vector<std::string> all;
    char index = 0;
    for (const SettingSpec& spec : core_settings()) {
        all.push_back(index + std::string(spec.default_value));
        all.push_back(index++ + std::string(spec.type == SettingType::size ? "1.5 MiB" : "2.5h"));
    }
    return all;
}

const bool added = add_target({"setting", run, 20'000, {"a refused value", "a quantity"}, seeds});

} // namespace weft::test::fuzz::setting_values

namespace weft::test::fuzz::settings_files {

std::string outcome_of(std::string_view text) {
    const Result<std::vector<SettingLine>> lines = parse_settings_text(text);
    if (!lines.ok()) {
        CHECK(std::string_view(lines.status().message()).starts_with("line "));
        reach("a refused file");
        return lines.status().message();
    }
    std::string outcome;
    unsigned last = 0;
    for (const SettingLine& line : *lines) {
        CHECK(!line.name.empty() && line.number > std::exchange(last, line.number));
        CHECK(line.value.find_first_of(std::string_view("\r\n\0", 3)) == std::string::npos);
        outcome += concat(line.number, " ", line.name, "=", line.value, "\n");
        reach("a setting");
    }
    return outcome;
}

/// However an editor saves a text, it means the same.
void run(Input& input) {
    const std::string_view text = input.text();
    const std::string outcome = outcome_of(text);
    if (std::any_of(text.begin(), text.end(), [](char letter) {
            return (letter & 0x80) != 0 || letter == '\r' || letter == '\0';
        })) {
        return;
    }
    std::string windows = "\xef\xbb\xbf";
    std::string wide = "\xff\xfe";
    for (const char letter : text) {
        windows += letter == '\n' ? "\r\n" : std::string(1, letter);
        wide += {letter, '\0'};
    }
    CHECK_EQUAL(outcome_of(windows), outcome);
    CHECK_EQUAL(outcome_of(wide), outcome);
}

std::vector<std::string> seeds() {
    using namespace std::string_literals;
    return {"# Ours\nexport WEFT_LOG = 'info' # why\n\n; too\nstrict=\"y\"\n",
            "\xef\xbb\xbfLOG=\xe2\x80\x9cwarn\xe2\x80\x9d\xc2\xa0\r\n",
            "\xfe\xff\0A\0=\xd8\x3d\xde\x00\0\n"s};
}

const bool added =
    add_target({"settings-file", run, 5'000, {"a refused file", "a setting"}, seeds});

} // namespace weft::test::fuzz::settings_files

namespace weft::test::fuzz::calibrations {

/// Adds the last line, whose checksum a fuzzer would never find.
std::string sealed(std::string_view text) {
    std::string counted;
    for (const std::string& line : split(text, '\n')) {
        counted += line.starts_with('#') ? "" : line + '\n';
    }
    return concat(text, "\nend ", short_digest(counted), "\n");
}

void check_curves(const Calibration& calibration) {
    for (const auto& [situation, paths] : calibration.situations) {
        for (const auto& [path, timings] : paths) {
            CHECK(!timings.empty() && timings.size() <= Calibration::most_timings);
            std::vector<Curve::Point> points;
            for (const Timing& timing : timings) {
                CHECK(timing.is_plausible() &&
                      (points.empty() || points.back().size < timing.size));
                points.push_back({timing.size, timing.lone_ns});
            }
            const Curve curve = Curve::through(points);
            for (const std::uint64_t size : {std::uint64_t{0}, points.back().size, UINT64_MAX}) {
                CHECK(std::isfinite(curve.at(size)) && curve.at(size) >= 0);
            }
            reach("a curve");
        }
    }
}

void run(Input& input) {
    const bool seals = !input.one_in(4);
    const std::string_view text = input.text();
    const Result<CalibrationText> read =
        CalibrationText::parse(seals ? sealed(text) : std::string(text));
    if (!read.ok()) {
        check_failure(read.status().code(), read.status().message());
        reach("a refused file");
        return;
    }
    check_curves(read->calibration);
    // Writing rounds the times, and after that nothing changes.
    const std::string written = read->format();
    const Result<CalibrationText> again = CalibrationText::parse(written);
    CHECK_EQUAL(std::string(again.status().message()), "");
    CHECK_EQUAL(again->format(), written);
}

std::vector<std::string> seeds() {
    CalibrationText text{{"a processor", "a driver"}, {}};
    text.calibration.situations[{"send", "host", "host", "this-host", "shm"}] = {
        {{"eager", "shm", "memory"}, {{8, 90, 20.5}, {4096, 700, 300}}},
        {{"striped", "verbs", "2 rails"}, {{1 << 20, 1e5, 5e4}}}};
    const std::string whole = text.format();
    return {'\3' + whole, '\0' + whole.substr(0, whole.rfind("\nend"))};
}

const bool added = add_target({"calibration", run, 5'000, {"a refused file", "a curve"}, seeds});

} // namespace weft::test::fuzz::calibrations

#include "base/settings.hpp"

#include "base/setting_value.hpp"
#include "base/settings_file.hpp"
#include "base/text.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

namespace weft {
namespace {

constexpr std::string_view prefix = "WEFT_";
constexpr const char* file_setting = "WEFT_CONFIG_FILE";

std::string full_name(std::string_view given) {
    const std::string name = upper_case(trim(given));
    return name.starts_with(prefix) ? name : concat(prefix, name);
}

} // namespace

Settings::Pairs Settings::process_environment() {
    Pairs pairs;
    if (getauxval(AT_SECURE) != 0 || environ == nullptr) {
        return pairs;
    }
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const std::size_t equals = text.find('=');
        if (equals != std::string_view::npos &&
            upper_case(text.substr(0, prefix.size())) == prefix) {
            pairs.emplace_back(text.substr(0, equals), text.substr(equals + 1));
        }
    }
    return pairs;
}

Result<Settings> Settings::load(const Pairs& environment, const Pairs& program) {
    Settings settings;
    settings.give(environment, "environment", "in the environment");
    settings.give(program, "program", "by the program");
    if (const auto file = settings.given_.find(file_setting); file != settings.given_.end()) {
        WEFT_TRY(settings.give_file(file->second.value));
    }
    WEFT_TRY(settings.add(core_settings()));
    return settings;
}

void Settings::give(const Pairs& pairs, const char* source, const std::string& where) {
    for (const auto& [name, value] : pairs) {
        given_[full_name(name)] = {std::string(trim(value)), source, where};
    }
}

Status Settings::give_file(const std::string& path) {
    if (path.empty()) {
        return {};
    }
    const Result<std::vector<SettingLine>> lines = read_settings_file(path);
    if (!lines.ok()) {
        return Status::error(lines.status().code(), file_setting, "=", path, ": ",
                             lines.status().message());
    }
    // Backwards, so that the last line wins, as in a shell; and what is already there stays.
    for (auto line = lines->rbegin(); line != lines->rend(); ++line) {
        given_.try_emplace(full_name(line->name),
                           Given{std::string(trim(line->value)), "file",
                                 concat("in ", path, ", line ", line->number)});
    }
    return {};
}

Status Settings::add(std::span<const SettingSpec> specs) {
    for (const SettingSpec& spec : specs) {
        if (find(spec.name) != nullptr) {
            continue;
        }
        const auto given = given_.find(spec.name);
        const bool is_set = given != given_.end() && !given->second.value.empty();
        const std::string text = is_set ? given->second.value : spec.default_value;
        Result<SettingValue> value = parse_setting(spec, text);
        if (!value.ok()) {
            return Status::error(WEFT_ERR_INVALID_SETTING, spec.name, "=", text, " (set ",
                                 is_set ? given->second.where : "by default",
                                 "): ", value.status().message());
        }
        rows_.push_back({spec, std::move(*value), describe_setting_type(spec),
                         is_set ? given->second.source : "default"});
    }
    return {};
}

std::vector<std::string> Settings::unknown_names() const {
    std::vector<std::string> known;
    for (const Row& row : rows_) {
        known.emplace_back(row.spec.name);
    }
    std::vector<std::string> warnings;
    for (const auto& [name, given] : given_) {
        if (find(name) == nullptr) {
            warnings.push_back(
                concat(name, ", set ", given.where, ", is not a setting", suggestion(name, known)));
        }
    }
    return warnings;
}

const Settings::Row* Settings::find(std::string_view name) const {
    const auto row = std::find_if(rows_.begin(), rows_.end(),
                                  [&](const Row& known) { return known.spec.name == name; });
    return row == rows_.end() ? nullptr : &*row;
}

const SettingValue& Settings::operator[](std::string_view name) const {
    const Row* row = find(name);
    if (row == nullptr) {
        throw std::out_of_range(concat("there is no setting ", name));
    }
    return row->value;
}

} // namespace weft

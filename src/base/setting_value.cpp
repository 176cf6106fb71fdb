#include "base/setting_value.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace weft {
namespace {

__extension__ using Wide = unsigned __int128;

struct Unit {
    std::string_view spellings; ///< Each between bars.
    std::uint64_t scale;
};

constexpr std::array<Unit, 1> no_units = {{{"||", 1}}};
constexpr std::array<Unit, 5> size_units = {{
    {"||b|byte|bytes|", 1},
    {"|k|kb|ki|kib|", std::uint64_t{1} << 10},
    {"|m|mb|mi|mib|", std::uint64_t{1} << 20},
    {"|g|gb|gi|gib|", std::uint64_t{1} << 30},
    {"|t|tb|ti|tib|", std::uint64_t{1} << 40},
}};
constexpr std::array<Unit, 6> time_units = {{
    {"|ns|", 1},
    {"|us|usec|", 1'000},
    {"|ms|msec|", 1'000'000},
    {"||s|sec|second|seconds|", 1'000'000'000},
    {"|m|min|minute|minutes|", 60'000'000'000},
    {"|h|hour|hours|", 3'600'000'000'000},
}};

bool is_among(std::string_view word, std::string_view spellings) {
    return word.find('|') == std::string_view::npos &&
           spellings.find(concat("|", word, "|")) != std::string_view::npos;
}

/// Reads "1.5 k". A fraction needs a unit that can be divided.
std::optional<std::uint64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
    constexpr int most_digits = 24; // More would overflow even 128 bits, once scaled.
    Wide digits = 0;
    Wide divisor = 1;
    int count = 0;
    bool after_point = false;
    for (; !text.empty(); text.remove_prefix(1)) {
        if (text.front() == '.' && !after_point) {
            after_point = true;
        } else if (text.front() >= '0' && text.front() <= '9' && count < most_digits) {
            digits = digits * 10 + static_cast<unsigned>(text.front() - '0');
            divisor *= after_point ? 10 : 1;
            ++count;
        } else {
            break;
        }
    }
    const auto unit = std::find_if(units.begin(), units.end(), [&](const Unit& known) {
        return is_among(trim(text), known.spellings);
    });
    if (count == 0 || unit == units.end() || (after_point && unit->scale == 1)) {
        return std::nullopt;
    }
    const Wide value = digits * unit->scale / divisor;
    return value > UINT64_MAX ? std::nullopt : std::optional(static_cast<std::uint64_t>(value));
}

Status expected(const std::string& what) {
    return Status::error(WEFT_ERR_INVALID_SETTING, "expected ", what);
}

std::string format_quantity(SettingType type, std::uint64_t value) {
    if (type == SettingType::duration) {
        return format_time(static_cast<double>(value));
    }
    return type == SettingType::size ? format_bytes(value) : std::to_string(value);
}

Status read_quantity(const SettingSpec& spec, const std::string& word, SettingValue& value) {
    if (spec.words != nullptr && word == spec.words) {
        value.is_word = true;
        return {};
    }
    std::span<const Unit> units = no_units;
    std::string example = "a whole number";
    if (spec.type == SettingType::size) {
        units = size_units;
        example = "a size such as 4096, 64k or 1.5MiB";
    } else if (spec.type == SettingType::duration) {
        units = time_units;
        example = "a time such as 50us, 200ms or 30s";
    }
    const std::optional<std::uint64_t> number = parse_quantity(word, units);
    if (!number) {
        return expected(spec.words == nullptr ? example : concat(example, ", or ", spec.words));
    }
    if (*number < spec.least) {
        return expected("at least " + format_quantity(spec.type, spec.least));
    }
    if (*number > spec.most) {
        return expected("at most " + format_quantity(spec.type, spec.most));
    }
    value.number = *number;
    return {};
}

Status read_flag(const std::string& word, SettingValue& value) {
    const std::optional<bool> truth = truth_of(word);
    if (!truth) {
        return expected("yes or no");
    }
    value.number = *truth ? 1 : 0;
    return {};
}

Status read_choice(const SettingSpec& spec, const std::string& word, SettingValue& value) {
    const std::vector<std::string> choices = split(lower_case(spec.words), '|');
    // A choice such as "yes" or "off" may be spelled in every way that a flag may.
    const std::optional<bool> truth = truth_of(word);
    const auto found = std::ranges::find_if(choices, [&](const std::string& choice) {
        return truth ? truth_of(choice) == truth : choice == word;
    });
    if (found == choices.end()) {
        return expected("one of " + describe_setting_type(spec));
    }
    value.number = static_cast<std::uint64_t>(found - choices.begin());
    return {};
}

} // namespace

std::optional<bool> truth_of(const std::string& word) {
    if (is_among(word, "|y|yes|on|true|1|")) {
        return true;
    }
    return is_among(word, "|n|no|off|false|0|") ? std::optional(false) : std::nullopt;
}

Result<SettingValue> parse_setting(const SettingSpec& spec, std::string_view text) {
    SettingValue value;
    value.text = trim(text);
    const std::string word = lower_case(value.text);
    switch (spec.type) {
    case SettingType::flag:
        WEFT_TRY(read_flag(word, value));
        break;
    case SettingType::choice:
        WEFT_TRY(read_choice(spec, word, value));
        break;
    case SettingType::number:
    case SettingType::size:
    case SettingType::duration:
        WEFT_TRY(read_quantity(spec, word, value));
        break;
    case SettingType::text:
    case SettingType::secret:
        break;
    }
    return value;
}

std::string describe_setting_type(const SettingSpec& spec) {
    const std::string alternative = spec.words == nullptr ? "" : concat(" or ", spec.words);
    switch (spec.type) {
    case SettingType::flag:
        return "yes/no";
    case SettingType::choice:
        return join(split(spec.words, '|'), ", ");
    case SettingType::number:
        return "number" + alternative;
    case SettingType::size:
        return "size" + alternative;
    case SettingType::duration:
        return "duration" + alternative;
    case SettingType::secret:
        return "secret";
    case SettingType::text:
        break;
    }
    return "text";
}

} // namespace weft

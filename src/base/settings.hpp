// One context's settings: the typed table, filled from a file, the environment and the program.
#pragma once

#include <weft/transport/module.hpp>

#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace weft {

/// Weft's own rows. Modules add theirs.
std::span<const SettingSpec> core_settings();

class Settings {
public:
    using Pairs = std::vector<std::pair<std::string, std::string>>;

    struct Row {
        SettingSpec spec;
        SettingValue value;
        std::string type;
        const char* source = "default";
    };

    /// Collects what was given, and reads the core rows. Later sources win: the file, the
    /// environment, the program. An empty value stands for the default.
    static Result<Settings> load(const Pairs& environment, const Pairs& program);

    /// The WEFT_* variables of this process; none if it runs with raised privileges.
    static Pairs process_environment();

    /// Reads more rows. A bad value fails by name.
    Status add(std::span<const SettingSpec> specs);

    /// A warning for each name that was given and that no row has.
    [[nodiscard]] std::vector<std::string> unknown_names() const;

    /// The name must be a row's.
    [[nodiscard]] const SettingValue& operator[](std::string_view name) const;

    [[nodiscard]] Duration duration(std::string_view name) const {
        return Duration(static_cast<Duration::rep>((*this)[name].number));
    }

    [[nodiscard]] const std::deque<Row>& rows() const { return rows_; }

private:
    struct Given {
        std::string value;
        const char* source;
        std::string where;
    };

    void give(const Pairs& pairs, const char* source, const std::string& where);
    Status give_file(const std::string& path);
    [[nodiscard]] const Row* find(std::string_view name) const;

    std::map<std::string, Given> given_;
    std::deque<Row> rows_;
};

} // namespace weft

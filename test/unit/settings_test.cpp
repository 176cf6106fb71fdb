// Settings as people write them: values, files, and which source wins.
#include "base/setting_value.hpp"
#include "base/settings.hpp"
#include "base/settings_file.hpp"
#include "support/harness.hpp"

#include <sys/mman.h>

#include <random>
#include <set>

using namespace weft;
using namespace weft::test;
using namespace std::string_literals;

namespace {

constexpr SettingSpec flag{"WEFT_FLAG", SettingType::flag, "no", ""};
constexpr SettingSpec number{"WEFT_NUMBER", SettingType::number, "5", "", nullptr, 2, 1000};
constexpr SettingSpec size{"WEFT_SIZE", SettingType::size, "auto", "", "auto"};
constexpr SettingSpec duration{"WEFT_TIME", SettingType::duration, "1s", ""};
constexpr SettingSpec choice{"WEFT_CHOICE", SettingType::choice, "LOC", "", "LOC|NVL|SYS"};

void check_reads(const SettingSpec& spec, std::initializer_list<const char*> texts,
                 std::uint64_t wanted) {
    for (const char* text : texts) {
        set_subject(text);
        const Result<SettingValue> value = parse_setting(spec, text);
        CHECK(value.ok() && !value->is_word);
        CHECK_EQUAL(value->number, wanted);
    }
}

void check_refuses(const SettingSpec& spec, std::initializer_list<const char*> texts,
                   const char* hint) {
    for (const char* text : texts) {
        set_subject(text);
        const Result<SettingValue> value = parse_setting(spec, text);
        CHECK_EQUAL(value.status().code(), WEFT_ERR_INVALID_SETTING);
        CHECK_CONTAINS(value.status().message(), hint);
    }
}

/// "LINE:NAME=value;" for each setting, or the error.
std::string read(std::string_view content) {
    const auto lines = parse_settings_text(content);
    std::string text = lines.status().message();
    for (const SettingLine& line : lines.ok() ? *lines : std::vector<SettingLine>()) {
        text += concat(line.number, ":", line.name, "=", line.value, ";");
    }
    return text;
}

std::string as_utf16(std::u16string_view text, bool little) {
    std::string bytes;
    for (const char16_t unit : u"\ufeff" + std::u16string(text)) {
        bytes += static_cast<char>(little ? unit : unit >> 8U);
        bytes += static_cast<char>(little ? unit >> 8U : unit);
    }
    return bytes;
}

/// The path of a file that goes with the process.
std::string file_of(std::string_view content) {
    const int fd = memfd_create("settings", 0);
    CHECK(write(fd, content.data(), content.size()) == static_cast<ssize_t>(content.size()));
    return concat("/proc/self/fd/", fd);
}

} // namespace

WEFT_TEST(settings_take_each_common_spelling) {
    check_reads(flag, {"y", "YES", " on ", "True", "1"}, 1);
    check_reads(flag, {"n", "No", "OFF", "false", "\t0"}, 0);
    check_reads(number, {"1000", " 01000 "}, 1000);
    check_reads(size, {"65536", "64k", "64K", "64KB", "64KiB", "64 kib", "65536 bytes", "0.0625M"},
                65536);
    check_reads(size, {"1.5GiB", "1536m"}, std::uint64_t{3} << 29U);
    check_reads(size, {"18446744073709551615"}, UINT64_MAX);
    check_reads(duration, {"90", "90s", "1.5m", "1.5 min", "90000MS", "0.025h"}, 90'000'000'000);
    check_reads(duration, {"500ns", "0.5us", ".5 usec"}, 500);
    check_reads(choice, {"SYS", " sys"}, 2);
    constexpr SettingSpec wish{"WEFT_WISH", SettingType::choice, "auto", "", "auto|yes|no"};
    check_reads(wish, {"yes", "Y", "on", "1"}, 1);
    check_reads(wish, {"no", "n", "OFF", "0"}, 2);
    CHECK(parse_setting(size, " Auto ")->is_word);
}

WEFT_TEST(settings_refuse_the_rest_and_say_what_is_expected) {
    check_refuses(flag, {"", "2", "ye", "y|yes", "yes please"}, "yes or no");
    check_refuses(number, {"-3", "3.5", "3k", "0x10", "1e3", "3 4"}, "whole number");
    check_refuses(number, {"1"}, "at least 2");
    check_refuses(number, {"1001"}, "at most 1000");
    check_refuses(size,
                  {"k", ".", "1.5", "1..5k", "1,5k", "64kk", "-1", "18446744073709551616",
                   "16777216T", "9999999999999999999999999999999999999999999"},
                  "or auto");
    check_refuses(duration, {"soon", "5 parsecs", "0.5ns", "auto"}, "a time such as");
    check_refuses(choice, {"SY", "1", "LOC|NVL"}, "LOC, NVL, SYS");
}

WEFT_TEST(settings_table_is_well_formed) {
    std::set<std::string> names;
    for (const SettingSpec& spec : core_settings()) {
        set_subject(spec.name);
        CHECK(std::string_view(spec.name).starts_with("WEFT_") && names.insert(spec.name).second);
        CHECK(parse_setting(spec, spec.default_value).ok());
        CHECK(std::string_view(spec.help).ends_with('.'));
        // A longer time would turn negative as a Duration.
        CHECK(spec.type != SettingType::duration || spec.most <= INT64_MAX);
    }
}

WEFT_TEST(settings_files_are_read_as_people_save_them) {
    CHECK_EQUAL(read(""), "");
    CHECK_EQUAL(read("# a\n\n ; b\nA=1\r\n b = two words # c\rexport C='x # y' # d\nD=\nE=a#b=c"),
                "4:A=1;5:b=two words;6:C=x # y;7:D=;8:E=a#b=c;");
    CHECK_EQUAL(read("\xef\xbb\xbf"
                     "A=1"),
                "1:A=1;");
    CHECK_EQUAL(read("A\u00a0=\u00a0\u201cx y\u201d"), "1:A=x y;");
    for (const bool little : {false, true}) {
        CHECK_EQUAL(read(as_utf16(u"A=1\r\nB=/\u00e9\u20ac\U0001F600\r\n", little)),
                    "1:A=1;2:B=/\u00e9\u20ac\U0001F600;");
    }
    CHECK_CONTAINS(read("A=1\nB 2"), "line 2: expected NAME=value");
    CHECK_CONTAINS(read("=1"), "line 1: expected NAME=value");
    CHECK_CONTAINS(read("\r\n\r\nA=\"1"), "line 3: the quote is not closed");
    CHECK_CONTAINS(read("A='1' 2"), "after the closing quote");
    CHECK_CONTAINS(read("A\0=\0001\0"s), "not text");
}

WEFT_TEST(settings_files_of_random_pieces_parse_or_name_a_line) {
    const std::vector<std::string> pieces = {
        "A",       "A=",  "=",        " ",        "\n",       "\r",   "#",    "\"",  "'",
        "export ", "\0"s, "\xff\xfe", "\xfe\xff", "\xe2\x80", "\x9c", "\xd8", "\xdc"};
    std::mt19937 random(1);
    int parsed = 0;
    for (int round = 0; round < 50'000; ++round) {
        std::string content;
        for (auto left = random() % 9; left > 0; --left) {
            content += pieces[random() % pieces.size()];
        }
        const auto lines = parse_settings_text(content);
        CHECK(lines.ok() || std::string_view(lines.status().message()).starts_with("line "));
        for (const SettingLine& line : lines.ok() ? *lines : std::vector<SettingLine>()) {
            CHECK(!line.name.empty() && line.value.find_first_of("\r\n\0"s) == std::string::npos);
            ++parsed;
        }
    }
    CHECK(parsed > 500);
}

WEFT_TEST(settings_of_the_program_beat_the_environment_which_beats_the_file) {
    const std::string path =
        file_of("log=error\nLOG=info\nSTRICT=y\nSTATS=y\nSPIN_TIME=1ms\nSIZE=big\n");
    Result<Settings> loaded = Settings::load({{"WEFT_CONFIG_FILE", path},
                                              {"WEFT_STRICT", "n"},
                                              {"weft_stats", "n"},
                                              {"WEFT_SPIN_TIME", ""}},
                                             {{"stats", "on"}});
    CHECK(loaded.ok());
    Settings& settings = *loaded;
    CHECK_EQUAL(settings["WEFT_LOG"].text, "info");
    CHECK_EQUAL(settings["WEFT_STRICT"].number, 0U);
    CHECK_EQUAL(settings["WEFT_STATS"].text, "on");
    CHECK_EQUAL(settings["WEFT_SPIN_TIME"].text, "50us");

    // A module's rows are read when it loads.
    CHECK_EQUAL(settings.unknown_names().size(), 1U);
    const Status added = settings.add({&size, 1});
    CHECK_CONTAINS(added.message(), "WEFT_SIZE=big (set in " + path + ", line 6)");
}

WEFT_TEST(settings_name_the_nearest_match_of_an_unknown_name) {
    const auto settings = Settings::load({{"WEFT_STRIKT", "y"}, {"WEFT_ZEBRA_CROSSING", "1"}}, {});
    const std::vector<std::string> warnings = settings->unknown_names();
    CHECK_EQUAL(warnings.size(), 2U);
    CHECK_CONTAINS(warnings[0], "did you mean WEFT_STRICT?");
    CHECK(warnings[1].ends_with("is not a setting"));
}

WEFT_TEST(settings_files_that_cannot_be_read_are_named) {
    for (const std::string& path : {"/no/such/file"s, "/"s, "/dev/zero"s, file_of("LOG")}) {
        const Result<Settings> settings = Settings::load({}, {{"CONFIG_FILE", path}});
        CHECK_EQUAL(settings.status().code(), WEFT_ERR_INVALID_SETTING);
        CHECK_CONTAINS(settings.status().message(), "WEFT_CONFIG_FILE=" + path);
    }
}

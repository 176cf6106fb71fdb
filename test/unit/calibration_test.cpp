// Measured times: their curves, what they do to a ranking, their text, and whose they are.
#include "base/file.hpp"
#include "select/calibration_text.hpp"
#include "support/harness.hpp"
#include "support/scratch.hpp"

#include <cmath>
#include <random>

using namespace weft;
using namespace weft::test;

namespace {

const Situation sending{"send", "host", "host", "this-host", "ring"};

Candidate candidate(const char* protocol, double estimate_ns) {
    Candidate made;
    made.protocol = protocol;
    made.transport = "wire";
    made.device = "port 1";
    made.time = Curve().plus(estimate_ns);
    return made;
}

/// Alone, reading wins from 2,001 bytes on; in a stream, never.
Calibration two_paths() {
    return {{{sending,
              {{{"eager", "wire", "port 1"}, {{1000, 100, 10}, {3000, 500, 30}}},
               {{"read", "wire", "port 1"}, {{1000, 300, 50}, {3000, 300, 50}}}}}}};
}

Ranking ranked(std::vector<Candidate> candidates, Pace pace = Pace::lone) {
    two_paths().apply(sending, pace, candidates);
    return rank(std::move(candidates), false);
}

/// As the first release writes it. Every later one must read this very text.
constexpr std::string_view first_format = R"(weft-calibration 1
# Written by weft-info --calibrate. Under each path: bytes, and the nanoseconds of
# an operation alone and in a stream.
hardware Some CPU; CPUs 0-7
drivers Linux 6.1.0

situation send host host this-host ring
path eager wire port 1
  1000 100.0 10.0
  3000 500.0 30.0
path read wire port 1
  1000 300.0 50.0
  3000 300.0 50.0

end c26db3ac
)";

const CalibrationText first_contents{{"Some CPU; CPUs 0-7", "Linux 6.1.0"}, two_paths()};

/// A text with this body and the right checksum.
Result<CalibrationText> parse_sealed(const std::string& body) {
    const std::string text = "weft-calibration 1\n" + body;
    return CalibrationText::parse(text + "end " + short_digest(text));
}

} // namespace

WEFT_TEST(a_measured_curve_passes_through_its_points) {
    const std::vector<Curve::Point> points = {{100, 50}, {200, 150}, {400, 100}};
    const Curve curve = Curve::through(points);
    for (const auto& [size, ns] : {std::pair(0U, 50.0),
                                   {100, 50},
                                   {150, 100},
                                   {200, 150},
                                   {300, 125},
                                   {400, 100},
                                   {4000, 1000}}) {
        CHECK_EQUAL(curve.at(size), ns);
    }
}

WEFT_TEST(measurements_overrule_estimates_for_each_pace) {
    const std::vector<Candidate> both = {candidate("eager", 9), candidate("runt-read", 1)};
    const Ranking lone = ranked(both);
    CHECK(lone.at(0).winner == 0 && lone.at(2000).winner == 0 && lone.at(2001).winner == 1);
    CHECK_EQUAL(lone.at(any_size).winner, 1U);
    CHECK_EQUAL(ranked(both, Pace::stream).thresholds.size(), 1U);
    CHECK_EQUAL(ranked(both, Pace::stream).at(5000).winner, 0U);
    CHECK(std::abs(ranked(both, Pace::either).candidates[1].predicted().at(2000) - 122.47) < 0.01);
}

WEFT_TEST(measurements_count_only_if_every_usable_path_has_them) {
    std::vector<Candidate> three = {candidate("eager", 9), candidate("read", 1),
                                    candidate("write", 5)};
    CHECK_EQUAL(ranked(three).at(0).winner, 1U);
    CHECK(!ranked(three).candidates[0].measured);
    three[2].verdict = Estimate::Verdict::unsuitable;
    CHECK_EQUAL(ranked(three).at(0).winner, 0U);
}

WEFT_TEST(measurements_do_not_make_an_obstructed_path_look_missed) {
    std::vector<Candidate> both = {candidate("eager", 9), candidate("write", 5)};
    both[1].verdict = Estimate::Verdict::obstructed;
    CHECK_EQUAL(ranked(both).at(3000).missed, Threshold::none);
    both[1].time = Curve().plus(3);
    CHECK_EQUAL(ranked(both).at(3000).missed, 1U);
}

WEFT_TEST(a_measured_ranking_agrees_with_a_search) {
    std::mt19937_64 random(8);
    for (int round = 0; round < 300; ++round) {
        std::vector<Candidate> candidates(5);
        for (Candidate& each : candidates) {
            std::vector<Curve::Point> points;
            for (std::uint64_t size = 1 + random() % 50; size < 3000; size += 1 + random() % 700) {
                points.push_back({size, static_cast<double>(1 + random() % 1000)});
            }
            each.measured = Curve::through(points);
        }
        const Ranking ranking = rank(candidates, false);
        for (std::uint64_t size = 0; size < 4000; size += 1 + random() % 8) {
            const double chosen = candidates[ranking.at(size).winner].predicted().at(size);
            for (const Candidate& other : candidates) {
                CHECK(chosen <= other.predicted().at(size) + 1e-6);
            }
        }
    }
}

WEFT_TEST(a_forced_path_wins_wherever_it_can_be_used) {
    std::vector<Candidate> both = {candidate("eager", 1), candidate("read", 9)};
    both[1].forced = true;
    both[1].direct = false;
    both[1].least = 10;
    const Ranking ranking = rank(both, true);
    CHECK(ranking.at(9).winner == 0 && ranking.at(10).winner == 1);
}

WEFT_TEST(stripes_of_as_many_rails_are_one_path) {
    CHECK(PathName::of("runt-striped-read", "wire", "a+b") ==
          PathName::of("striped-read", "wire", "c+a"));
    CHECK(PathName::of("striped", "wire", "a+b") != PathName::of("striped", "wire", "a+b+c"));
}

WEFT_TEST(the_first_format_of_a_calibration_opens_whole) {
    const Result<CalibrationText> read = CalibrationText::parse(first_format);
    CHECK_EQUAL(std::string(read.status().message()), "");
    CHECK(*read == first_contents);
    CHECK_EQUAL(first_contents.format(), first_format);
}

WEFT_TEST(a_calibration_survives_an_editor) {
    std::string text = "\xef\xbb\xbf# From node 7\r\n";
    for (const char letter : first_format) {
        text += letter == '\n' ? std::string(" \r\n\r\n") : std::string(1, letter);
    }
    const Result<CalibrationText> read = CalibrationText::parse(text);
    CHECK(read.ok() && *read == first_contents);
}

WEFT_TEST(a_cut_or_garbled_calibration_is_never_misread) {
    for (std::size_t length = 0; length + 1 < first_format.size(); ++length) {
        CHECK_EQUAL(CalibrationText::parse(first_format.substr(0, length)).status().code(),
                    WEFT_ERR_INVALID_ARGUMENT);
    }
    std::mt19937_64 random(9);
    for (int round = 0; round < 5'000; ++round) {
        std::string text(first_format);
        for (std::uint64_t left = 1 + random() % 3; left > 0; --left) {
            text[random() % text.size()] = static_cast<char>(random());
        }
        const Result<CalibrationText> read = CalibrationText::parse(text);
        CHECK(!read.ok() || *read == first_contents);
    }
}

WEFT_TEST(a_calibration_that_makes_no_sense_names_its_line) {
    const std::string start = "situation a b c d e\npath p t d\n";
    CHECK(parse_sealed(start + "8 1 1\n").ok());
    for (const char* line :
         {"8 nan 1", "8 1 inf", "8 -1 1", "8 0 1", "0 1 1", "8 1", "8 1 1 1",
          "99999999999999999999 1 1", "path p", "situation a b c d e", "situation a b c", "what"}) {
        set_subject(line);
        CHECK_CONTAINS(parse_sealed(start + line + "\n").status().message(), "line 4: ");
    }
    CHECK_CONTAINS(parse_sealed("8 1 1\n").status().message(), "line 2: ");
    CHECK_CONTAINS(parse_sealed("path p t d\n").status().message(), "line 2: ");
    CHECK_CONTAINS(parse_sealed(start + "8 1 1\n8 1 1\n").status().message(), "rising order");
    std::string many = start;
    for (std::size_t size = 1; size <= Calibration::most_timings + 1; ++size) {
        many += show(size) + " 1 1\n";
    }
    CHECK_CONTAINS(parse_sealed(many).status().message(), "up to 64 sizes");
    CHECK_CONTAINS(CalibrationText::parse("weft-calibration 2\n").status().message(),
                   "later release");
}

WEFT_TEST(a_machine_is_known_by_its_devices_and_their_drivers) {
    const Scratch sysfs;
    const auto add_device = [&](const std::string& name, const char* pci_class, const char* id) {
        const std::string folder = "bus/pci/devices/" + name;
        sysfs.write(folder + "/class", pci_class);
        sysfs.write(folder + "/vendor", "0x10de\n");
        sysfs.write(folder + "/device", id);
    };
    sysfs.write("devices/system/cpu/present", "0-15\n");
    add_device("gpu0", "0x030200\n", "0x2330\n");
    sysfs.write("drivers/nvidia/module/version", "580.1\n");
    std::filesystem::create_symlink(sysfs.path("drivers/nvidia"),
                                    sysfs.path("bus/pci/devices/gpu0/driver"));
    const MachineIdentity first = MachineIdentity::read(sysfs.path());
    CHECK(first.hardware.ends_with("; CPUs 0-15; 0x10de:0x2330"));
    CHECK(first.drivers.starts_with("Linux ") && first.drivers.ends_with("; nvidia 580.1"));

    add_device("gpu1", "0x030200\n", "0x2330\n");
    add_device("disk", "0x010802\n", "0x0001\n");
    CHECK(MachineIdentity::read(sysfs.path()) == first);
    sysfs.write("drivers/nvidia/module/version", "590.2\n");
    CHECK_EQUAL(MachineIdentity::read(sysfs.path()).hardware, first.hardware);
    CHECK(MachineIdentity::read(sysfs.path()).drivers != first.drivers);
}

WEFT_TEST(a_replaced_file_keeps_its_link_and_leaves_no_draft) {
    const Scratch folder;
    folder.write("real", "old");
    std::filesystem::create_symlink("real", folder.path("link"));
    CHECK(replace_file(folder.path("link"), "new").ok());
    CHECK_EQUAL(folder.read("real"), "new");
    folder.write("full/file", "");
    CHECK(!replace_file(folder.path("full"), "new").ok());
    CHECK_EQUAL(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 3);
}

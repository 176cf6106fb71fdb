// The program that holds all the targets. It stands in for the harness, so that a failed check
// aborts and libFuzzer keeps the input.
//
//   weft-fuzz --list                     each target, and its runs in `make check`
//   weft-fuzz TARGET --seed FOLDER       writes the inputs to start from
//   weft-fuzz TARGET [ARGUMENT...]       libFuzzer's flags, and folders or files of inputs
#include "fuzz/fuzz.hpp"

#include <weft/weft.h>

#include <cstdio>
#include <fstream>
#include <map>
#include <random>

/// A peer may announce a message of any length, and Weft must cope with being refused that much.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the runtime chose the name.
extern "C" const char* __asan_default_options() {
    return "allocator_may_return_null=1:max_allocation_size_mb=128:quarantine_size_mb=32";
}

namespace weft::test {

void fail_at(const char* file, int line, const std::string& message) {
    std::fprintf(stderr, "ERROR: %s:%d: %s\n", file, line, message.c_str());
    std::abort();
}

void skip(const std::string& reason) {
    FAIL("a target cannot skip: " + reason);
}

void check_contains(std::string_view text, std::string_view part, const char* file, int line) {
    if (text.find(part) == std::string_view::npos) {
        fail_at(file, line, concat("\"", text, "\" lacks \"", part, "\""));
    }
}

} // namespace weft::test

namespace weft::test::fuzz {
namespace {

std::map<std::string, Target>& targets() {
    static std::map<std::string, Target> all;
    return all;
}

const Target* chosen = nullptr;
std::map<std::string, std::uint64_t> reached;

std::vector<std::string> random_seeds() {
    std::mt19937 random(1);
    std::vector<std::string> seeds = {std::string(512, '\0')};
    for (unsigned index = 0; index < 96; ++index) {
        std::string& seed = seeds.emplace_back(64 + 4 * index, '\0');
        for (char& byte : seed) {
            byte = static_cast<char>(random());
        }
    }
    return seeds;
}

void write_seeds(const std::string& folder) {
    int number = 0;
    for (const std::string& seed : chosen->seeds != nullptr ? chosen->seeds() : random_seeds()) {
        CHECK((std::ofstream(concat(folder, "/seed-", number++)) << seed).good());
    }
}

void tell_milestones() {
    for (const std::string& milestone : chosen->milestones) {
        std::fprintf(stderr, "reached %s times: %s\n", show(reached[milestone]).c_str(),
                     milestone.c_str());
    }
}

} // namespace

void Input::garble(std::vector<std::byte>& bytes, std::size_t odds) {
    if (!one_in(odds)) {
        return;
    }
    const std::size_t how = below(6);
    if (how == 5 || bytes.empty()) {
        bytes.resize(below(std::min<std::size_t>(bytes.size() + 9, 65'536)));
        return;
    }
    const std::size_t at = below(std::min<std::size_t>(bytes.size(), 65'536));
    if (how < 2) {
        bytes[at] ^= std::byte{1} << below(8);
        return;
    }
    const std::size_t width = among<std::size_t>({8, 4, 2, 1});
    const std::uint64_t top = std::uint64_t{1} << (8 * width - 1);
    const std::uint64_t value =
        how == 4 ? any<std::uint64_t>() : among<std::uint64_t>({0, top - 1, top, ~0ULL, ~7ULL});
    const std::size_t start = at / width * width;
    std::memcpy(&bytes[start], &value, std::min(width, bytes.size() - start));
}

bool add_target(Target target) {
    return targets().emplace(target.name, target).second;
}

void reach(const std::string& milestone) {
    ++reached[milestone];
}

void check_failure(weft_status code, const char* text, Where where) {
    if (code >= WEFT_AGAIN || std::string_view(weft_status_string(code)) == "unknown status") {
        where.blame(concat("a failure has the status ", int{code}));
    }
    if (text == nullptr || *text == '\0') {
        where.blame("a failure has no text");
    }
}

} // namespace weft::test::fuzz

using namespace weft::test::fuzz;

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
    const std::vector<std::string> words(*arguments + 1, *arguments + *count);
    if (words.empty() || !targets().contains(words[0])) {
        for (const auto& [name, target] : targets()) {
            std::printf("%s %u\n", name.c_str(), target.runs);
        }
        std::exit(words == std::vector<std::string>{"--list"} ? 0 : 2);
    }
    chosen = &targets().at(words[0]);
    if (words.size() == 3 && words[1] == "--seed") {
        write_seeds(words[2]);
        std::exit(0);
    }
    std::atexit(tell_milestones);
    // libFuzzer gets the other arguments.
    (*arguments)[1] = (*arguments)[0];
    ++*arguments;
    --*count;
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    Input input(std::as_bytes(std::span(data, size)));
    chosen->run(input);
    return 0;
}

#include "support/harness.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

// Last, since it defines a macro named `fail`.
#include <check.h>

namespace weft::test {
namespace {

struct Test {
    std::string name;
    std::function<void()> body;
    int seconds;
};

std::vector<Test>& tests() {
    static std::vector<Test> all;
    return all;
}

std::vector<std::function<void()>>& late_additions() {
    static std::vector<std::function<void()>> all;
    return all;
}

/// In shared memory, since Check itself knows no skips and keeps only the last word of a test that
/// has several processes.
struct Notes {
    std::array<char, 512> skipped;
    std::array<char, 2048> first_failure;
};
Notes* notes = nullptr;

std::string subject;

START_TEST(run_test) {
    try {
        tests()[static_cast<std::size_t>(_i)].body();
    } catch (const Skipped& skipped) {
        skipped.reason.copy(notes->skipped.data(), notes->skipped.size() - 1);
    } catch (const std::exception& error) {
        FAIL(std::string("exception: ") + error.what());
    }
}
END_TEST

bool selected(const std::string& name, const std::vector<std::string>& patterns) {
    bool wanted = std::all_of(patterns.begin(), patterns.end(),
                              [](const std::string& pattern) { return pattern.starts_with('^'); });
    for (const std::string& pattern : patterns) {
        const bool excludes = pattern.starts_with('^');
        if (name.find(pattern.substr(excludes ? 1 : 0)) != std::string::npos) {
            if (excludes) {
                return false;
            }
            wanted = true;
        }
    }
    return wanted;
}

/// A pattern such as `~flood` names tests that take too long here for any but a whole run.
std::vector<std::string> take_costly(std::vector<std::string>& patterns) {
    std::vector<std::string> costly;
    std::erase_if(patterns, [&](const std::string& pattern) {
        if (pattern.starts_with('~') && std::getenv("TEST_WHOLE") == nullptr) {
            costly.push_back(pattern.substr(1));
        }
        return pattern.starts_with('~');
    });
    return costly;
}

/// Returns why the test failed, or nothing.
std::string run(int index) {
    const Test& test = tests()[static_cast<std::size_t>(index)];
    *notes = {};
    TCase* test_case = tcase_create(test.name.c_str());
    tcase_set_timeout(test_case, test.seconds);
    tcase_add_loop_test(test_case, run_test, index, index + 1);
    Suite* suite = suite_create("weft");
    suite_add_tcase(suite, test_case);
    SRunner* runner = srunner_create(suite);
    srunner_run_all(runner, CK_SILENT);

    std::string failure = notes->first_failure.data();
    if (failure.empty() && srunner_ntests_failed(runner) > 0) {
        TestResult** results = srunner_failures(runner);
        failure = tr_msg(results[0]);
        std::free(static_cast<void*>(results));
    }
    srunner_free(runner);
    return failure;
}

int run_all(std::vector<std::string> patterns) {
    const bool list = std::erase(patterns, "--list") > 0;
    const std::vector<std::string> costly = take_costly(patterns);
    notes = static_cast<Notes*>(
        mmap(nullptr, sizeof(Notes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    for (const auto& add : late_additions()) {
        add();
    }
    int count = 0;
    int failed = 0;
    for (std::size_t index = 0; index < tests().size(); ++index) {
        const char* name = tests()[index].name.c_str();
        if (!selected(name, patterns)) {
            continue;
        }
        ++count;
        if (list) {
            std::puts(name);
            continue;
        }
        if (!costly.empty() && selected(name, costly)) {
            std::printf("ok %d - %s # SKIP it runs with TEST_WHOLE=1\n", count, name);
            continue;
        }
        const auto start = std::chrono::steady_clock::now();
        const std::string failure = run(static_cast<int>(index));
        const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
        if (!failure.empty()) {
            ++failed;
            std::printf("not ok %d - %s\n# %s\n", count, name, failure.c_str());
        } else if (notes->skipped[0] != '\0') {
            std::printf("ok %d - %s # SKIP %s\n", count, name, notes->skipped.data());
        } else {
            std::printf("ok %d - %s (%.2f s)\n", count, name, took.count());
        }
    }
    std::printf("1..%d\n", count);
    return failed == 0 && count > 0 ? 0 : 1;
}

} // namespace

bool add_test(std::string name, std::function<void()> body, int seconds) {
    tests().push_back({std::move(name), std::move(body), seconds});
    return true;
}

bool add_tests_later(std::function<void()> add) {
    late_additions().push_back(std::move(add));
    return true;
}

void skip(const std::string& reason) {
    throw Skipped{reason};
}

void set_subject(const std::string& text) {
    subject = text + ": ";
}

void fail_at(const char* file, int line, const std::string& message) {
    if (notes->first_failure[0] == '\0') {
        std::snprintf(notes->first_failure.data(), notes->first_failure.size(), "%s:%d: %s%s", file,
                      line, subject.c_str(), message.c_str());
    }
    ck_abort_msg("%s:%d", file, line);
    std::abort();
}

void check_contains(std::string_view text, std::string_view part, const char* file, int line) {
    if (text.find(part) == std::string_view::npos) {
        fail_at(file, line, '"' + std::string(text) + "\" lacks \"" + std::string(part) + '"');
    }
}

} // namespace weft::test

int main(int argc, char** argv) {
    setenv("WEFT_TCP_INTERFACES", "lo", 0); // Tests stay off this machine's networks.
    return weft::test::run_all({argv + 1, argv + argc});
}

// A thin layer over Check: tests register themselves, can be skipped with a reason, and are
// reported in TAP. Check runs each in a process group of its own, with a time limit.
//
// A test program takes patterns: `weft-test-api put '^large'` runs the tests whose names contain
// "put" and not "large". `--list` prints the names. CK_TIMEOUT_MULTIPLIER stretches the limits.
#pragma once

#include <functional>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>

namespace weft::test {

inline constexpr int default_seconds = 30;

/// Registers a test. Call it from a static initialiser; it returns true to make that easy.
bool add_test(std::string name, std::function<void()> body, int seconds = default_seconds);

/// For tests that only the code under test can list: `add` runs once main has begun.
bool add_tests_later(std::function<void()> add);

/// What `skip` throws.
struct Skipped {
    std::string reason;
};

/// Ends the test as skipped.
[[noreturn]] void skip(const std::string& reason);

/// Says which of its cases this process is at, for a failure to name.
void set_subject(const std::string& text);

/// Ends the test as failed. It works in processes and threads that the test started, too.
[[noreturn]] void fail_at(const char* file, int line, const std::string& message);

/// As a helper's defaulted last parameter: the line that called it, for its failures to name.
struct Where {
    Where(const char* file = __builtin_FILE(), int line = __builtin_LINE())
        : file_(file), line_(line) {}
    [[noreturn]] void blame(const std::string& message) const { fail_at(file_, line_, message); }

private:
    const char* file_;
    int line_;
};

template <typename Value>
std::string show(const Value& value) {
    std::ostringstream text;
    if constexpr (std::is_enum_v<Value> || std::is_integral_v<Value>) {
        text << static_cast<long long>(value);
    } else {
        text << value;
    }
    return text.str();
}

template <typename Actual, typename Expected>
void check_equal(const Actual& actual, const Expected& expected, const char* what, const char* file,
                 int line) {
    if (!(actual == expected)) {
        fail_at(file, line, std::string(what) + " is " + show(actual) + ", not " + show(expected));
    }
}

void check_contains(std::string_view text, std::string_view part, const char* file, int line);

} // namespace weft::test

#define WEFT_TEST_WITHIN(name, seconds)                                                   \
    static void test_##name();                                                            \
    static const bool added_##name = ::weft::test::add_test(#name, test_##name, seconds); \
    static void test_##name()

#define WEFT_TEST(name) WEFT_TEST_WITHIN(name, ::weft::test::default_seconds)

#define FAIL(message) ::weft::test::fail_at(__FILE__, __LINE__, message)
#define CHECK(...) ((__VA_ARGS__) ? void() : FAIL("not true: " #__VA_ARGS__))
#define CHECK_EQUAL(actual, ...) \
    ::weft::test::check_equal((actual), (__VA_ARGS__), #actual, __FILE__, __LINE__)
#define CHECK_CONTAINS(text, part) ::weft::test::check_contains((text), (part), __FILE__, __LINE__)

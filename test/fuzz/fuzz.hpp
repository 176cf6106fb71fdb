// What the fuzz targets share: their list, and the reading of an input as a series of choices.
#pragma once

#include "support/harness.hpp"

#include <weft/transport/parcel.hpp>

#include <algorithm>
#include <vector>

namespace weft::test::fuzz {

/// Past its end it gives zeroes, and a zero always stands for the well-formed choice.
class Input {
public:
    explicit Input(Bytes bytes) : rest_(bytes) {}

    [[nodiscard]] bool empty() const { return rest_.empty(); }

    /// Fewer at the end.
    Bytes bytes(std::size_t count) {
        const Bytes taken = rest_.first(std::min(count, rest_.size()));
        rest_ = rest_.subspan(taken.size());
        return taken;
    }

    std::string_view text(std::size_t count = SIZE_MAX) {
        const Bytes taken = bytes(count);
        return {reinterpret_cast<const char*>(taken.data()), taken.size()};
    }

    template <typename Plain>
    Plain any() {
        Plain value{};
        const Bytes taken = bytes(sizeof value);
        std::copy(taken.begin(), taken.end(), reinterpret_cast<std::byte*>(&value));
        return value;
    }

    /// Up to 65,536.
    std::size_t below(std::size_t end) {
        return (end <= 256 ? any<std::uint8_t>() : any<std::uint16_t>()) % end;
    }

    bool one_in(std::size_t odds) { return below(odds) == odds - 1; }

    template <typename Value>
    Value among(std::initializer_list<Value> values) {
        return values.begin()[below(values.size())];
    }

    /// Mostly success, or an error that exists.
    std::int32_t status() {
        return one_in(3) ? among({-17, -13, -15, -11, -1, 1, -26, INT32_MIN}) : 0;
    }

    /// Now and then changes the bytes: a bit, a field to an extreme or to anything, or their count.
    void garble(std::vector<std::byte>& bytes, std::size_t odds = 24);

private:
    Bytes rest_;
};

struct Target {
    const char* name;
    void (*run)(Input& input);
    /// For `make check`.
    unsigned runs;
    /// What a run must reach at least once, or its inputs have been too wrong or too right.
    std::vector<std::string> milestones;
    /// Without any, it starts from zeroes and from pseudo-random bytes.
    std::vector<std::string> (*seeds)() = nullptr;
};

/// Call it from a static initialiser.
bool add_target(Target target);

void reach(const std::string& milestone);

inline std::vector<std::byte> copy_of(Bytes bytes) {
    return {bytes.begin(), bytes.end()};
}

/// For a failure that may reach the user.
void check_failure(weft_status code, const char* text, Where where = {});

} // namespace weft::test::fuzz

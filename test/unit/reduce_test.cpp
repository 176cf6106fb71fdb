// The host's reductions, with each instruction set that this processor has.
#include "collective/reduce.hpp"
#include "collective/reference.hpp"
#include "support/harness.hpp"

#include <cfenv>
#include <cstring>
#include <random>
#include <vector>

using namespace weft::test;
using weft::collective::instruction_sets;

namespace {

using Words = std::vector<std::uint64_t>;

void compare(const Format& format, const Words& left, const Words& right, int rounding) {
    const auto packed = [&](const Words& words) {
        std::vector<std::byte> bytes(words.size() * format.size);
        for (std::size_t index = 0; index < words.size(); ++index) {
            std::memcpy(&bytes[index * format.size], &words[index], format.size);
        }
        return bytes;
    };
    for (const weft_reduction op : reductions) {
        Words expected(left.size());
        std::ranges::transform(left, right, expected.begin(), [&](auto one, auto other) {
            return format.combine(op, one, other);
        });
        for (const auto& set : instruction_sets()) {
            set_subject(std::string(set.name) + ' ' + format.name + ' ' + show(op));
            std::vector<std::byte> total = packed(left);
            std::fesetround(rounding);
            set.reduce(
                {total.data(), total.data(), packed(right).data(), left.size(), format.type, op});
            CHECK_EQUAL(std::fegetround(), rounding);
            std::fesetround(FE_TONEAREST);
            CHECK(total == packed(expected));
        }
    }
}

/// Random bits, and pairs that are close, where rounding and cancellation happen.
void compare_at_random(int rounding) {
    std::mt19937_64 random(1);
    for (const Format& format : formats) {
        Words left;
        Words right;
        for (std::uint64_t index = 0; index < (format.size == 2 ? 2U << 16 : 5000) + 3; ++index) {
            left.push_back(format.cut(format.size == 2 ? index / 2 : random()));
            const std::uint64_t near = random() >> (64 - std::min(format.fraction_bits + 3, 60));
            right.push_back(format.cut(index % 2 == 0 ? random() : left.back() ^ near));
        }
        compare(format, left, right, rounding);
    }
}

} // namespace

WEFT_TEST(reductions_match_the_reference) {
    compare_at_random(FE_TONEAREST);
}

WEFT_TEST(reductions_ignore_the_programs_rounding_mode) {
#ifndef __x86_64__
    skip("only on x86-64 does Weft set the mode");
#endif
    compare_at_random(FE_UPWARD);
}

WEFT_TEST(reductions_of_special_numbers) {
    for (const Format& format : formats) {
        const std::uint64_t sign = std::uint64_t{1} << (format.bits() - 1);
        const std::uint64_t infinity = format.is_float() ? format.encode(INFINITY) : sign - 2;
        Words special = {0, 1, infinity - 1, infinity, infinity + 1, sign - 1};
        for (std::size_t index = 0; index < 6; ++index) {
            special.push_back(special[index] | sign);
        }
        Words left;
        Words right;
        for (const std::uint64_t one : special) {
            left.insert(left.end(), special.size(), one);
            right.insert(right.end(), special.begin(), special.end());
        }
        compare(format, left, right, FE_TONEAREST);
    }
}

WEFT_TEST(the_reference_knows_its_formats) {
    CHECK_EQUAL(format_of(WEFT_TYPE_HALF).encode(65504), 0x7bffU);
    CHECK_EQUAL(format_of(WEFT_TYPE_HALF).encode(65520), 0x7c00U);
    CHECK_EQUAL(format_of(WEFT_TYPE_HALF).decode(1), std::ldexp(1, -24));
    CHECK_EQUAL(format_of(WEFT_TYPE_BFLOAT16).encode(-257), 0xc380U);
    CHECK_EQUAL(format_of(WEFT_TYPE_FLOAT).encode(0.1), std::bit_cast<std::uint32_t>(0.1F));
}

// The test of atomics.
#include "common/errors.hpp"
#include "perf/stream.hpp"
#include "perf/test.hpp"

#include <limits>

namespace weft::perf {
namespace {

/// Adds one to the remote side's first slot, and fetches its earlier value into the local side's.
class FetchAndAdd : public Test {
public:
    explicit FetchAndAdd(const Trial& trial) : trial_(trial) {}

    void run(std::uint64_t iterations) override {
        iterations_ = iterations;
        Rank& rank = trial_.rank;
        if (!rank.plays(local_side)) {
            return;
        }
        const Buffer& results = rank.buffers(local_side).source;
        const Options options = rank.options(results);
        const weft_datatype type = trial_.layout.size() == 4 ? WEFT_TYPE_UINT32 : WEFT_TYPE_UINT64;
        const weft_key key = rank.key(remote_side);
        std::byte* result = results.data() + Layout::margin;
        stream(rank, trial_.layout, 1, iterations, [&](std::uint64_t offset) {
            return rank.ep().atomic(WEFT_ATOMIC_ADD, type, 1, 0, result, key, offset, options);
        });
    }

    [[nodiscard]] std::optional<std::string> mismatch(const Trial& trial, Side side,
                                                      std::uint64_t /*seed*/) const override {
        return trial.layout.size() == 4 ? check<std::uint32_t>(side) : check<std::uint64_t>(side);
    }

private:
    /// The word began as poison, and those around it still are.
    template <typename Word>
    [[nodiscard]] std::optional<std::string> check(Side side) const {
        constexpr Word start = std::numeric_limits<Word>::max() / 0xff * static_cast<Word>(poison);
        const Buffers& buffers = trial_.rank.buffers(side);
        const Buffer& buffer = side == local_side ? buffers.source : buffers.destination;
        std::array<Word, 3> words{};
        trial_.rank.context().copy(words.data(), buffer.data() + Layout::margin - sizeof(Word),
                                   sizeof(words));

        const auto found = static_cast<Word>(words[1] - start);
        const auto due = static_cast<Word>(side == local_side ? iterations_ - 1 : iterations_);
        if (found != due) {
            return (side == local_side ? "the last fetch saw " : "the word has had ") +
                   std::to_string(found) + " additions, not " + std::to_string(due);
        }
        if (side == remote_side && (words[0] != start || words[2] != start)) {
            return "a guard byte beside the word was overwritten";
        }
        return std::nullopt;
    }

    const Trial& trial_;
    std::uint64_t iterations_ = 0;
};

Method fetch_and_add(const Plan& plan) {
    for (const std::uint64_t size : plan.sizes) {
        if (size != 4 && size != 8) {
            throw tool::UsageError("the size of an atomic is 4 or 8, not " + std::to_string(size));
        }
    }
    constexpr Traffic traffic{{true, false}, Traffic::Exposed::destinations};
    return {"a whole fetch-and-add", WEFT_OP_ATOMIC, traffic, Window::none, make_test<FetchAndAdd>};
}

constexpr std::array<TestEntry, 1> entries{{
    {"fadd_lat",
     "One fetch-and-add at a time, from posting until the earlier value is in local memory. The "
     "size is 4 or 8 (default: 8).",
     fetch_and_add, "8"},
}};

} // namespace

std::span<const TestEntry> atomic_tests() {
    return entries;
}

} // namespace weft::perf

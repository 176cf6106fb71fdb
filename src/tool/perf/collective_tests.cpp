// The test of collectives.
#include "common/errors.hpp"
#include "perf/operands.hpp"
#include "perf/stream.hpp"
#include "perf/test.hpp"

namespace weft::perf {
namespace {

/// Reduces each slot of the sources into the same slot of every destination.
class Allreduce : public Test {
public:
    explicit Allreduce(const Trial& trial)
        : trial_(trial), rank_(trial.rank), buffers_(rank_.buffers(rank_.side())),
          operands_(trial.plan, 0) {
        // Random bytes would hold NaNs and subnormals, which some processors are slow with.
        if (!trial.plan.verify) {
            write_pattern(rank_.context(), buffers_.source, trial.layout.extent(),
                          operands_.of_rank(rank_.index()));
        }
    }

    void run(std::uint64_t iterations) override {
        const Plan& plan = trial_.plan;
        const std::size_t count = trial_.layout.size() / weft_datatype_size(plan.type);
        const std::byte* source = buffers_.source.data();
        std::byte* result = buffers_.destination.data();
        const Options options = rank_.options(buffers_.destination);
        const auto post = [&](std::uint64_t offset) {
            return rank_.group().allreduce(source + offset, result + offset, count, plan.type,
                                           plan.reduction, options);
        };
        // Several complete in any order, so only the end of all shows that a slot is free again.
        const std::uint64_t batch = trial_.window == 1 ? iterations : trial_.window;
        for (std::uint64_t done = 0; done < iterations; done += batch) {
            stream(rank_, trial_.layout, trial_.window, std::min(batch, iterations - done), post);
        }
    }

    [[nodiscard]] Pattern source_pattern(const Trial& trial, Side /*side*/,
                                         std::uint64_t round) override {
        operands_ = Operands(trial.plan, pattern_seed(trial.layout.size(), round, local_side));
        return operands_.of_rank(rank_.index());
    }

    [[nodiscard]] std::optional<std::string> mismatch(const Trial& trial, Side /*side*/,
                                                      std::uint64_t /*seed*/) const override {
        return first_mismatch(rank_.context(), buffers_.destination, trial.layout,
                              operands_.reduced());
    }

private:
    const Trial& trial_;
    Rank& rank_;
    const Buffers& buffers_;
    Operands operands_;
};

Method allreduce(const Plan& plan) {
    if (plan.same_process) {
        throw tool::UsageError(
            "allreduce has a process for each rank, and takes no --same-process (try --ranks 1)");
    }
    const std::size_t element_size = weft_datatype_size(plan.type);
    for (const std::uint64_t size : plan.sizes) {
        if (size % element_size != 0) {
            throw tool::UsageError("the size " + std::to_string(size) + " is no multiple of the " +
                                   std::to_string(element_size) + " bytes of one " +
                                   weft_datatype_name(plan.type) + " (see --type)");
        }
    }
    constexpr Traffic traffic{.sends = {true, true}, .in_group = true};
    return {plan.window > 1 ? "the time per allreduce" : "a whole allreduce", WEFT_OP_ALLREDUCE,
            traffic, Window::batches, make_test<Allreduce>};
}

constexpr std::array<TestEntry, 1> entries{{
    {"allreduce",
     "One allreduce at a time among --ranks processes, not in place. The size is each rank's "
     "bytes, and the bandwidth is that size over the time.",
     allreduce},
}};

} // namespace

std::span<const TestEntry> collective_tests() {
    return entries;
}

} // namespace weft::perf

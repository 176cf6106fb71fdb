// One process's part in a group, and collectives whose results it checks against a serial
// reference.
#pragma once

#include "api/scenario.hpp"
#include "collective/reference.hpp"

namespace weft::test {

/// The processes of a test: the members, and behind them the aggregators.
struct Cast {
    int members = 2;
    int aggregators = 0;
    Setup setup = {};
};

struct Task {
    weft_op op = WEFT_OP_ALLREDUCE;
    /// The elements of a rank's block, or of all for an allreduce or broadcast.
    std::size_t count = 0;
    /// For an allgather or broadcast, it stays uint8.
    weft_datatype type = WEFT_TYPE_UINT8;
    weft_reduction reduction = WEFT_REDUCE_SUM;
    bool in_place = false;
    int root = 0;
    /// Blocks of different sizes, in the place of `count`.
    std::vector<std::size_t> blocks = {};
    weft_memory_kind source = WEFT_MEMORY_HOST;
    weft_memory_kind result = WEFT_MEMORY_HOST;
};

class Member {
public:
    /// `struct_size` need not be set. The group ends with the rank's worker.
    Member(Rank& its_rank, int its_size, weft_group_params params = {});

    /// Posts them all, and then checks every entry and every byte.
    void run(const std::vector<Task>& tasks);
    void barrier();

    Rank& rank;
    const int size;
    weft_group* group = nullptr;
};

inline constexpr const char* aggregators_secret = "known to the test's processes";

/// Makes the processes behind the members aggregators, and returns the list of their places.
std::string meet_aggregators(Rank& rank, int members);

void run_group(const Cast& cast, const std::function<void(Member&)>& part, Where where = {});

inline Setup with_algorithm(const std::string& algorithm, const std::string& slice = "auto") {
    return {.settings = {{"COLLECTIVE_ALGORITHM", algorithm}, {"COLLECTIVE_SLICE", slice}}};
}

} // namespace weft::test

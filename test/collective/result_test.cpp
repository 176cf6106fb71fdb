// What collectives deliver, by each algorithm and on each kind of memory.
#include "collective/member.hpp"

#include <cstring>
#include <random>

using namespace weft::test;

namespace {

constexpr std::array group_sizes = {1, 2, 3, 5, 8};

struct Variant {
    const char* setting;
    int aggregators;
    const char* protocol;
};
constexpr std::array pipelines = {Variant{"ring", 0, "ring"}, Variant{"offload", 0, "hosted"},
                                  Variant{"offload", 1, "offload"},
                                  Variant{"offload", 3, "offload"}};

/// Each collective, in place and not.
std::vector<Task> each_collective(std::size_t count, int ranks) {
    std::vector<Task> tasks;
    for (const bool in_place : {false, true}) {
        tasks.push_back({WEFT_OP_ALLREDUCE, count, WEFT_TYPE_FLOAT, WEFT_REDUCE_SUM, in_place});
        tasks.push_back({WEFT_OP_REDUCE_SCATTER, count, WEFT_TYPE_HALF, WEFT_REDUCE_SUM, in_place});
        tasks.push_back({.op = WEFT_OP_ALLGATHER, .count = count, .in_place = in_place});
        tasks.push_back({.op = WEFT_OP_BROADCAST, .count = count, .root = in_place * (ranks - 1)});
    }
    return tasks;
}

std::vector<Task> between(weft_memory_kind source, weft_memory_kind result,
                          std::vector<Task> tasks) {
    for (Task& task : tasks) {
        task.source = source;
        task.result = result;
    }
    return tasks;
}

/// Every type and reduction. The large count is too long to ride on the agreement.
void reduce_everything(Member& member, weft_memory_kind kind) {
    for (const Format& format : formats) {
        std::vector<Task> tasks;
        for (const weft_reduction reduction : reductions) {
            const std::size_t large = std::max(repeats(300'000), 33 * kib) / format.size + 1;
            for (const std::size_t count : std::array<std::size_t, 4>{0, 1, 77, large}) {
                const bool in_place = (tasks.size() + reduction) % 3 == 0;
                tasks.push_back({WEFT_OP_ALLREDUCE, count, format.type, reduction, in_place});
            }
            tasks.push_back({WEFT_OP_REDUCE_SCATTER, 77, format.type, reduction});
        }
        member.run(between(kind, kind, tasks));
    }
}

/// The bits of a sum whose value depends on the order of its terms.
std::vector<float> rounded_sum(Member& member, std::size_t count,
                               weft_memory_kind kind = WEFT_MEMORY_HOST) {
    std::mt19937 random(member.rank.index());
    std::vector<float> numbers(count);
    for (float& number : numbers) {
        number = std::ldexp(static_cast<float>(random()) - 2e9F, static_cast<int>(random() % 20));
    }
    const Buffer buffer = member.rank.buffer(kind, count * sizeof(float));
    buffer.write(0, numbers.data(), buffer.size());
    member.rank.post(CALL(weft_allreduce(member.group, buffer.data(), buffer.data(), count,
                                         WEFT_TYPE_FLOAT, WEFT_REDUCE_SUM, nullptr)));
    member.rank.expect(WEFT_OP_ALLREDUCE);
    buffer.read(0, numbers.data(), buffer.size());
    return numbers;
}

void check_that_all_have(Member& member, const std::vector<float>& numbers) {
    const std::size_t digest = std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(float)});
    member.rank.send((member.rank.index() + 1) % member.size, digest);
    CHECK_EQUAL(
        member.rank.receive<std::size_t>((member.rank.index() + member.size - 1) % member.size),
        digest);
}

std::pair<std::string, std::string> explained(Member& member, weft_op op, std::size_t length) {
    const auto params = sized(weft_explain_params{.op = op, .length = length});
    weft_explanation* explanation = nullptr;
    member.rank.post(CALL(weft_group_explain(member.group, &params, &explanation)));
    weft_candidate first{};
    CHECK(weft_explanation_candidates(explanation, &first, 1, sizeof first) > 1);
    CHECK((first.flags & WEFT_CANDIDATE_CHOSEN) != 0);
    std::pair<std::string, std::string> found(first.protocol, weft_explanation_text(explanation));
    CHECK_OK(weft_explanation_destroy(explanation));
    return found;
}

const bool added = std::ranges::all_of(group_sizes, [](int ranks) {
    const auto reductions_match = [ranks] {
        run_group({ranks}, [](Member& member) { reduce_everything(member, WEFT_MEMORY_HOST); });
    };
    const auto algorithms_match = [ranks] {
        for (const Variant& variant : pipelines) {
            run_group(
                {ranks, variant.aggregators, with_algorithm(variant.setting, "4K")},
                [&](Member& member) {
                    for (const std::size_t count : {0, 1, 77, 1024, 70'001}) {
                        member.run(each_collective(count, ranks));
                    }
                    member.barrier();
                    CHECK_EQUAL(member.rank.counted({"allreduce", variant.protocol}).count, 10U);
                });
        }
    };
    return add_test("every_reduction_among_" + show(ranks), reductions_match, 60) &&
           add_test("each_algorithm_among_" + show(ranks), algorithms_match, 60);
});

} // namespace

WEFT_TEST(aggregators_reduce_every_type) {
    run_group({3, 2, with_algorithm("offload")}, [](Member& member) {
        reduce_everything(member, WEFT_MEMORY_HOST);
        const Total before = member.rank.counted({"reduce"});
        member.run({{WEFT_OP_ALLREDUCE, mib, WEFT_TYPE_INT32}});
        CHECK_EQUAL(member.rank.counted({"reduce"}).count, before.count);
    });
}

WEFT_TEST(each_collective_at_each_size_by_default) {
    for (const int ranks : group_sizes) {
        run_group({ranks}, [](Member& member) {
            for (const std::size_t count : {0, 1, 77, 8192, 8193, 32'768, 32'769, 300'001}) {
                member.run(each_collective(count, member.size));
            }
            member.run(between(WEFT_MEMORY_SHARED, WEFT_MEMORY_HOST,
                               each_collective(70'001, member.size)));
        });
    }
}

WEFT_TEST(blocks_may_differ_in_size) {
    for (const char* algorithm : {"auto", "ring", "offload"}) {
        run_group({5, 0, with_algorithm(algorithm, "1K")}, [](Member& member) {
            std::mt19937 random(7);
            std::vector<Task> tasks;
            for (int round = 0; round < 24; ++round) {
                Task task{.op = WEFT_OP_ALLGATHER, .in_place = round % 3 == 0};
                if (round % 2 == 1) {
                    task.op = WEFT_OP_REDUCE_SCATTER;
                    task.type = WEFT_TYPE_INT64;
                }
                for (int rank = 0; rank < member.size; ++rank) {
                    task.blocks.push_back(random() % 3 == 0 ? 0
                                                            : random() % (round < 8 ? 9 : 20'000));
                }
                tasks.push_back(task);
            }
            member.run(tasks);
        });
    }
}

WEFT_TEST(more_may_be_posted_than_the_queue_holds) {
    run_group({3, 0, {.cq_capacity = 8}}, [](Member& member) {
        std::vector<Task> tasks;
        for (std::size_t index = 0; index < 300; ++index) {
            tasks.push_back(
                {WEFT_OP_ALLREDUCE, index % 7 == 0 ? 20'000 + index : index, WEFT_TYPE_UINT32});
        }
        member.run(tasks);
    });
}

WEFT_TEST(groups_of_the_same_workers_keep_apart) {
    run_ranks(3, [](Rank& rank) {
        const bool swapped = rank.index() == 1;
        Member first(rank, 3, {.id = swapped ? 2U : 1U});
        Member second(rank, 3, {.id = swapped ? 1U : 2U});
        std::array<std::int32_t, 2> numbers = {1, 100};
        for (const int index : {0, 1}) {
            std::int32_t* number = &numbers[swapped ? 1 - index : index];
            rank.post(CALL(weft_allreduce(index == 0 ? first.group : second.group, number, number,
                                          1, WEFT_TYPE_INT32, WEFT_REDUCE_SUM, nullptr)));
        }
        rank.expect(WEFT_OP_ALLREDUCE);
        rank.expect(WEFT_OP_ALLREDUCE);
        CHECK(numbers == std::array{3, 300});
    });
}

WEFT_TEST(a_barrier_waits_for_the_last) {
    run_group({5}, [](Member& member) {
        member.barrier();
        for (int last = 0; last < member.size; ++last) {
            if (member.rank.index() != last) {
                member.rank.post(CALL(weft_barrier(member.group, nullptr)));
                member.rank.expect_nothing();
            }
            member.rank.barrier();
            if (member.rank.index() == last) {
                member.rank.post(CALL(weft_barrier(member.group, nullptr)));
            }
            member.rank.expect(WEFT_OP_BARRIER);
        }
    });
}

WEFT_TEST(all_get_the_same_bits_however_late_each_comes) {
    const auto part = [](Member& member) {
        for (const std::size_t count : {100, 100'000}) {
            const std::vector<float> first = rounded_sum(member, count);
            check_that_all_have(member, first);
            for (int late = 0; late < member.size; ++late) {
                member.rank.poll_for(member.rank.index() == late ? 3ms : 0ms);
                CHECK(rounded_sum(member, count) == first);
            }
        }
    };
    run_group({5}, part);
    for (const Variant& variant : pipelines) {
        run_group({5, variant.aggregators, with_algorithm(variant.setting, "16K")}, part);
    }
}

WEFT_TEST(the_explained_algorithm_is_the_one_that_runs) {
    run_group({5}, [](Member& member) {
        for (const std::size_t length : {8 * std::size_t{1}, 32 * kib, 64 * kib, 4 * mib}) {
            const auto [protocol, text] = explained(member, WEFT_OP_ALLREDUCE, length);
            const Total before = member.rank.counted({"allreduce", protocol});
            member.run({{WEFT_OP_ALLREDUCE, length}});
            CHECK_EQUAL(member.rank.counted({"allreduce", protocol}).bytes, before.bytes + length);
            CHECK_CONTAINS(text, "the group has no aggregator");
            CHECK(length != 8 || protocol == "doubling");
            CHECK(length <= 32 * kib || protocol != "doubling");
        }
    });
}

WEFT_TEST(memory_does_not_grow_with_the_message) {
    for (const Variant& variant : std::span(pipelines).first(2)) {
        run_group({3, 0, with_algorithm(variant.setting)}, [](Member& member) {
            std::vector<std::int64_t> numbers(8 * mib, member.rank.index());
            const auto sum = [&](std::size_t count) {
                member.rank.post(
                    CALL(weft_allreduce(member.group, numbers.data(), numbers.data(), count,
                                        WEFT_TYPE_INT64, WEFT_REDUCE_MAX, nullptr)));
                member.rank.expect(WEFT_OP_ALLREDUCE);
                return resident_bytes();
            };
            const std::size_t after_short = sum(mib);
            CHECK(sum(numbers.size()) < after_short + 8 * mib);
            CHECK_EQUAL(numbers.back(), 2);
        });
    }
}

WEFT_TEST_WITHIN(gpu_reductions_of_every_type_by_kernel_and_on_the_host, 120) {
    need_gpus();
    for (const std::string wish : {"yes", "no"}) {
        run_group({2, 0, {.settings = {{"GPU_REDUCE", wish}}}}, [&](Member& member) {
            reduce_everything(member, WEFT_MEMORY_CUDA);
            CHECK_EQUAL(member.rank.counted({"reduce", "gpu"}).count > 0, wish == "yes");
            for (const std::size_t count : {100, 100'000}) {
                CHECK(rounded_sum(member, count, WEFT_MEMORY_CUDA) == rounded_sum(member, count));
            }
        });
    }
}

WEFT_TEST_WITHIN(gpu_members_may_each_have_their_own_kind_of_memory, 120) {
    need_gpus();
    for (const Variant& variant : std::span(pipelines).first(3)) {
        Setup setup = with_algorithm(variant.setting, "64K");
        setup.settings.emplace_back("GPU_REDUCE", "yes");
        run_group({3, variant.aggregators, setup}, [](Member& member) {
            const std::size_t own = member.rank.index();
            for (std::size_t turn = 0; turn < all_kinds.size(); ++turn) {
                const auto source = all_kinds[(turn + 3 * own) % all_kinds.size()];
                const auto result = all_kinds[(turn + 3 * own + own / 2) % all_kinds.size()];
                member.run(between(source, result, each_collective(turn % 2 ? 77 : 150'001, 3)));
            }
            member.run(between(WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA, each_collective(150'001, 3)));
        });
    }
}

WEFT_TEST(gpu_a_collective_follows_its_stream) {
    need_gpus();
    run_group({2}, [](Member& member) {
        GpuStream stream;
        for (const std::size_t count : {16, 1'000'000}) {
            GpuBuffer buffer(WEFT_MEMORY_CUDA, count);
            stream.fill_later(buffer, 21);
            const auto params =
                sized(weft_op_params{.flags = WEFT_AFTER_STREAM, .after = stream.handle()});
            member.rank.post(CALL(weft_allreduce(member.group, buffer.data(), buffer.data(), count,
                                                 WEFT_TYPE_UINT8, WEFT_REDUCE_SUM, &params)));
            member.rank.expect(WEFT_OP_ALLREDUCE);
            std::vector<std::uint8_t> found(count);
            buffer.read(0, found.data(), count);
            CHECK(found == std::vector<std::uint8_t>(count, 42));
        }
    });
}

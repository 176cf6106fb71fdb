// Groups whose members disagree, die or are called wrongly.
#include "collective/member.hpp"

using namespace weft::test;

namespace {

weft_status sum(const Member& member, const Buffer& buffer, std::size_t count,
                weft_datatype type = WEFT_TYPE_INT32, weft_reduction reduction = WEFT_REDUCE_SUM) {
    return weft_allreduce(member.group, buffer.data(), buffer.data(), count, type, reduction,
                          nullptr);
}

/// Rank 0 kills `victim` while the members repeat an allreduce.
void survive(const Cast& cast, int victim, std::size_t count) {
    run_ranks(cast.members + cast.aggregators, cast.setup, [&](Rank& rank) {
        const std::string places = meet_aggregators(rank, cast.members);
        if (rank.index() >= cast.members) {
            return;
        }
        Member member(rank, cast.members,
                      {.aggregators = places.c_str(), .secret = aggregators_secret});
        const Buffer buffer = rank.buffer(WEFT_MEMORY_HOST, 4 * count);
        buffer.fill(0);
        Entry entry{};
        for (int round = 0; round < 100'000 && entry.status == WEFT_OK; ++round) {
            const auto post = [&] {
                const weft_status status = sum(member, buffer, count);
                if (round == 3 && rank.index() == 0) {
                    rank.poll();
                    rank.kill(victim);
                }
                return status;
            };
            entry = rank.outcome(post);
        }
        CHECK_ERROR(entry, WEFT_ERR_PEER_LOST,
                    victim < cast.members ? "rank " + show(victim) : "aggregator 127.0.0.1:");
        CHECK_ERROR(weft_barrier(member.group, nullptr), WEFT_ERR_PEER_LOST, "");
        buffer.fill(5);
        rank.expect_nothing();
        buffer.check_all(5);
        CHECK_OK(weft_group_destroy(member.group));
    });
}

} // namespace

WEFT_TEST(members_that_disagree_get_an_error_and_go_on) {
    for (const int ranks : {2, 3, 5}) {
        run_group({ranks}, [](Member& member) {
            Rank& rank = member.rank;
            const Buffer buffer = rank.buffer(WEFT_MEMORY_HOST, mib);
            buffer.fill(0);
            for (int odd_one = 0; odd_one < member.size; ++odd_one) {
                const bool odd = rank.index() == odd_one;
                const std::vector<Side::Call> calls = {
                    CALL(sum(member, buffer, odd ? 9 : 8)),
                    CALL(sum(member, buffer, odd ? 0 : 8)),
                    CALL(sum(member, buffer, odd ? 200'000 : 8)),
                    CALL(sum(member, buffer, odd ? 200'001 : 200'000)),
                    CALL(sum(member, buffer, 8, odd ? WEFT_TYPE_FLOAT : WEFT_TYPE_INT32)),
                    CALL(sum(member, buffer, 200'000, WEFT_TYPE_INT32,
                             odd ? WEFT_REDUCE_MAX : WEFT_REDUCE_SUM)),
                    CALL(weft_broadcast(member.group, buffer.data(), 8, odd ? 1 : 0, nullptr)),
                    CALL(odd ? weft_barrier(member.group, nullptr) : sum(member, buffer, 8))};
                for (const Side::Call& call : calls) {
                    const Entry entry = rank.outcome(call);
                    CHECK_ERROR(entry, WEFT_ERR_MISMATCH, "the members disagree");
                    CHECK_CONTAINS(entry.text, "rank " + show(odd_one));
                }
                buffer.check_all(0);
                member.run({{WEFT_OP_ALLREDUCE, 100'000}, {WEFT_OP_ALLREDUCE, 3}});
            }
        });
    }
}

WEFT_TEST(members_that_differ_in_their_set_up_get_an_error) {
    for (const std::string difference : {"order", "ALGORITHM", "SLICE"}) {
        run_processes(3, [&](const Process& process) {
            const auto has = [&](const char* what) {
                return process.index() == 2 && difference == what;
            };
            Rank rank(process, with_algorithm(has("ALGORITHM") ? "ring" : "auto",
                                              has("SLICE") ? "1K" : "2K"));
            std::array addresses = {rank.address_of(0), rank.address_of(1), rank.address_of(2)};
            if (has("order")) {
                std::swap(addresses[0], addresses[1]);
            }
            weft_group* group = nullptr;
            CHECK_OK(weft_group_create(rank.worker, addresses.data(), 3, sizeof addresses[0],
                                       nullptr, &group));
            CHECK_ERROR(rank.outcome(CALL(weft_barrier(group, nullptr))), WEFT_ERR_MISMATCH,
                        "differ in");
            rank.finish();
        });
    }
}

WEFT_TEST_WITHIN(a_dead_rank_fails_every_survivor, 60) {
    survive({3}, 1, 1);
    survive({5, 0, with_algorithm("ring", "4K")}, 3, repeats(100'000));
    survive({3, 0, with_algorithm("offload", "4K")}, 2, repeats(100'000));
    survive({3, 1, with_algorithm("offload", "4K")}, 1, repeats(100'000));
}

WEFT_TEST(a_dead_aggregator_fails_every_member) {
    survive({3, 1, with_algorithm("offload", "4K")}, 3, 100'000);
    survive({3, 2, with_algorithm("offload")}, 4, 1000);
}

WEFT_TEST(a_rank_that_died_before_the_meeting_fails_the_others) {
    run_ranks(5, [](Rank& rank) {
        if (rank.index() == 4) {
            rank.barrier();
            rank.await_death();
        }
        rank.barrier();
        if (rank.index() == 0) {
            rank.kill(4);
        }
        const Member member(rank, 5);
        CHECK_ERROR(rank.outcome(CALL(weft_barrier(member.group, nullptr))), WEFT_ERR_PEER_LOST,
                    "rank 4");
    });
}

WEFT_TEST(a_death_shows_while_another_member_is_late) {
    run_group({3}, [](Member& member) {
        Rank& rank = member.rank;
        member.barrier();
        rank.barrier();
        if (rank.index() == 2) {
            rank.await_death();
        }
        // Rank 1's first step is with rank 0, which posts nothing.
        if (rank.index() == 1) {
            rank.post(CALL(weft_barrier(member.group, nullptr)));
            rank.kill(2);
            CHECK_ERROR(rank.next(), WEFT_ERR_PEER_LOST, "rank 2");
        }
    });
}

WEFT_TEST(destroying_a_group_fails_what_is_pending_on_all) {
    run_group({3}, [](Member& member) {
        Rank& rank = member.rank;
        member.barrier();
        rank.barrier();
        if (rank.index() == 0) {
            rank.post(CALL(weft_barrier(member.group, nullptr)));
            CHECK_OK(weft_group_destroy(member.group));
            CHECK_ERROR(rank.next(), WEFT_ERR_CANCELED, "destroyed");
        }
        rank.barrier();
        if (rank.index() != 0) {
            // The first may still find all of rank 0's part.
            rank.outcome(CALL(weft_barrier(member.group, nullptr)));
            CHECK_ERROR(rank.outcome(CALL(weft_barrier(member.group, nullptr))), WEFT_ERR_PEER_LOST,
                        "rank 0");
        }
    });
}

WEFT_TEST(a_member_that_is_done_may_leave_at_once) {
    run_ranks(5, [](Rank& rank) {
        for (int round = 0; round < 20; ++round) {
            Member member(rank, 5);
            member.run({{WEFT_OP_ALLREDUCE, round % 2 == 0 ? 8U : 100'000U}});
            CHECK_OK(weft_group_destroy(member.group));
        }
    });
}

WEFT_TEST(an_aggregator_serves_one_group_after_another_and_refuses_a_wrong_secret) {
    run_ranks(3, [](Rank& rank) {
        const std::string places = meet_aggregators(rank, 2);
        for (int round = 0; rank.index() < 2 && round < 4; ++round) {
            Member member(rank, 2,
                          {.flags = WEFT_GROUP_OFFLOAD,
                           .aggregators = places.c_str(),
                           .secret = round == 1 ? "not the aggregator's" : aggregators_secret});
            if (round == 1) {
                CHECK_ERROR(rank.outcome(CALL(weft_barrier(member.group, nullptr))),
                            WEFT_ERR_ACCESS_DENIED, "aggregator");
            } else {
                member.run({{WEFT_OP_ALLREDUCE, 100'000}});
            }
            CHECK_OK(weft_group_destroy(member.group));
        }
    });
}

WEFT_TEST(bad_arguments_are_refused_and_post_nothing) {
    run_group({2}, [](Member& member) {
        Rank& rank = member.rank;
        const Buffer buffer = rank.buffer(WEFT_MEMORY_HOST, 64);
        std::byte* data = buffer.data();
        const auto refused = [](weft_status status, const char* part, Where where = {}) {
            check_error(status, WEFT_ERR_INVALID_ARGUMENT, part, where);
        };
        const auto reduce = [&](const void* source, void* result, std::size_t count) {
            return weft_allreduce(member.group, source, result, count, WEFT_TYPE_INT32,
                                  WEFT_REDUCE_SUM, nullptr);
        };
        refused(reduce(nullptr, data, 1), "source is null");
        refused(reduce(data, data + 33, 1), "result is not aligned");
        refused(reduce(data, data + 4, 2), "overlap");
        refused(reduce(data, data, SIZE_MAX / 2), "longer than any memory");
        refused(sum(member, buffer, 1, weft_datatype{}), "no weft_datatype");
        refused(sum(member, buffer, 1, WEFT_TYPE_INT8, weft_reduction{}), "no weft_reduction");
        refused(weft_broadcast(member.group, data, 1, 2, nullptr), "the root is 2");
        refused(weft_allgather_blocks(member.group, data, data, nullptr, nullptr), "sizes");
        CHECK(weft_barrier(nullptr, nullptr) < WEFT_AGAIN);

        const auto create = [&](std::vector<WorkerAddress> addresses, const char* places = "") {
            const auto params = sized(weft_group_params{.aggregators = places});
            weft_group* group = nullptr;
            return weft_group_create(rank.worker, addresses.data(), addresses.size(),
                                     sizeof(WorkerAddress), &params, &group);
        };
        refused(create({}), "not 0");
        refused(create({rank.address(), rank.address()}), "the same worker");
        refused(create({rank.address_of(rank.other())}), "own address");
        refused(create({rank.address()}, "no-port"), "HOST:PORT");
        CHECK_ERROR(create({rank.address(), {}}), WEFT_ERR_INVALID_ADDRESS, "rank 1");
        member.run({{WEFT_OP_ALLREDUCE, 3}});
    });
}

// The choice of path: what explain says, what the counters show, and the warning on a fall.
#include "api/scenario.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <tuple>

using namespace weft::test;

namespace {

void check_consistent(const std::vector<Way>& ways, std::uint64_t length) {
    CHECK((ways[0].flags & WEFT_CANDIDATE_CHOSEN) != 0 && ways[0].reason.empty());
    CHECK(ways[0].predicted_us > 0 && ways[0].wins_from <= length);
    for (std::size_t index = 1; index < ways.size(); ++index) {
        const Way& way = ways[index];
        const bool usable = (way.flags & WEFT_CANDIDATE_USABLE) != 0;
        CHECK((way.flags & WEFT_CANDIDATE_CHOSEN) == 0 && !way.reason.empty());
        CHECK_EQUAL(usable, way.predicted_us > 0);
        CHECK(length < way.wins_from || length > way.wins_to);
        // Only the need to poll makes a quicker way lose.
        CHECK(!usable || way.predicted_us >= ways[0].predicted_us ||
              (ways[0].direct() && !way.direct()));
    }
}

const Way& way_over(const std::vector<Way>& ways, std::string_view transport) {
    const auto way = std::find_if(ways.begin(), ways.end(),
                                  [&](const Way& one) { return one.transport == transport; });
    CHECK(way != ways.end());
    return *way;
}

/// From here on the kernel lets no other process copy to or from this one, and this one has no
/// right to overrule that for others.
void forbid_tracing() {
    if (getuid() == 0 && setuid(65534) != 0) {
        skip("cannot give up the rights of root");
    }
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
}

} // namespace

WEFT_TEST_EACH_KIND(a_transfer_takes_the_way_that_explain_chose) {
    for (const std::uint32_t flags : {0, int{WEFT_REGION_POLLED}}) {
        const Window window = rank.window(kind, mib, 0, flags);
        const weft_key key = rank.exchange(window.key);
        for (const weft_op op : {WEFT_OP_PUT, WEFT_OP_GET}) {
            const auto transfer = [&](std::size_t length) {
                op == WEFT_OP_PUT ? rank.put(rank.ep(), window.data(), length, key)
                                  : rank.get(rank.ep(), window.data(), length, key);
            };
            std::vector<std::size_t> lengths = {1, 4 * kib, mib};
            for (const Way& way :
                 rank.explain(rank.ep(), {.op = op, .buffer = window.data(), .key = key})) {
                if (way.wins_to > 0 && way.wins_to < mib) {
                    lengths.insert(lengths.end(), {way.wins_to, way.wins_to + 1});
                }
            }
            for (const std::size_t length : lengths) {
                const auto ways = rank.explain(
                    rank.ep(), {.op = op, .buffer = window.data(), .key = key, .length = length});
                check_consistent(ways, length);
                const Path path{weft_op_name(op), ways[0].protocol, ways[0].transport};
                const Total before = rank.counted(path);
                const Total all = rank.counted();
                transfer(length);
                // A striped one counts on each of its rails.
                const std::uint64_t rails = rank.counted(path).count - before.count;
                CHECK(ways[0].protocol == "striped" ? rails > 1 : rails == 1);
                CHECK_EQUAL(rank.counted(path).bytes, before.bytes + length);
                CHECK_EQUAL(rank.counted().count, all.count + rails);
            }
        }
        rank.barrier();
    }
}

WEFT_TEST_EACH_KIND(a_direct_way_needs_no_polling_at_the_target) {
    const Window window = rank.window(kind, mib, rank.index());
    const weft_key key = rank.exchange(window.key);
    const bool direct = chosen(rank, rank.ep(), window.data(), key, mib).direct();
    if (!transports_forced() && processes_share_host() && kind == WEFT_MEMORY_SHARED) {
        CHECK(direct);
    }
    if (rank.exchange(direct) && direct) {
        // A new worker, so that connecting and looking up happen while the target sleeps, too.
        if (rank.index() == 0) {
            Side fresh;
            const Buffer source = fresh.buffer(kind, mib);
            source.fill(0);
            fresh.put(fresh.connect(rank.address_of(1)), source.data(), mib, key);
        }
        rank.quiet_barrier();
        window.check_all(0);
    }
}

WEFT_TEST(mapped_memory_is_copied_directly_at_every_size_though_its_owner_polls) {
    need_transport("shm");
    run_ranks(2, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_SHARED, 64, 0, WEFT_REGION_POLLED);
        const weft_key key = rank.exchange(window.key);
        for (const weft_op op : {WEFT_OP_PUT, WEFT_OP_GET}) {
            const Way way = rank.explain(rank.ep(), {.op = op, .key = key, .length = 8})[0];
            CHECK_EQUAL(way.protocol + " over " + way.transport, "zcopy over shm");
            CHECK_EQUAL(way.wins_to, UINT64_MAX);
        }
        rank.barrier();
    });
}

WEFT_TEST(the_list_of_transports_changes_the_choice) {
    need_transport("shm");
    need_transport("cma");
    run_processes(2, [](Process& process) {
        for (const auto& [list, kind, protocol, transport] :
             {std::tuple{"all", WEFT_MEMORY_SHARED, "zcopy", "shm"},
              {"^shm", WEFT_MEMORY_SHARED, "zcopy", "cma"},
              {"shm,cma", WEFT_MEMORY_HOST, "zcopy", "cma"},
              {"shm", WEFT_MEMORY_HOST, "emulated", "shm"}}) {
            set_subject(list);
            Rank rank(process, {.settings = {{"TRANSPORTS", list}, {"CMA_PERMIT_PEERS", "y"}}});
            const auto ways = rank.explain(rank.ep(), {.remote_memory = kind, .length = mib});
            CHECK_EQUAL(ways[0].protocol, protocol);
            CHECK_EQUAL(ways[0].transport, transport);
            if (list == std::string_view("shm")) {
                CHECK_CONTAINS(way_over(ways, "cma").reason, "WEFT_TRANSPORTS=shm");
            } else if (list == std::string_view("all")) {
                CHECK_CONTAINS(way_over(ways, "self").reason, "another process");
            }
            const Window window = rank.window(kind, mib, 0);
            round_trip(rank, rank.ep(), rank.exchange(window.key), mib);
            CHECK_EQUAL(rank.counted({"", protocol, transport}).bytes, 2 * mib);
            CHECK(rank.logged().empty()); // What the user has chosen deserves no warning.
            rank.barrier();
        }
    });
}

WEFT_TEST(without_a_common_transport_the_error_says_why) {
    run_processes(2, [](Process& process) {
        Rank rank(process,
                  {.settings = {{"TRANSPORTS", process.index() == 0 ? "self,shm" : "self,cma"}}});
        const Window window = rank.window(WEFT_MEMORY_HOST, 64, 0);
        const weft_key key = rank.exchange(window.key);
        const Entry entry = rank.outcome(CALL(weft_put(rank.ep(), &key, 8, key, 0, nullptr)));
        CHECK_ERROR(entry, WEFT_ERR_NO_PATH, "WEFT_TRANSPORTS");
        CHECK_CONTAINS(entry.text, "self: the peer is another process");
        CHECK_EQUAL(rank.explain(rank.ep(), {})[0].flags, 0U);
        rank.barrier();
        window.check_all(0);
        round_trip(rank, rank.ep(rank.index()), window.key);
    });
}

WEFT_TEST(a_fall_to_a_slower_way_warns_once_or_fails_if_strict) {
    need_transport("shm");
    need_transport("cma");
    run_processes(2, [](Process& process) {
        forbid_tracing();
        for (const bool strict : {false, true}) {
            Rank rank(process, {.settings = {{"STRICT", strict ? "y" : "n"}}});
            const Window shared = rank.window(WEFT_MEMORY_SHARED, mib, 0);
            round_trip(rank, rank.ep(), rank.exchange(shared.key));
            CHECK(rank.logged().empty());
            for (int region = 0; region < 3; ++region) {
                const Window window = rank.window(WEFT_MEMORY_HOST, mib, 0);
                const weft_key key = rank.exchange(window.key);
                if (strict) {
                    CHECK_ERROR(rank.outcome(CALL(weft_put(rank.ep(), &key, 8, key, 0, nullptr))),
                                WEFT_ERR_SLOW_PATH, "may not trace");
                } else {
                    round_trip(rank, rank.ep(), key, mib, 0);
                }
                rank.barrier();
                window.check_all(0);
            }
            CHECK_EQUAL(rank.logged().size(), strict ? 0U : 1U);
            CHECK_EQUAL(rank.logged("cma cannot be used: this process may not trace").size(),
                        strict ? 0U : 1U);
        }
    });
}

WEFT_TEST(gpu_a_pair_without_peer_access_warns_once_and_names_both) {
    need_gpus(2);
    need_transport("cuda_ipc");
    run_ranks(2, {.settings = {{"P2P_LEVEL", "LOC"}}}, [](Rank& rank) {
        const Window window =
            rank.expose(rank.buffer(WEFT_MEMORY_CUDA, 4 * mib, {.device = rank.index()}));
        window.fill(rank.index());
        const weft_key key = rank.exchange(window.key);
        for (int time = 0; rank.index() == 0 && time < 2; ++time) {
            rank.put(rank.ep(), window.data(), window.size(), key);
            rank.get(rank.ep(), window.data(), window.size(), key);
            CHECK_EQUAL(rank.logged().size(), 1U);
            CHECK_CONTAINS(rank.logged()[0], "GPU 0");
            CHECK_CONTAINS(rank.logged()[0], "GPU 1");
        }
        rank.barrier();
        window.check_all(0);
    });
}

WEFT_TEST(counters_take_each_segment_and_are_printed_at_close) {
    std::FILE* captured = fdopen(memfd_create("stderr", 0), "w+");
    CHECK(captured != nullptr && dup2(fileno(captured), STDERR_FILENO) >= 0);
    {
        Side side({.settings = {{"STATS", "y"}}});
        CHECK_EQUAL(weft_worker_counters(side.worker, nullptr, 0, 0), 0);
        const Window window = side.window(WEFT_MEMORY_HOST, 100, 0);
        weft_ep* ep = side.connect(side.address());
        const std::vector<weft_segment> segments = {{window.data(), window.key, 50, 10},
                                                    {window.data(), window.key, 70, 11}};
        side.post(CALL(weft_put_batch(ep, segments.data(), 2, sizeof segments[0], nullptr)));
        side.expect(WEFT_OP_PUT);
        CHECK_EQUAL(side.counted({"put"}).count, 2U);
        CHECK_EQUAL(side.counted({"get"}).count, 0U);
    }
    std::array<char, 512> line{};
    std::rewind(captured);
    CHECK(std::fgets(line.data(), line.size(), captured) != nullptr);
    CHECK(std::string_view(line.data()).starts_with("weft stats:"));
    CHECK_CONTAINS(line.data(), "count=2 bytes=21");
    std::fclose(captured);
}

WEFT_TEST(the_headers_and_the_library_have_one_version) {
    CHECK(std::string_view(weft_version())
              .starts_with(show(WEFT_VERSION_MAJOR) + "." + show(WEFT_VERSION_MINOR) + "."));
}

WEFT_TEST(settings_are_listed_with_their_source_and_without_the_secret) {
    setenv("WEFT_SPIN_TIME", "7us", 1);
    setenv("WEFT_STRICT", "y", 1);
    const Side side({.settings = {{"strict", "n"}, {"SECRET", "hush"}}});
    std::vector<weft_setting_info> all(weft_context_settings(side.context, nullptr, 0, 0));
    CHECK_OK(weft_context_settings(side.context, all.data(), all.size(), sizeof all[0]));
    std::string listed;
    for (const weft_setting_info& one : all) {
        listed += std::string(one.name) + '=' + one.value + " by " + one.source + '\n';
        CHECK(*one.help != '\0' && *one.type != '\0');
    }
    CHECK_CONTAINS(listed, "WEFT_SPIN_TIME=7us by environment\n");
    CHECK_CONTAINS(listed, "WEFT_STRICT=n by program\n");
    CHECK_CONTAINS(listed, "WEFT_P2P_LEVEL=SYS by default\n");
    CHECK(listed.find("hush") == std::string::npos);
}

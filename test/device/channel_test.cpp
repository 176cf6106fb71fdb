// The host's side of channels: making and ending them, the selector, the FIFO and the proxy.
#include "device/pair.hpp"

#include <sys/mman.h>

#include <filesystem>
#include <fstream>
#include <random>

using namespace weft::test;
using weft::device::Channel;
using weft::device::millisecond;
namespace wire = weft::device::wire;

namespace {

Route host_route(const std::string& name) {
    for (const Route& route : routes(false)) {
        if (route.name == name) {
            return route;
        }
    }
    skip("WEFT_TRANSPORTS leaves no route named " + name);
}

weft_status try_create(weft_ep* ep, const weft_channel_params& params) {
    const weft_channel_params whole = sized(params);
    weft_channel* channel = nullptr;
    const weft_status status = weft_channel_create(ep, &whole, &channel);
    CHECK((status == WEFT_OK) == (channel != nullptr));
    return status;
}

/// The folders in /proc of this process's proxies.
std::vector<std::filesystem::path> proxy_threads() {
    std::vector<std::filesystem::path> found;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::string name;
        std::ifstream(task.path() / "comm") >> name;
        if (name == "weft-proxy") {
            found.push_back(task.path());
        }
    }
    return found;
}

long sleeps_of(const std::filesystem::path& thread) {
    std::ifstream status(thread / "status");
    long count = -1;
    for (std::string word; status >> word && count < 0;) {
        if (word == "voluntary_ctxt_switches:") {
            status >> count;
        }
    }
    return count;
}

} // namespace

WEFT_TEST(a_trigger_is_read_only_when_all_of_it_has_come) {
    std::mt19937_64 random(1);
    for (std::uint64_t ticket = 0; ticket < 10000; ++ticket) {
        const auto make = [&] {
            return wire::Trigger{static_cast<wire::Kind>(random() % 6 + 1),
                                 static_cast<std::uint8_t>(random() % 17), random(), random(),
                                 random()};
        };
        const std::uint64_t lap = wire::lap_bit(ticket, 64);
        const wire::Trigger sent = make();
        const wire::Slot fresh = wire::pack(sent, lap);
        const wire::Slot stale =
            ticket < 64 ? wire::Slot{} : wire::pack(make(), wire::lap_bit(ticket - 64, 64));
        wire::Trigger read{};
        for (unsigned arrived = 0; arrived < 16; ++arrived) {
            wire::Slot slot{};
            for (unsigned word = 0; word < 4; ++word) {
                slot.words[word] = ((arrived >> word & 1U) != 0 ? fresh : stale).words[word];
            }
            CHECK_EQUAL(wire::unpack(slot, lap, read), arrived == 15);
        }
        CHECK(read.kind == sent.kind && read.inline_length == sent.inline_length &&
              read.remote == sent.remote && read.first == sent.first && read.second == sent.second);
    }
}

WEFT_TEST(a_wrong_channel_is_refused_with_the_reason) {
    run_pair(host_route("shm"), [](Pair& pair) {
        Rank& rank = pair.rank;
        const Window tiny = pair.zeroes(WEFT_MEMORY_HOST, 7);
        const Window large = pair.zeroes(WEFT_MEMORY_HOST, 8 * WEFT_SIGNALS_MAX + 8);
        const Window read_only = pair.zeroes(WEFT_MEMORY_HOST, 8, WEFT_REGION_READ);
        const auto keys = rank.exchange(std::array{tiny.key, large.key, read_only.key});
        const auto with = [&](auto field, auto value) {
            weft_channel_params params = pair.params();
            params.*field = value;
            return try_create(rank.ep(), params);
        };
        using Params = weft_channel_params;
        CHECK_ERROR(with(&Params::flags, 2U), WEFT_ERR_INVALID_ARGUMENT, "flags");
        CHECK_ERROR(with(&Params::device, -1), WEFT_ERR_INVALID_ARGUMENT, "ordinal");
        CHECK_ERROR(with(&Params::key, pair.keys[0] + 1), WEFT_ERR_INVALID_KEY, "issued");
        CHECK_ERROR(with(&Params::signals, *tiny.region), WEFT_ERR_INVALID_ARGUMENT, "this side's");
        CHECK_ERROR(with(&Params::signals, *large.region), WEFT_ERR_LIMIT, "65536");
        CHECK_ERROR(with(&Params::signal_key, keys[0]), WEFT_ERR_INVALID_ARGUMENT, "the peer's");
        CHECK_ERROR(with(&Params::signal_key, keys[1]), WEFT_ERR_LIMIT, "65536");
        CHECK_ERROR(with(&Params::signal_key, keys[2]), WEFT_ERR_ACCESS_DENIED, "writable");
        CHECK_ERROR(try_create(nullptr, pair.params()), WEFT_ERR_INVALID_HANDLE, "null");
        if (!gpu_missing().empty()) {
            CHECK_ERROR(with(&Params::flags, 0U), WEFT_ERR_UNSUPPORTED, "cuda");
        }

        Side plain;
        const Window foreign = plain.window(WEFT_MEMORY_HOST, 8, 0);
        CHECK_ERROR(with(&Params::local, *foreign.region), WEFT_ERR_INVALID_HANDLE, "context");
        CHECK_ERROR(try_create(plain.connect(rank.address()), {.flags = WEFT_CHANNEL_HOST}),
                    WEFT_ERR_INVALID_ARGUMENT, "WEFT_WORKER_PROGRESS_THREAD");

        weft_channel* channel = pair.link.channel;
        weft_device_channel handle{};
        CHECK_ERROR(weft_channel_handle(channel, &handle, 8), WEFT_ERR_INVALID_ARGUMENT, "headers");
        CHECK_ERROR(weft_channel_counter(channel, nullptr), WEFT_ERR_INVALID_ARGUMENT, "null");
        CHECK_ERROR(weft_channel_stop(nullptr), WEFT_ERR_INVALID_HANDLE, "channel");
        CHECK_ERROR(weft_stream_put(channel, 0, 0, 8, nullptr), WEFT_ERR_UNSUPPORTED, "HOST");
        CHECK_ERROR(weft_region_deregister(*pair.data.region, nullptr), WEFT_ERR_BUSY, "channel");
        CHECK_CONTAINS(pair.link.path().second, "WEFT_DEVICE_PATH is proxy");
        rank.barrier();
    });
}

WEFT_TEST(the_proxy_starts_when_needed_and_sleeps_when_idle) {
    const auto scenario = [](Pair& pair) {
        CHECK(proxy_threads().empty());
        const Window unmapped = pair.zeroes(WEFT_MEMORY_HOST, 64);
        weft_channel_params params = pair.params();
        params.key = pair.rank.exchange(unmapped.key);
        const Link link(pair.rank.ep(), params);
        const Link another(pair.rank.ep(), params);
        wait_until([] { return !proxy_threads().empty(); }, "the proxy");
        CHECK_EQUAL(proxy_threads().size(), 1U);

        const std::filesystem::path proxy = proxy_threads().front();
        const long before = sleeps_of(proxy);
        wait_until([&] { return sleeps_of(proxy) > before + 30; }, "the proxy's naps");
        pair.data.fill({0, 64, 5});
        CHECK_EQUAL(Channel(link.handle).put(0, 0, 64), WEFT_OK);
        CHECK_EQUAL(Channel(link.handle).flush(patience), WEFT_OK);
        pair.rank.barrier();
        unmapped.check_all(5);
        pair.rank.barrier();
    };
    run_pair(host_route("direct"), scenario,
             [](Route& route) { route.setup.settings.emplace_back("PROXY_SPIN_TIME", "1ms"); });
}

WEFT_TEST(a_full_fifo_holds_its_callers_back_until_their_time_is_over) {
    run_pair(host_route("tcp"), [](Pair& pair) {
        if (pair.rank.index() == 1) {
            pair.rank.barrier();
            pair.data.check({Pair::half, 128 * 20, 9});
            return;
        }
        weft_channel_params params = pair.params();
        params.timeout_ns = 300 * millisecond;
        Link link(pair.rank.ep(), params);
        const Channel channel(link.handle);
        pair.data.fill({0, 128 * 20, 9});
        pair.rank.stop(1);
        for (std::uint64_t index = 0; index < 128; ++index) {
            CHECK_EQUAL(channel.put(20 * index, Pair::half + 20 * index, 20), WEFT_OK);
        }
        CHECK_EQUAL(channel.flush(millisecond), WEFT_ERR_TIMED_OUT);
        CHECK_OK(weft_channel_status(link.channel));
        CHECK_EQUAL(channel.put(0, 0, 20), WEFT_ERR_TIMED_OUT);
        CHECK_ERROR(weft_channel_status(link.channel), WEFT_ERR_TIMED_OUT, "timed out");
        CHECK_ERROR(weft_channel_destroy(link.channel), WEFT_ERR_BUSY, "have not ended");
        params.key = pair.keys[0] + 1;
        CHECK_ERROR(try_create(pair.rank.ep(), params), WEFT_ERR_TIMED_OUT, "not answered");

        pair.rank.resume(1);
        wait_until([&] { return weft_channel_destroy(link.channel) == WEFT_OK; }, "the puts");
        link.channel = nullptr;
        pair.rank.barrier();
    });
}

WEFT_TEST(the_proxy_waits_for_room_in_the_worker) {
    const auto scenario = [](Pair& pair) {
        const Channel channel(pair.link.handle);
        pair.data.fill({0, 100000, 4});
        for (std::uint64_t index = 0; index < 1000; ++index) {
            const std::uint64_t offset = index * 37 % 1000 * 100;
            CHECK_EQUAL(channel.put(offset, Pair::half + offset, 10), WEFT_OK);
            CHECK_EQUAL(channel.put_signal(offset + 10, Pair::half + offset + 10, 90, index % 5),
                        WEFT_OK);
        }
        for (std::uint32_t word = 0; word < 5; ++word) {
            CHECK_EQUAL(channel.wait(word, 200, patience), WEFT_OK);
        }
        pair.data.check({Pair::half, 100000, 4});
        CHECK_EQUAL(channel.flush(patience), WEFT_OK);
    };
    run_pair(host_route("tcp"), scenario,
             [](Route& route) { route.setup.settings.emplace_back("MAX_OPERATIONS", "1"); });
}

WEFT_TEST(a_garbled_trigger_ends_the_channel) {
    run_pair(host_route("shm"), [](Pair& pair) {
        using wire::Kind;
        for (const wire::Trigger& trigger :
             {wire::Trigger{Kind{}, 0, 0, 0, 0}, wire::Trigger{Kind::put_inline, 17, 0, 0, 0},
              wire::Trigger{Kind::get, 0, 0, 2 * Pair::half, 1},
              wire::Trigger{Kind::signal_add, 0, signal_words, 1, 0},
              wire::Trigger{Kind::put, 0, 2 * Pair::half, 0, 1}}) {
            const Link link(pair.rank.ep(), pair.params());
            const weft_status due =
                trigger.kind == Kind::put ? WEFT_ERR_OUT_OF_RANGE : WEFT_ERR_PROTOCOL;
            CHECK_EQUAL(weft::device::detail::State(link.handle).push(trigger), WEFT_OK);
            CHECK_EQUAL(Channel(link.handle).flush(patience), due);
            CHECK_ERROR(weft_channel_status(link.channel), due, "");
        }
        CHECK_OK(weft_channel_status(pair.link.channel));
    });
}

WEFT_TEST(a_channel_outlives_its_endpoint_and_ends_with_its_worker) {
    for (const char* name : {"direct", "tcp"}) {
        run_pair(host_route(name), [](Pair& pair) {
            const Channel channel(pair.link.handle);
            CHECK_OK(weft_ep_destroy(pair.rank.ep()));
            CHECK_EQUAL(channel.signal(0), WEFT_OK);
            CHECK_EQUAL(channel.wait(0, 1, patience), WEFT_OK);
            CHECK_EQUAL(channel.flush(patience), WEFT_OK);
            pair.rank.barrier();
            if (pair.rank.index() == 0) {
                CHECK_EQUAL(channel.put(0, Pair::half, Pair::half), WEFT_OK);
                pair.link.channel = nullptr;
                CHECK_OK(weft_worker_destroy(std::exchange(pair.rank.worker, nullptr)));
                CHECK(proxy_threads().empty());
            } else {
                CHECK_EQUAL(channel.wait(0, 2, patience), WEFT_ERR_PEER_LOST);
                CHECK_EQUAL(channel.wait(0, 1, patience), WEFT_OK);
            }
        });
    }
}

WEFT_TEST(the_last_signal_counts_though_its_receiver_leaves_at_once) {
    run_pair(host_route("tcp"), [](Pair& pair) {
        for (std::uint64_t round = 1; round <= 30; ++round) {
            const Window leaving = pair.zeroes(WEFT_MEMORY_HOST, 64);
            weft_channel_params params = pair.params();
            params.key = pair.rank.exchange(leaving.key);
            if (pair.rank.index() == 0) {
                const Link link(pair.rank.ep(), params);
                CHECK_EQUAL(Channel(link.handle).put_signal(0, 0, 64, 0), WEFT_OK);
                CHECK_EQUAL(Channel(link.handle).flush(patience), WEFT_OK);
            } else {
                CHECK_EQUAL(Channel(pair.link.handle).wait(0, round, patience), WEFT_OK);
            }
        }
    });
}

WEFT_TEST(the_proxy_takes_offsets_past_4_gib) {
    run_pair(host_route("tcp"), [](Pair& pair) {
        constexpr std::uint64_t far = 4 * gib + 8;
        void* pages = mmap(nullptr, far + 300, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        CHECK(pages != MAP_FAILED);
        std::byte* high = static_cast<std::byte*>(pages) + far;
        write_pattern(high, 100, static_cast<std::uint64_t>(pair.rank.index()));
        weft_channel_params params = pair.params();
        CHECK_OK(weft_region_register(pair.rank.context, pages, far + 300, nullptr, &params.local));
        params.key = pair.rank.exchange(weft_region_key(params.local));
        const Link link(pair.rank.ep(), params);
        const Channel channel(link.handle);
        CHECK_EQUAL(channel.put(far, far + 100, 10), WEFT_OK);
        CHECK_EQUAL(channel.put(far + 10, far + 110, 90), WEFT_OK);
        CHECK_EQUAL(channel.get(far + 200, far, 100), WEFT_OK);
        CHECK_EQUAL(channel.flush(patience), WEFT_OK);
        pair.rank.barrier();
        for (const std::byte* copy : {high + 100, high + 200}) {
            CHECK_EQUAL(match_pattern(copy, 100, static_cast<std::uint64_t>(pair.rank.other())),
                        100U);
        }
    });
}

/// With the double's GPUs, of which only 0 and 1 have peer access.
static const bool added_selection = add_tests_later([] {
    if (!gpu_is_double() || transports_forced()) {
        return;
    }
    add_test("gpu_the_selector_picks_the_direct_path_where_kernels_reach", [] {
        run_ranks(2, {{}, WEFT_WORKER_PROGRESS_THREAD}, [](Rank& rank) {
            const auto path = [&](weft_memory_kind local, weft_memory_kind remote, int device = 0,
                                  bool to_itself = false) {
                const Window own = rank.expose(rank.buffer(local, 4096));
                const Window far = rank.expose(rank.buffer(remote, 4096, {.device = device}));
                const weft_key key = to_itself ? far.key : rank.exchange(far.key);
                const Link link(rank.ep(to_itself ? rank.index() : rank.other()),
                                {.local = *own.region, .key = key});
                rank.barrier();
                return link.path().first;
            };
            constexpr weft_memory_kind cuda = WEFT_MEMORY_CUDA;
            for (const weft_memory_kind kind :
                 {cuda, WEFT_MEMORY_CUDA_VMM, WEFT_MEMORY_CUDA_POOL}) {
                CHECK_EQUAL(path(cuda, kind), "direct over cuda_ipc");
            }
            CHECK_EQUAL(path(WEFT_MEMORY_HOST, cuda, 1), "direct over cuda_ipc");
            CHECK_EQUAL(path(cuda, WEFT_MEMORY_SHARED), "direct over shm");
            CHECK_EQUAL(path(cuda, cuda, 1, true), "direct over cuda_copy");
            CHECK_EQUAL(path(cuda, WEFT_MEMORY_PINNED, 0, true), "direct over cuda_copy");
            CHECK_CONTAINS(path(cuda, WEFT_MEMORY_HOST, 0, true), "proxy over");
            CHECK_CONTAINS(path(cuda, WEFT_MEMORY_HOST), "proxy over");
            CHECK(rank.logged("peer access").empty());
            CHECK_CONTAINS(path(cuda, cuda, 2), "proxy over");
            CHECK_EQUAL(rank.logged("peer access").size(), 1U);

            const Window own = rank.expose(rank.buffer(cuda, 64));
            const Window elsewhere = rank.expose(rank.buffer(cuda, 64, {.device = 2}));
            CHECK_ERROR(try_create(rank.ep(), {.local = *own.region, .signals = *elsewhere.region}),
                        WEFT_ERR_UNSUPPORTED, "cannot read its signals");
            CHECK_ERROR(try_create(rank.ep(), {.device = 9}), WEFT_ERR_INVALID_ARGUMENT,
                        "no GPU 9");
        });
    });
});

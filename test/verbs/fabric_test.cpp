// What only a fabric can show: its counters, its links failing, and the limit on locked memory.
// These tests change network interfaces, so they run only in the guest of contrib/rdma-vm.
#include "api/scenario.hpp"
#include "verbs/lost_doorbells.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>
#include <thread>

using namespace weft::test;

namespace {

using Settings = std::vector<std::pair<std::string, std::string>>;

void need_guest() {
    std::array<char, 64> name{};
    if (gethostname(name.data(), name.size()) != 0 || std::string_view(name.data()) != "rdma-vm") {
        skip("it runs only in contrib/rdma-vm");
    }
}

/// Each of two ranks has a device of its own, so that packets cross the guest's switch.
void run_across(Settings settings, const std::function<void(Rank&)>& part) {
    need_guest();
    run_processes(2, [&](Process& process) {
        settings.insert(settings.begin(), {{"TRANSPORTS", "verbs"},
                                           {"VERBS_DEVICES", "rxe" + show(process.index())}});
        Rank rank(process, {settings});
        part(rank);
        rank.finish();
    });
}

std::uint64_t counter(int device, const std::string& name) {
    std::this_thread::sleep_for(30ms); // The kernel keeps a value for a few ticks.
    std::uint64_t value = 0;
    CHECK(std::ifstream("/sys/class/infiniband/rxe" + show(device) + "/ports/1/hw_counters/" +
                        name) >>
          value);
    return value;
}

void run_command(const std::string& command) {
    CHECK_EQUAL(std::system(command.c_str()), 0);
}

/// Undoes a change to the network when the test ends. After a failure, in-guest.sh does.
struct Undo {
    ~Undo() { run_command(command); }
    std::string command;
};

void limit_locked_memory(rlim_t bytes) {
    const rlimit limit{bytes, bytes};
    CHECK(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    // Root is not held to the limit until it gives up its capabilities.
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> none{};
    CHECK(syscall(SYS_capset, &header, none.data()) == 0);
}

/// All that the explanation of a put says against verbs.
std::string objections(Rank& rank, const void* buffer, weft_key key, std::uint64_t length) {
    std::string text;
    for (const Way& way :
         rank.explain(rank.ep(), {.buffer = buffer, .key = key, .length = length})) {
        text += way.transport.starts_with("verbs") ? way.reason + '\n' : "";
    }
    return text;
}

void pass_message(Rank& rank, const Buffer& buffer, std::uint64_t seed) {
    if (rank.index() == 0) {
        buffer.fill(seed);
        rank.post(CALL(weft_send(rank.ep(), buffer.data(), buffer.size(), 1, nullptr)));
        rank.expect(WEFT_OP_SEND);
    } else {
        rank.post(CALL(weft_recv(rank.worker, buffer.data(), buffer.size(), 0, 1, ~0ULL, nullptr)));
        rank.expect(WEFT_OP_RECV);
        buffer.check_all(seed);
    }
    rank.barrier();
}

/// Rank 0 streams puts and gets while a rail goes down.
void lose_rail(const std::string& rail, const std::string& complaint) {
    need_guest();
    const Undo undo{"ip link set " + rail + " up"};
    run_across({{"VERBS_ACK_TIMEOUT", "60ms"}}, [&](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 64 * kib, 1);
        const weft_key key = rank.exchange(window.key);
        std::uint64_t word = 0;
        if (rank.index() == 1) {
            rank.post(CALL(weft_recv(rank.worker, &word, sizeof word, weft_ep_peer(rank.ep()), 1,
                                     ~0ULL, nullptr)));
            CHECK_ERROR(rank.next(), WEFT_ERR_PEER_LOST, "verbs: from rxe0:1");
            return;
        }
        round_trip(rank, rank.ep(), key, window.size());
        run_command("ip link set " + rail + " down");
        for (std::size_t number = 0; number < 20; ++number) {
            rank.post(CALL(number % 2 == 0
                               ? weft_put(rank.ep(), window.data(), 9000, key, 0, nullptr)
                               : weft_get(rank.ep(), &word, sizeof word, key, 0, nullptr)));
        }
        for (std::size_t number = 0; number < 20; ++number) {
            const Entry entry = rank.next();
            CHECK(entry.status == WEFT_ERR_PEER_LOST || entry.status == WEFT_ERR_DEVICE);
            CHECK_CONTAINS(entry.text, "verbs: from rxe0:1 to 192.0.2.2");
            CHECK_CONTAINS(entry.text, complaint);
        }
        rank.expect_nothing();
        CHECK_ERROR(weft_put(rank.ep(), &word, sizeof word, key, 0, nullptr), WEFT_ERR_PEER_LOST,
                    complaint);
        if (rail == "rail0") {
            rank.poll_until([&] { return !rank.logged("rxe0:1 has gone down").empty(); },
                            "the port's event");
        }
    });
}

} // namespace

WEFT_TEST(a_message_over_the_threshold_is_one_read_by_its_receiver) {
    run_across({{"RNDV_THRESHOLD", "1000"}, {"RUNT_SIZE", "0"}}, [](Rank& rank) {
        const std::uint64_t reads = rank.index() == 1 ? 1 : 0;
        for (const std::size_t length : {1024, 999}) {
            pass_message(rank, Buffer(WEFT_MEMORY_HOST, length), length);
            const Total read = rank.counted({"read", "read", "verbs"});
            CHECK(read.count == reads && read.bytes == reads * 1024);
        }
    });
}

WEFT_TEST(both_rails_carry_a_striped_put) {
    need_guest();
    constexpr std::size_t length = 8 * mib;
    constexpr std::uint64_t packets = length / 4096;
    for (const int rails : {2, 1}) {
        run_ranks(2, {{{"TRANSPORTS", "verbs"}, {"MAX_RAILS", show(rails)}}}, [&](Rank& rank) {
            const Window window = rank.window(WEFT_MEMORY_HOST, length, rank.index());
            const weft_key key = rank.exchange(window.key);
            if (rank.index() == 0) {
                rank.prepare(rank.ep(), {key});
                const std::array before = {counter(0, "sent_pkts"), counter(1, "sent_pkts")};
                rank.put(rank.ep(), window.data(), length, key);
                const std::array sent = {counter(0, "sent_pkts") - before[0],
                                         counter(1, "sent_pkts") - before[1]};
                CHECK(sent[0] + sent[1] >= packets);
                const std::uint64_t lesser = std::min(sent[0], sent[1]);
                CHECK(rails == 2 ? lesser >= packets * 4 / 10 : lesser == 0);
            }
            rank.barrier();
            window.check_all(0);
        });
    }
}

WEFT_TEST(a_put_longer_than_the_ports_largest_message_is_split) {
    run_across({}, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 10 * mib + 1, 1);
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 0) {
            round_trip(rank, rank.ep(), key, window.size());
            CHECK_EQUAL(rank.counted({"put", "zcopy", "verbs"}).bytes, window.size());
        }
        rank.barrier();
    });
}

WEFT_TEST(a_stream_of_short_silent_puts_keeps_every_promise) {
    run_across({}, [](Rank& rank) {
        constexpr std::size_t words = 400; // More than the send queue holds.
        const Window window = rank.window(WEFT_MEMORY_HOST, 8 * words, 1);
        const weft_key key = rank.exchange(window.key);
        std::uint64_t done = 0;
        const auto params = sized(weft_op_params{
            .flags = WEFT_SILENT | WEFT_INJECT, .context = as_context(7), .counter = &done});
        const auto put_all = [&](std::uint64_t seed) {
            const Buffer source(WEFT_MEMORY_HOST, 8 * words);
            source.fill(seed);
            for (std::size_t at = 0; at < 8 * words; at += 8) {
                CHECK_OK(weft_put(rank.ep(), source.data() + at, 8, key, at, &params));
            }
            source.fill(99);
        };
        if (rank.index() == 0) {
            rank.prepare(rank.ep(), {key});
            rank.put(rank.ep(), window.data(), 8, key);
            put_all(2);
            CHECK_ERROR(weft_put(rank.ep(), &done, 8, key, 8 * words - 7, &params),
                        WEFT_ERR_OUT_OF_RANGE, "");
            CHECK_ERROR(weft_put(rank.ep(), nullptr, 8, key, 0, &params), WEFT_ERR_INVALID_ARGUMENT,
                        "");
            CHECK_OK(weft_ep_fence(rank.ep()));
            put_all(3);
            rank.flush(rank.ep());
            CHECK_EQUAL(done, 2 * words);
            CHECK_EQUAL(rank.counted({"put", "zcopy", "verbs"}).count, 2 * words + 1);
        }
        rank.barrier();
        if (rank.index() == 1) {
            window.check_all(3);
            CHECK_OK(weft_region_deregister(window.take_region(), nullptr));
        }
        rank.barrier();
        std::size_t accepted = 0;
        while (rank.index() == 0 && accepted < 20 &&
               weft_put(rank.ep(), &done, 8, key, 0, &params) == WEFT_OK) {
            ++accepted;
        }
        for (; accepted > 0; --accepted) {
            const Entry entry = rank.next();
            CHECK(entry.status == WEFT_ERR_INVALID_KEY && number_of(entry) == 7);
        }
        CHECK_EQUAL(done, rank.index() == 0 ? 2 * words : 0);
        rank.barrier();
    });
}

WEFT_TEST(credits_keep_a_flood_from_meeting_an_empty_receive_queue) {
    run_across({}, [](Rank& rank) {
        constexpr std::uint64_t count = 1000;
        pass_message(rank, Buffer(WEFT_MEMORY_HOST, 8), 1);
        const std::uint64_t stalls = counter(0, "rcvd_rnr_err");
        if (rank.index() == 0) {
            const auto params = with_flags(WEFT_SILENT | WEFT_INJECT);
            std::uint64_t number = 0;
            while (number < count &&
                   weft_send(rank.ep(), &number, sizeof number, 2, &params) == WEFT_OK) {
                ++number;
            }
            rank.poll_for(200ms);
            rank.quiet_barrier();
            for (; number < count; ++number) {
                rank.post(CALL(weft_send(rank.ep(), &number, sizeof number, 2, &params)));
            }
        } else {
            rank.quiet_barrier();
            for (std::uint64_t number = 0, got = 0; number < count; ++number) {
                rank.post(CALL(weft_recv(rank.worker, &got, sizeof got, 0, 2, ~0ULL, nullptr)));
                rank.expect(WEFT_OP_RECV);
                CHECK_EQUAL(got, number);
            }
        }
        rank.barrier();
        CHECK_EQUAL(counter(0, "rcvd_rnr_err"), stalls);
    });
}

WEFT_TEST(more_peers_than_the_receive_buffers_cover_lose_nothing) {
    need_guest();
    constexpr std::uint64_t each = 100;
    const Setup setup{
        {{"TRANSPORTS", "verbs"}, {"VERBS_DEVICES", "rxe0"}, {"VERBS_RECEIVE_BUFFERS", "64"}}};
    run_ranks(4, setup, [](Rank& rank) {
        if (rank.index() > 0) {
            rank.prepare(rank.ep(0));
        }
        rank.barrier();
        std::array<std::uint64_t, each> numbers{};
        for (std::uint64_t number = 0; rank.index() > 0 && number < each; ++number) {
            numbers[number] = number;
            const auto params = with_flags(WEFT_SILENT);
            rank.post(CALL(weft_send(rank.ep(0), &numbers[number], 8, rank.index(), &params)));
        }
        rank.quiet_barrier();
        for (std::uint64_t index = 0, got = 0; rank.index() == 0 && index < 3 * each; ++index) {
            rank.post(CALL(weft_recv(rank.worker, &got, 8, 0, 1 + index / each, ~0ULL, nullptr)));
            rank.expect(WEFT_OP_RECV);
            CHECK_EQUAL(got, index % each);
        }
        rank.barrier();
    });
}

WEFT_TEST(a_killed_peer_fails_each_operation_once) {
    need_guest();
    run_ranks(2, {{{"TRANSPORTS", "verbs"}}}, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 64 * kib, 1);
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 1) {
            rank.await_death();
        }
        round_trip(rank, rank.ep(), key);
        rank.kill(1);
        std::size_t accepted = 0;
        while (accepted < 200 &&
               weft_put(rank.ep(), window.data(), 20'000, key, 0, nullptr) == WEFT_OK) {
            ++accepted;
        }
        for (; accepted > 0; --accepted) {
            CHECK_ERROR(rank.next(), WEFT_ERR_PEER_LOST, "");
        }
        rank.expect_nothing();
        CHECK_ERROR(rank.outcome(CALL(weft_put(rank.ep(), &key, 8, key, 0, nullptr))),
                    WEFT_ERR_PEER_LOST, "");
    });
}

WEFT_TEST(a_dead_link_at_the_peer_gives_errors) {
    lose_rail("rail1", "no acknowledgement came");
}

WEFT_TEST(a_dead_link_here_gives_errors_that_say_so) {
    lose_rail("rail0", "port rxe0:1 is down");
}

/// test/ofi/over-verbs.sh runs it, with the settings that the provider needs here. It comes last,
/// since the provider makes no connection between the guest's rails once one has been down.
WEFT_TEST(over_ofi_a_dead_link_gives_errors) {
    need_guest();
    const Undo undo{"ip link set rail1 up"};
    run_processes(2, [](Process& process) {
        Rank rank(process, {{{"TRANSPORTS", "ofi"},
                             {"PEER_TIMEOUT", "8s"},
                             {"OFI_DEVICES", "rxe" + show(process.index())}}});
        const Window window = rank.window(WEFT_MEMORY_HOST, 64 * kib, 1);
        const weft_key key = rank.exchange(window.key);
        std::uint64_t word = 0;
        if (rank.index() == 1) {
            rank.post(CALL(weft_recv(rank.worker, &word, sizeof word, weft_ep_peer(rank.ep()), 1,
                                     ~0ULL, nullptr)));
        } else {
            round_trip(rank, rank.ep(), key, window.size());
            run_command("ip link set rail1 down");
            rank.post(CALL(weft_put(rank.ep(), window.data(), 9000, key, 0, nullptr)));
            rank.post(CALL(weft_get(rank.ep(), &word, sizeof word, key, 0, nullptr)));
            CHECK_ERROR(rank.next(), WEFT_ERR_PEER_LOST, "link of rxe1 has been down");
        }
        CHECK_ERROR(rank.next(), WEFT_ERR_PEER_LOST, "link of rxe1 has been down");
        rank.expect_nothing();
        rank.finish();
    });
}

WEFT_TEST(a_path_that_no_nonce_crosses_is_not_used) {
    need_guest();
    run_command("tc qdisc add dev rail1 root netem loss 100%");
    const Undo undo{"tc qdisc del dev rail1 root"};
    run_across({{"TRANSPORTS", "verbs,shm"}, {"VERBS_PROBE_TIMEOUT", "200ms"}}, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 64 * kib, 1);
        const weft_key key = rank.exchange(window.key);
        round_trip(rank, rank.ep(), key, window.size());
        CHECK_CONTAINS(objections(rank, window.data(), key, window.size()), "cannot reach 192.0.2");
        CHECK_EQUAL(rank.counted({.transport = "verbs"}).count, 0U);
        rank.barrier();
    });
}

WEFT_TEST(one_silent_peer_does_not_cost_the_next_on_its_port_the_path) {
    need_guest();
    const auto on = [](const char* device, const char* timeout) {
        return Setup{{{"TRANSPORTS", "verbs,shm"},
                      {"VERBS_DEVICES", device},
                      {"VERBS_PROBE_TIMEOUT", timeout}}};
    };
    const auto puts_over_verbs = [](Side& side, Side& peer) {
        side.neighbours = {peer.worker};
        const Window window = peer.window(WEFT_MEMORY_HOST, 64, 1);
        round_trip(side, side.connect(peer.address()), window.key);
        return side.counted({"put", "zcopy", "verbs"}).count;
    };
    Side side(on("rxe0", "5s"));
    Side silent(on("rxe1", "200ms"));
    Side living(on("rxe1", "20s"));
    {
        Side first(on("rxe0", "20s")); // So that the kernel knows the route.
        CHECK_EQUAL(puts_over_verbs(first, living), 1U);
        run_command("tc qdisc add dev rail1 root netem loss 100%");
        const Undo undo{"tc qdisc del dev rail1 root"};
        CHECK_EQUAL(puts_over_verbs(side, silent), 0U);
    }
    CHECK_EQUAL(puts_over_verbs(side, living), 1U);
}

WEFT_TEST(requests_that_the_driver_forgets_are_carried_out) {
    run_across({}, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 64 * kib, 1);
        const Buffer local(WEFT_MEMORY_HOST, window.size());
        const Buffer message(WEFT_MEMORY_HOST, 1000);
        const weft_key key = rank.exchange(window.key);
        rank.get(rank.ep(), local.data(), local.size(), key);
        pass_message(rank, message, 2);
        local.fill(3);

        const LostDoorbells lost;
        rank.get(rank.ep(), local.data(), local.size(), key);
        local.check_all(1);
        const int for_the_get = LostDoorbells::count();
        CHECK(for_the_get > 0);
        pass_message(rank, message, 4);
        CHECK(rank.index() == 1 || LostDoorbells::count() > for_the_get);
    });
}

WEFT_TEST(with_64_kib_of_locked_memory_the_other_transports_go_on) {
    need_guest();
    limit_locked_memory(64 * kib);
    for (const std::string other : {"shm", "tcp"}) {
        run_ranks(2, {{{"TRANSPORTS", "verbs," + other}}}, [&](Rank& rank) {
            const Window window = rank.window(WEFT_MEMORY_HOST, 256 * kib, 1);
            const weft_key key = rank.exchange(window.key);
            round_trip(rank, rank.ep(), key, window.size());
            CHECK(rank.counted({.transport = other}).bytes >= window.size());
            const std::string said = objections(rank, window.data(), key, window.size());
            CHECK_CONTAINS(said, "KiB on rxe0:1: the locked-memory limit is 64 KiB (raise it with "
                                 "ulimit -l");
            rank.barrier();
        });
    }
}

WEFT_TEST(a_region_past_the_locked_memory_limit_is_reached_another_way) {
    need_guest();
    limit_locked_memory(2 * mib);
    run_across({}, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 3 * mib, 1);
        const weft_key key = rank.exchange(window.key);
        round_trip(rank, rank.ep(), key, 100'000);
        const std::string said = objections(rank, window.data(), key, 100'000);
        CHECK_CONTAINS(said, "cannot register 3 MiB on rxe");
        CHECK_CONTAINS(said, "the locked-memory limit is 2 MiB");
        rank.barrier();
    });
}

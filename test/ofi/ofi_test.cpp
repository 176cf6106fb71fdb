// What is particular to the ofi transport: when it loads libfabric, what it refuses, and how it
// copes with EFA's limits and disorder.
#include "api/scenario.hpp"
#include "ofi/set_up.hpp"
#include "transport/ofi/devices.hpp"

#include <dlfcn.h>
#include <link.h>

#include <csignal>
#include <thread>

using namespace weft::test;

namespace {

namespace files = std::filesystem;

constexpr std::array fabrics = {"efa-direct", "efa"};
constexpr std::uint64_t exact = UINT64_MAX;

bool libfabric_is_loaded() {
    return dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

std::uint64_t libraries_ever_loaded() {
    std::uint64_t count = 0;
    dl_iterate_phdr(
        [](dl_phdr_info* info, std::size_t, void* result) {
            *static_cast<std::uint64_t*>(result) = info->dlpi_adds;
            return 1;
        },
        &count);
    return count;
}

/// The context warns of it once, and goes on with the other transports.
void check_refused(std::vector<std::pair<std::string, std::string>> settings,
                   const std::string& part) {
    set_subject(part);
    settings.emplace_back("TRANSPORTS", "all");
    Side side({.settings = settings});
    CHECK_EQUAL(side.logged(part).size(), 1U);
    const Window window = side.window(WEFT_MEMORY_HOST, 64, 0);
    round_trip(side, side.connect(side.address()), window.key);
}

/// Rank 0 sends one message to rank 1, and each has exactly one entry for it.
void pass_message(Rank& rank, const Buffer& buffer, std::uint64_t seed) {
    if (rank.index() == 0) {
        buffer.fill(seed);
        rank.post(CALL(weft_send(rank.ep(), buffer.data(), buffer.size(), 1, nullptr)));
        rank.expect(WEFT_OP_SEND);
    } else {
        rank.post(CALL(weft_recv(rank.worker, buffer.data(), buffer.size(), 0, 1, exact, nullptr)));
        CHECK_EQUAL(rank.expect(WEFT_OP_RECV).length, buffer.size());
        buffer.check_all(seed);
    }
    rank.expect_nothing(2ms);
    rank.barrier();
}

/// Why ofi cannot do a direct operation, or nothing if it can.
std::string obstacle(Rank& rank, weft_op op, const Buffer& buffer, weft_key key) {
    std::string reasons;
    for (const Way& way : rank.explain(
             rank.ep(), {.op = op, .buffer = buffer.data(), .key = key, .length = buffer.size()})) {
        if (way.transport.starts_with("ofi") && way.direct() && way.reason.empty()) {
            return {};
        }
        reasons += way.transport + ": " + way.reason + '\n';
    }
    return reasons;
}

std::uint64_t rounds_wanted(std::uint64_t otherwise) {
    const char* text = std::getenv("TEST_OFI_ROUNDS");
    return text == nullptr ? otherwise : std::stoull(text);
}

} // namespace

WEFT_TEST(without_an_adapter_libfabric_is_not_loaded) {
    if (!weft::ofi::provider_for_hardware("/sys").empty()) {
        skip("this machine has an adapter that libfabric drives");
    }
    Side side({.settings = {{"TRANSPORTS", "all"}, {"OFI_PROVIDER", "auto"}}});
    const Window window = side.window(WEFT_MEMORY_HOST, 64, 0);
    round_trip(side, side.connect(side.address()), window.key);
    CHECK(side.logged().empty() && !libfabric_is_loaded());
    const Side named({.settings = {{"TRANSPORTS", "ofi"}, {"OFI_PROVIDER", "tcp"}}});
    CHECK(libfabric_is_loaded());
}

WEFT_TEST(sysfs_tells_efa_and_slingshot_from_what_verbs_drives) {
    std::string name = files::temp_directory_path() / "weft-sysfs-XXXXXX";
    const files::path sysfs = mkdtemp(name.data());
    const auto add = [&](const std::string& device, const std::string& driver) {
        files::create_directories(sysfs / "class/infiniband" / device / "device");
        files::create_symlink("../../bus/pci/drivers/" + driver,
                              sysfs / "class/infiniband" / device / "device/driver");
    };
    CHECK_EQUAL(weft::ofi::provider_for_hardware(sysfs), "");
    add("mlx5_0", "mlx5_core");
    files::create_directories(sysfs / "class/infiniband/rxe0");
    files::create_directories(sysfs / "class/cxi");
    CHECK_EQUAL(weft::ofi::provider_for_hardware(sysfs), "");
    files::create_directories(sysfs / "class/cxi/cxi0");
    CHECK_EQUAL(weft::ofi::provider_for_hardware(sysfs), "cxi");
    add("rdmap16s27", "efa");
    CHECK_EQUAL(weft::ofi::provider_for_hardware(sysfs), "efa");
    files::remove_all(sysfs);
}

WEFT_TEST(what_cannot_be_had_is_named_with_its_remedy) {
    setenv("FI_PROVIDER", "weft,tcp,ofi_rxm,nonesuch", 1);
    check_refused({{"OFI_PROVIDER", "tcp"}, {"OFI_LIBRARY", "libnonesuch.so"}}, "WEFT_OFI_LIBRARY");
    check_refused({{"OFI_PROVIDER", "tcp"}, {"OFI_LIBRARY", "libc.so.6"}}, "is not libfabric");
    check_refused({{"OFI_PROVIDER", "weft"}}, "its own provider");
    check_refused({{"OFI_PROVIDER", "Weft;ofi_rxm"}}, "its own provider");
    check_refused({{"OFI_PROVIDER", "^tcp"}}, "its own provider");
    check_refused({{"OFI_PROVIDER", "nonesuch"}}, "no usable provider 'nonesuch'");
    check_refused({{"OFI_PROVIDER", "efa"}}, "hides libfabric's efa provider");
    check_refused({{"OFI_PROVIDER", "tcp"}, {"OFI_DEVICES", "^lo"}}, "leave none of the devices");
}

WEFT_TEST(a_provider_with_sockets_keeps_to_the_allowed_interfaces) {
    const auto library = weft::ofi::Library::load("libfabric.so.1");
    const auto devices = find_devices(*library, {"tcp", "auto", "all", "lo"});
    CHECK(devices.ok() && devices->size() == 1);
    CHECK(devices->front().name == "lo" && devices->front().is_loopback);
    CHECK(!find_devices(*library, {"tcp", "auto", "all", "l,lo0"}).ok());
    CHECK(!find_devices(*library, {"tcp", "auto", "lo", "^lo"}).ok());
}

WEFT_TEST(loading_libfabric_leaves_the_signal_handlers) {
    const auto handlers = [] {
        std::vector<void (*)(int)> all;
        for (int signal = 1; signal < 32; ++signal) {
            struct sigaction action {};
            sigaction(signal, nullptr, &action);
            all.push_back(action.sa_handler);
        }
        return all;
    };
    const auto before = handlers();
    const Side side({.settings = {{"TRANSPORTS", "ofi"}, {"OFI_PROVIDER", "tcp"}}});
    CHECK(handlers() == before);
}

/// The program cannot know when Weft's own threads run, and a child that it forks while one of them
/// loads a library cannot load another.
WEFT_TEST(the_first_use_of_an_adapter_loads_neither_a_library_nor_the_topology) {
    Setup setup = over_efa("auto");
    setup.settings.emplace_back("LOG", "debug");
    run_ranks(2, setup, [](Rank& rank) {
        const std::uint64_t before = libraries_ever_loaded();
        CHECK_EQUAL(rank.logged("topology of").size(), 1U);
        rank.barrier();
        const Window window = rank.window(WEFT_MEMORY_HOST, 64, 0);
        round_trip(rank, rank.ep(), rank.exchange(window.key));
        rank.barrier();
        CHECK_EQUAL(libraries_ever_loaded(), before);
    });
}

WEFT_TEST(a_transfer_past_the_providers_limit_completes_once) {
    setenv("CHECKER_MAX_RMA", "1048576", 1);
    for (const char* fabric : fabrics) {
        run_ranks(2, over_efa(fabric), [&](Rank& rank) {
            set_subject(fabric);
            const Window window = rank.window(WEFT_MEMORY_HOST, 10 * mib + 1, 0);
            const weft_key key = rank.exchange(window.key);
            if (rank.index() == 0) {
                CHECK_EQUAL(obstacle(rank, WEFT_OP_PUT, window, key), "");
                round_trip(rank, rank.ep(), key, window.size(), 1);
            }
            rank.barrier();
            pass_message(rank, rank.buffer(WEFT_MEMORY_HOST, 10 * mib + 1), 2);
        });
    }
}

WEFT_TEST_WITHIN(no_flag_passes_its_data_on_an_unordered_fabric, 600) {
    // Round r writes r all over a slot of its own, and then to the flag.
    constexpr std::size_t words = 32;
    const std::uint64_t rounds = rounds_wanted(3'000);
    setenv("CHECKER_DELAY", "30", 1);
    run_ranks(2, over_efa("efa-direct"), [&](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, (rounds + 1) * words * 8, 0);
        auto* memory = reinterpret_cast<volatile std::uint64_t*>(window.data());
        std::fill_n(memory, (rounds + 1) * words, 0);
        const weft_key key = rank.exchange(window.key);
        for (std::uint64_t round = 1; rank.index() == 0 && round <= rounds; ++round) {
            std::array<std::uint64_t, words> data{};
            data.fill(round);
            const auto params = with_flags(WEFT_INJECT);
            rank.post(
                CALL(weft_put(rank.ep(), &data, sizeof data, key, round * sizeof data, &params)));
            CHECK_OK(weft_ep_fence(rank.ep()));
            rank.post(CALL(weft_put(rank.ep(), &round, 8, key, 0, &params)));
            rank.expect(WEFT_OP_PUT);
            rank.expect(WEFT_OP_PUT);
        }
        for (std::uint64_t seen = 0; rank.index() == 1 && seen < rounds;) {
            rank.poll_until([&] { return memory[0] > seen; }, "a flag");
            seen = memory[0];
            std::atomic_thread_fence(std::memory_order_acquire);
            CHECK(std::count(memory + seen * words, memory + (seen + 1) * words, seen) == words);
        }
        rank.barrier();
    });
}

WEFT_TEST_WITHIN(one_tag_matches_in_send_order_on_an_unordered_fabric, 120) {
    constexpr std::uint64_t count = 100'000;
    constexpr std::uint64_t batch = 500;
    run_ranks(2, over_efa("efa-direct"), [&](Rank& rank) {
        const weft_op op = rank.index() == 0 ? WEFT_OP_SEND : WEFT_OP_RECV;
        std::vector<std::uint64_t> numbers(batch);
        for (std::uint64_t first = 0; first < count; first += batch) {
            for (std::uint64_t index = 0; index < batch; ++index) {
                numbers[index] = op == WEFT_OP_SEND ? first + index : count;
                rank.post(CALL(op == WEFT_OP_SEND
                                   ? weft_send(rank.ep(), &numbers[index], 8, 7, nullptr)
                                   : weft_recv(rank.worker, &numbers[index], 8, 0, 7, exact, {})));
            }
            for (std::uint64_t index = 0; index < batch; ++index) {
                rank.expect(op);
            }
            for (std::uint64_t index = 0; index < batch; ++index) {
                CHECK_EQUAL(numbers[index], first + index);
            }
        }
        rank.barrier();
    });
}

WEFT_TEST(more_senders_than_receives_overrun_nothing) {
    constexpr int senders = 6;
    constexpr std::uint64_t each = 200;
    for (const char* fabric : fabrics) {
        run_ranks(1 + senders, over_efa(fabric), [&](Rank& rank) {
            if (rank.index() > 0) {
                rank.prepare(rank.ep(0));
            }
            rank.barrier();
            const auto params = with_flags(WEFT_INJECT);
            for (std::uint64_t number = 0; rank.index() > 0 && number < each; ++number) {
                rank.post(CALL(weft_send(rank.ep(0), &number, 8, rank.index(), &params)));
            }
            // The receiver has not polled meanwhile.
            rank.quiet_barrier();
            for (std::uint64_t index = 0; rank.index() == 0 && index < senders * each; ++index) {
                std::uint64_t number = each;
                rank.post(
                    CALL(weft_recv(rank.worker, &number, 8, 0, 1 + index % senders, exact, {})));
                rank.expect(WEFT_OP_RECV);
                CHECK_EQUAL(number, index / senders);
            }
            rank.barrier();
        });
    }
}

WEFT_TEST(rdma_is_used_only_as_far_as_the_adapter_has_it) {
    for (const std::string rdma : {"read", "none"}) {
        setenv("CHECKER_RDMA", rdma.c_str(), 1);
        run_ranks(2, over_efa("auto"), [&](Rank& rank) {
            set_subject(rdma);
            const Window window = rank.window(WEFT_MEMORY_HOST, 2 * mib, 0);
            const weft_key key = rank.exchange(window.key);
            CHECK(!obstacle(rank, WEFT_OP_PUT, window, key).empty());
            CHECK_EQUAL(obstacle(rank, WEFT_OP_GET, window, key).empty(), rdma == "read");
            round_trip(rank, rank.ep(), key, window.size());
            pass_message(rank, rank.buffer(WEFT_MEMORY_HOST, 2 * mib), 2);
        });
    }
}

WEFT_TEST(a_path_that_no_nonce_crosses_gives_way_to_tcp) {
    setenv("CHECKER_DELAY", "0", 1);
    for (const char* how : {"1", "2"}) {
        setenv("CHECKER_UNREACHABLE", how, 1);
        run_ranks(2, over_efa("auto", "ofi,tcp"), [](Rank& rank) {
            const Window window = rank.window(WEFT_MEMORY_HOST, 100'000, 0);
            const weft_key key = rank.exchange(window.key);
            round_trip(rank, rank.ep(), key, window.size());
            CHECK_CONTAINS(obstacle(rank, WEFT_OP_PUT, window, key), "security group");
            rank.barrier();
        });
    }
}

WEFT_TEST(a_greeting_that_is_lost_is_repeated) {
    setenv("CHECKER_DELAY", "0", 1);
    for (const char* how : {"1", "2"}) {
        setenv("CHECKER_DROP_FIRST", how, 1);
        run_ranks(2, over_efa("auto", "ofi,tcp"), [](Rank& rank) {
            const Window window = rank.window(WEFT_MEMORY_HOST, 100'000, 0);
            const weft_key key = rank.exchange(window.key);
            round_trip(rank, rank.ep(), key, window.size());
            CHECK_EQUAL(obstacle(rank, WEFT_OP_PUT, window, key), "");
            rank.barrier();
        });
    }
}

WEFT_TEST(peers_on_different_fabrics_are_told_so) {
    run_processes(2, [](Process& process) {
        Rank rank(process, over_efa(fabrics.at(process.index()), "ofi,tcp"));
        const Window window = rank.window(WEFT_MEMORY_HOST, 100'000, 0);
        const weft_key key = rank.exchange(window.key);
        round_trip(rank, rank.ep(), key, window.size());
        CHECK_CONTAINS(obstacle(rank, WEFT_OP_PUT, window, key), "WEFT_OFI_FABRIC alike");
        rank.barrier();
    });
}

WEFT_TEST(a_link_that_is_down_is_named_and_the_other_transports_go_on) {
    setenv("CHECKER_LINK_DOWN", "1", 1);
    check_refused(over_efa("auto").settings, "the link of checker0-rdm is down (check");
}

WEFT_TEST(a_lack_of_locked_memory_is_named_at_whichever_buffer_meets_it) {
    for (int regions = 0; regions <= 5; ++regions) {
        set_subject(show(regions) + " registrations");
        setenv("CHECKER_MAX_REGIONS", show(regions).c_str(), 1);
        run_ranks(2, over_efa("efa-direct", "ofi,shm"), [](Rank& rank) {
            const Window window = rank.window(WEFT_MEMORY_HOST, 64, 0);
            const weft_key key = rank.exchange(window.key);
            round_trip(rank, rank.ep(), key, window.size());
            CHECK_CONTAINS(obstacle(rank, WEFT_OP_PUT, window, key), "cannot register");
            rank.barrier();
        });
    }
}

WEFT_TEST(memory_that_cannot_be_locked_moves_in_messages) {
    setenv("CHECKER_MAX_LOCKED", "500000", 1);
    run_ranks(2, over_efa("auto"), [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, mib, 0);
        const weft_key key = rank.exchange(window.key);
        round_trip(rank, rank.ep(), key, window.size());
        CHECK_CONTAINS(obstacle(rank, WEFT_OP_PUT, window, key),
                       "cannot register 1 MiB on checker0-rdm");
        pass_message(rank, rank.buffer(WEFT_MEMORY_HOST, 4 * mib), 2);
    });
}

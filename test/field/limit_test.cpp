// What peers cost, and what happens at the system's limits.
#include "field/field.hpp"
#include "network/network.hpp"
#include "support/scratch.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <fstream>
#include <list>

namespace weft::test {
namespace {

constexpr const char* the_limit = "limit of 256 open descriptors";

/// Takes all of this process's 256 descriptors but a few.
class Hoard {
public:
    explicit Hoard(std::size_t spare) {
        set_limit(RLIMIT_NOFILE, 256);
        while (taken_.emplace_back(open("/dev/null", O_RDONLY)).valid()) {
        }
        taken_.resize(taken_.size() - 1 - spare);
    }

private:
    std::vector<Descriptor> taken_;
};

/// Whether it succeeded. If not, it has to name the limit.
bool works_or_names_the_limit(const Entry& entry) {
    if (entry.status != WEFT_OK) {
        CHECK_CONTAINS(entry.text, the_limit);
    }
    return entry.status == WEFT_OK;
}

/// Rank 1 makes workers, to each of which rank 0 gets as many endpoints.
std::vector<weft_ep*> reach_many(Rank& rank, std::size_t workers, std::size_t endpoints) {
    if (rank.index() == 1) {
        set_limit(RLIMIT_NOFILE, 4096);
        for (const WorkerAddress& address : add_workers(rank, workers)) {
            rank.send(0, address);
        }
        return {};
    }
    std::vector<WorkerAddress> addresses;
    std::vector<weft_ep*> eps;
    for (std::size_t index = 0; index < endpoints; ++index) {
        addresses.push_back(index < workers ? rank.receive<WorkerAddress>(1)
                                            : addresses[index % workers]);
        eps.push_back(rank.connect(addresses.back()));
    }
    return eps;
}

/// The rings of shared memory that this process has touched since the last call.
std::size_t rings_touched() {
    std::ifstream maps("/proc/self/smaps");
    std::size_t touched = 0;
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    for (std::string line; std::getline(maps, line);) {
        if (line.find("memfd:weft-ring") != std::string::npos) {
            begin = std::stoull(line, nullptr, 16);
            end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
        } else if (begin != 0 && line.starts_with("Rss:")) {
            touched += std::stoul(line.substr(4)) > 0 ? 1 : 0;
            // Shared pages keep their contents.
            CHECK(madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTNEED) == 0);
            begin = 0;
        }
    }
    return touched;
}

} // namespace

WEFT_TEST_WITHIN(all_of_2000_endpoints_at_once_work_or_name_the_descriptor_limit, 90) {
    constexpr std::size_t workers = 300;
    constexpr std::size_t in_use = 20;
    set_patience(80s);
    for (const std::string transports : {"all", "tcp"}) {
        set_subject(transports);
        run_ranks(2, {.settings = {{"TRANSPORTS", transports}}}, [&](Rank& rank) {
            const Window window = rank.window(WEFT_MEMORY_HOST, 64, 0);
            const weft_key key = rank.exchange(window.key);
            const std::vector<weft_ep*> eps = reach_many(rank, workers, 2000);
            if (rank.index() == 1) {
                rank.barrier();
                return;
            }
            set_limit(RLIMIT_NOFILE, 256);
            const auto use_some = [&] {
                for (weft_ep* ep : std::span(eps).first(in_use)) {
                    round_trip(rank, ep, key);
                }
            };
            use_some();
            std::size_t accepted = 0;
            for (weft_ep* ep : eps) {
                const weft_status status = rank.retry(CALL(weft_send(ep, &key, 8, 0, nullptr)));
                accepted += status == WEFT_OK ? 1 : 0;
                CHECK_CONTAINS(status == WEFT_OK ? the_limit : weft_last_error(), the_limit);
            }
            std::size_t worked = 0;
            for (; accepted > 0; --accepted) {
                worked += works_or_names_the_limit(rank.next()) ? 1 : 0;
            }
            CHECK(worked >= in_use * (eps.size() / workers));
            CHECK(transports != "tcp" || worked < eps.size());
            use_some();
            rank.barrier();
        });
    }
}

WEFT_TEST_WITHIN(each_transport_names_the_descriptor_limit_at_whichever_step_meets_it, 90) {
    run_processes(2, [](const Process& process) {
        constexpr std::size_t enough = 12;
        for (const int starved : {0, 1}) {
            for (std::size_t spare = 0; spare <= enough; ++spare) {
                set_subject("rank " + show(starved) + " has " + show(spare) + " to spare");
                Rank rank(process);
                const Window window = rank.window(WEFT_MEMORY_SHARED, 64, rank.index());
                const weft_key key = rank.exchange(window.key);
                const Hoard hoard(rank.index() == starved ? spare : 100);
                rank.barrier();
                if (rank.index() == 0) {
                    const bool got = works_or_names_the_limit(
                        rank.outcome(CALL(weft_get(rank.ep(), window.data(), 64, key, 0, {}))));
                    window.check_all(got ? 1 : 0);
                    const bool sent =
                        !has_messages() || works_or_names_the_limit(rank.outcome(
                                               CALL(weft_send(rank.ep(), &key, 8, 0, nullptr))));
                    CHECK(spare == 0 ? !got : spare < enough || (got && sent));
                }
                rank.barrier();
            }
        }
    });
}

WEFT_TEST(a_new_key_that_waits_for_a_descriptor_says_so_once_and_then_goes_on) {
    for (const int starved : {0, 1}) {
        set_subject("rank " + show(starved) + " has none");
        run_ranks(2, {.settings = {{"CHANNEL_IDLE_TIME", "5ms"}}}, [&](Rank& rank) {
            const Window window = rank.window(WEFT_MEMORY_HOST, 64, 0);
            const weft_key key = rank.exchange(window.key);
            const bool asks = rank.index() == 0;
            rank.prepare(rank.ep()); // On both sides, so that no frame is left to reopen it.
            rank.barrier();
            rank.poll_until([] { return unix_sockets(SOCK_STREAM, false).empty(); },
                            "the channel to close");
            rank.barrier();
            std::optional<Hoard> hoard;
            if (rank.index() == starved) {
                hoard.emplace(0);
            }
            rank.barrier();
            if (asks) {
                rank.post(CALL(weft_ep_prepare(rank.ep(), &key, 1, nullptr)));
                rank.poll_until([&] { return !rank.logged(the_limit).empty(); }, "a warning");
                rank.expect_nothing(100ms);
            }
            rank.barrier();
            CHECK_EQUAL(rank.logged(the_limit).size(), asks || hoard ? 1U : 0U);
            hoard.reset();
            if (asks) {
                rank.expect(WEFT_OP_PREPARE);
            }
            rank.barrier();
        });
    }
}

WEFT_TEST_WITHIN(a_start_without_enough_descriptors_names_the_limit_and_leaks_none, 90) {
    constexpr std::size_t enough = 30;
    for (std::size_t spare = 0; spare <= enough; ++spare) {
        set_subject(show(spare) + " to spare");
        run_in_child([spare] {
            const std::size_t before = open_descriptors();
            weft_context* context = nullptr;
            weft_worker* worker = nullptr;
            {
                const Hoard hoard(spare);
                const auto params = sized(weft_context_params{.log = [](auto...) {}});
                weft_status status = weft_context_create(&params, &context);
                status = status == WEFT_OK ? weft_worker_create(context, nullptr, &worker) : status;
                if (spare == enough) {
                    CHECK_OK(status);
                } else if (status != WEFT_OK || spare == 0) {
                    CHECK_ERROR(status, WEFT_ERR_LIMIT, the_limit);
                }
            }
            CHECK(context == nullptr || weft_context_destroy(context) == WEFT_OK);
            CHECK_EQUAL(open_descriptors(), before);
        });
    }
}

WEFT_TEST(a_file_that_no_descriptor_is_left_for_is_not_a_bad_setting) {
    const Scratch scratch;
    scratch.write("empty", "");
    const std::string path = scratch.path("empty");
    for (const char* name : {"WEFT_CONFIG_FILE", "WEFT_TOPOLOGY_FILE"}) {
        set_subject(name);
        run_in_child([&] {
            setenv(name, path.c_str(), 1);
            const Hoard hoard(0);
            weft_context* context = nullptr;
            CHECK_ERROR(weft_context_create(nullptr, &context), WEFT_ERR_LIMIT,
                        path + ": cannot open it: the " + the_limit);
        });
    }
}

WEFT_TEST(shared_memory_that_cannot_be_reserved_is_an_error_and_not_a_signal) {
    const Side side;
    set_limit(RLIMIT_FSIZE, mib);
    void* memory = nullptr;
    CHECK_ERROR(weft_mem_alloc(side.context, 2 * mib, nullptr, &memory), WEFT_ERR_LIMIT,
                "the file size limit is 1 MiB (raise it with ulimit -f)");
    // All pages of what is granted are there before the first is touched.
    CHECK_OK(weft_mem_alloc(side.context, mib, nullptr, &memory));
    bool found = false;
    for (const int fd : descriptors()) {
        struct stat facts {};
        if (fcntl(fd, F_GET_SEALS) > 0 && fstat(fd, &facts) == 0 && facts.st_size == mib) {
            CHECK(facts.st_blocks * 512 >= facts.st_size && facts.st_nlink == 0);
            found = true;
        }
    }
    CHECK(found);
}

WEFT_TEST(channels_past_the_cap_close_and_reopen_on_need) {
    need_transport("shm");
    constexpr std::size_t cap = 3;
    Side hub({.settings = {{"MAX_CHANNELS", show(cap)}, {"CHANNEL_IDLE_TIME", "86400s"}}});
    std::list<Side> peers(4 * cap);
    for (int lap = 0; lap < 2; ++lap) {
        for (Side& peer : peers) {
            exercise(hub, hub.connect(peer.address()), peer); // Each new key needs the channel.
        }
        // Both ends of each are in this process.
        hub.poll_until([] { return unix_sockets(SOCK_STREAM, false).size() <= 2 * cap; },
                       "the channels to close");
    }
}

WEFT_TEST(an_idle_poll_touches_no_quiet_peers_ring) {
    need_transport("shm");
    constexpr std::size_t peers = 40;
    run_ranks(2, {.settings = {{"TRANSPORTS", "shm"}}}, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 64, 0);
        const weft_key key = rank.exchange(window.key);
        const std::vector<weft_ep*> eps = reach_many(rank, peers, peers);
        const auto poll_and_look = [&] {
            for (int poll = 0; poll < 20'000; ++poll) {
                CHECK_OK(weft_worker_progress(rank.worker));
            }
            return rings_touched() <= 1; // A lone one stays watched.
        };
        for (int lap = 0; rank.index() == 0 && lap < 2; ++lap) {
            for (weft_ep* ep : eps) {
                round_trip(rank, ep, key);
            }
            CHECK(rings_touched() >= peers);
            wait_until(poll_and_look, "the rings to be left alone");
        }
        rank.barrier();
    });
}

WEFT_TEST(a_peer_over_tcp_has_no_receive_buffer_of_its_own) {
    constexpr std::size_t peers = 60;
    if (allocated_bytes() == 0) {
        skip("it needs the C library's allocator");
    }
    run_ranks(2, {.settings = {{"TRANSPORTS", "tcp"}}}, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 200'000, 0);
        const weft_key key = rank.exchange(window.key);
        std::size_t before = 0;
        for (weft_ep* ep : reach_many(rank, peers, peers)) {
            for (const std::size_t length : {std::size_t{30'000}, window.size()}) {
                rank.get(ep, window.data(), length, key);
            }
            before = before == 0 ? allocated_bytes() : before;
        }
        CHECK(rank.index() == 1 || allocated_bytes() < before + peers * 16 * kib);
        rank.barrier();
    });
}

} // namespace weft::test

// Weft beside a program's allocator, signals and children.
#include "field/field.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

using namespace weft::test;

namespace {

/// Where the allocator's calls lead, and their first instructions. A hook changes one or the other.
std::string allocator_entries() {
    std::string entries;
    for (const char* name : {"malloc", "free", "mmap", "munmap", "mremap", "madvise", "brk"}) {
        const auto* code = static_cast<const char*>(dlsym(RTLD_DEFAULT, name));
        Dl_info where{};
        CHECK(dladdr(code, &where) != 0);
        CHECK(!std::filesystem::path(where.dli_fname).filename().string().starts_with("libweft"));
        entries += show(static_cast<const void*>(code)) + std::string(code, 16);
    }
    return entries;
}

/// Threads that allocate and free, in sizes on both sides of where allocators turn to mmap.
class Churn {
public:
    Churn() {
        for (std::size_t index = 0; index < rounds_.size(); ++index) {
            threads_.emplace_back([this, index](const std::stop_token& stop) {
                std::mt19937 random(index);
                std::array<std::vector<char>, 4> kept;
                for (; !stop.stop_requested(); ++rounds_[index]) {
                    std::vector<char>& block = kept[random() % kept.size()] = std::vector<char>();
                    block.reserve(rounds_[index] % 64 == 0 ? 40 * mib : 16U << random() % 17);
                    block.push_back(1);
                    std::this_thread::sleep_for(200us);
                }
            });
        }
    }

    [[nodiscard]] bool each_has_done(std::size_t rounds) const {
        return std::ranges::all_of(rounds_, [&](const auto& done) { return done >= rounds; });
    }

private:
    std::array<std::atomic<std::size_t>, 8> rounds_{};
    std::vector<std::jthread> threads_;
};

/// A put, a get and a message, with a new region at each rank.
void move_everything(Rank& rank, const Buffer& exposed, const Buffer& local, std::uint64_t seed) {
    exposed.fill(seed);
    const Window window = rank.expose(exposed);
    const weft_key key = rank.exchange(window.key);
    rank.get(rank.ep(), local.data(), local.size(), key);
    local.check_all(seed);
    local.fill(seed + 1);
    rank.put(rank.ep(), local.data(), local.size(), key);
    rank.barrier();
    exposed.check_all(seed + 1);
    if (has_messages()) {
        pass_message(rank, local, seed + 2);
    }
    rank.barrier();
}

void move_everything(Rank& rank, std::size_t size, std::uint64_t seed = 0) {
    for (const weft_memory_kind kind : plain_kinds) {
        move_everything(rank, rank.buffer(kind, size), rank.buffer(kind, size), seed + 3 * kind);
    }
}

std::atomic<int> signals_caught = 0;

/// Without SA_RESTART, so that each one cuts a system call short.
void catch_signal(int signal) {
    struct sigaction action {};
    action.sa_handler = [](int) { ++signals_caught; };
    CHECK(sigaction(signal, &action, nullptr) == 0);
}

std::uint64_t blocked_signals(const std::filesystem::path& thread) {
    std::ifstream status(thread / "status");
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with("SigBlk:")) {
            return std::stoull(line.substr(std::strlen("SigBlk:")), nullptr, 16);
        }
    }
    return UINT64_MAX; // It has ended.
}

} // namespace

/// TEST_ALLOCATOR_SYMBOL names a function of an allocator that is meant to have been preloaded.
WEFT_TEST_WITHIN(each_transport_works_while_eight_threads_allocate_and_free, 90) {
    if (const char* symbol = std::getenv("TEST_ALLOCATOR_SYMBOL")) {
        CHECK(dlsym(RTLD_DEFAULT, symbol) != nullptr);
    }
    run_processes(2, [](const Process& process) {
        const std::string entries = allocator_entries();
        const Churn churn;
        Rank rank(process);
        for (std::size_t round = 0;; ++round) {
            move_everything(rank, (std::size_t{64} << round % 15) + 1, 10 * round);
            const bool done = round >= 15 && churn.each_has_done(200);
            if (rank.exchange(done) && done) {
                break;
            }
        }
        CHECK(allocator_entries() == entries);
    });
}

WEFT_TEST(each_transport_moves_the_new_pages_at_an_address_that_recurs) {
    run_ranks(2, [](Rank& rank) {
        constexpr std::size_t size = 512 * kib;
        constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS;
        auto* place = static_cast<std::byte*>(mmap(nullptr, 2 * size, PROT_NONE, flags, -1, 0));
        CHECK(place != MAP_FAILED);
        const auto new_pages_at = [&](std::byte* address) {
            CHECK(mmap(address, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0) == address);
            return Buffer(WEFT_MEMORY_HOST, size - 2 * Buffer::guard, {address, [](void*) {}});
        };
        for (std::uint64_t round = 0; round < 3; ++round) {
            move_everything(rank, new_pages_at(place), new_pages_at(place + size), 10 * round);
        }
    });
}

WEFT_TEST(each_transport_works_under_a_profilers_timer) {
    run_processes(2, [](const Process& process) {
        catch_signal(SIGALRM);
        const itimerval often{{0, 500}, {0, 500}};
        CHECK(setitimer(ITIMER_REAL, &often, nullptr) == 0);
        for (std::uint64_t round = 0; round < 4; ++round) {
            Rank rank(process);
            move_everything(rank, 2 * mib, round);
            const auto start = std::chrono::steady_clock::now();
            weft_completion entry{};
            CHECK_EQUAL(weft_cq_wait(rank.cq(), &entry, 1, sizeof entry, 10), 0);
            CHECK(std::chrono::steady_clock::now() - start >= 10ms);
            rank.barrier();
        }
        CHECK(signals_caught > 0);
    });
}

WEFT_TEST(wefts_threads_take_no_signal_and_no_descriptor_survives_an_exec) {
    run_processes(2, [](const Process& process) {
        const std::vector<int> inherited = descriptors();
        for (const char* transports : {"all", "tcp"}) {
            Rank rank(process, {.settings = {{"TRANSPORTS", transports}, {"PROGRESS", "thread"}}});
            move_everything(rank, mib);
            const Window shared = rank.window(WEFT_MEMORY_SHARED, 64, 0);
            for (const int fd : descriptors()) {
                CHECK(std::ranges::count(inherited, fd) == 1 || fcntl(fd, F_GETFD) != 0);
            }
            CHECK(running_threads() >= 3);
            for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
                for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGALRM, SIGCHLD, SIGRTMAX}) {
                    CHECK(thread.path().filename() == show(getpid()) ||
                          (blocked_signals(thread) >> (signal - 1) & 1U) == 1);
                }
            }
            rank.barrier();
        }
    });
}

WEFT_TEST(a_log_that_nobody_reads_raises_no_sigpipe) {
    catch_signal(SIGPIPE);
    std::array<int, 2> ends{};
    CHECK(pipe(ends.data()) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
    setenv("WEFT_LOG", "debug", 1);
    setenv("WEFT_STATS", "y", 1);
    setenv("WEFT_MISSPELT", "y", 1);
    weft_context* context = nullptr;
    weft_worker* worker = nullptr;
    CHECK_OK(weft_context_create(nullptr, &context));
    CHECK_OK(weft_worker_create(context, nullptr, &worker));
    CHECK_OK(weft_context_destroy(context));
    CHECK_EQUAL(signals_caught.load(), 0);
    // The program's own writes still raise it.
    CHECK(write(STDERR_FILENO, "x", 1) < 0);
    CHECK_EQUAL(signals_caught.load(), 1);
}

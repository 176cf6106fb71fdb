// Four processes run random operations against a model, while this one kills and stops them, cuts
// their links and has their calls fail. plan.hpp lists the settings. A seed fixes a round's
// settings, its faults and each rank's dice, but not how the processes interleave.
#include "chaos/life.hpp"
#include "cuda/gpu.hpp"
#include "network/network.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <thread>

namespace weft::test::chaos {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr int scenes = 10;

/// Where the ranks run.
struct Site {
    /// Runs in a rank's new process.
    std::function<void(std::size_t rank)> enter = {};
    /// Loses all packets of a link, or stops doing so. Empty if there is none to cut.
    std::function<void(bool silent)> silence = {};
    /// Whether peers wait out any short outage. An adapter gives up after seven tries.
    bool rides_out_outages = true;
};

class Director {
public:
    Director(Run run, Site site) : run_(std::move(run)), site_(std::move(site)) {
        if (!site_.silence) {
            run_.faults.reset(outage).reset(cut);
        }
    }

    void direct() {
        const Clock::time_point start = Clock::now();
        board_.seed = run_.seed;
        board_.turn = 0x100 | static_cast<std::uint64_t>(Stage::close);
        for (std::size_t rank = 0; rank < ranks; ++rank) {
            launch(rank);
        }
        pass(Stage::close);
        pass(Stage::count);
        std::uint64_t rounds = 0;
        while (run_.seconds > 0 ? since(start) < std::chrono::seconds(run_.seconds)
                                : rounds < run_.rounds) {
            play_round(Plan(run_, run_.seed + rounds++));
        }
        announce(Stage::leave);
        for (const pid_t pid : pids_) {
            int status = 0;
            CHECK(waitpid(pid, &status, 0) == pid && status == 0);
        }
        print_totals(rounds, since(start));
    }

private:
    void launch(std::size_t rank) {
        const std::uint64_t generation = board_.seats.at(rank).generation;
        std::fflush(nullptr);
        const pid_t pid = fork();
        CHECK(pid >= 0);
        if (pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            try {
                if (site_.enter) {
                    site_.enter(rank);
                }
                play(board_, run_, rank, generation);
            } catch (const std::exception& error) {
                FAIL(std::string("exception: ") + error.what());
            }
            _exit(0);
        }
        pids_.at(rank) = pid;
    }

    void play_round(const Plan& plan) {
        round_ = plan.describe();
        board_.begin_round(plan.seed);
        board_.note("a round begins: %s", round_.c_str());
        pass(Stage::open);
        std::ranges::transform(board_.seats, board_.founders.begin(),
                               [](const Seat& seat) { return seat.life.load(); });
        if (plan.faults[cut]) {
            board_.hurt_all(); // Its timeout is so short that an outage on a busy machine may reach
                               // it.
        }
        announce(Stage::storm);
        Dice dice(~plan.seed);
        std::vector<Fault> faults;
        for (std::size_t fault = 0; fault < fault_count; ++fault) {
            if (plan.faults[fault] && fault != withdrawal) { // The ranks do that themselves.
                faults.push_back(static_cast<Fault>(fault));
            }
        }
        for (int scene = 0; scene < scenes; ++scene) {
            const Fault fault =
                faults.empty() || dice.one_in(4) ? fault_count : faults[dice.below(faults.size())];
            play_scene(fault, Dice(dice.next()));
            if (fault == cut) {
                std::erase(faults, cut); // It takes seconds.
            }
        }
        for (const Stage stage :
             {Stage::cease, Stage::calm, Stage::audit, Stage::tidy, Stage::close, Stage::count}) {
            pass(stage);
        }
    }

    /// Lets the ranks take some steps, with one fault among them.
    void play_scene(Fault fault, Dice dice) {
        const std::size_t rank = dice.below(ranks);
        Seat& seat = board_.seats.at(rank);
        const auto steps = static_cast<std::int64_t>(dice.between(100, 500));
        if (fault >= reset && fault < fault_count) {
            const std::uint32_t odds = fault == hiccup || fault == allocation
                                           ? dice.pick({2U, 10U})
                                           : dice.pick({5U, 30U, 200U});
            // It may last into the next scene, and so meet another fault.
            seat.odds.at(fault) = odds;
            board_.note("one in %u calls of rank %zu may meet: %s", odds, rank,
                        fault_names.at(fault));
        }
        board_.steps_left = steps;
        await_steps(steps - static_cast<std::int64_t>(dice.below(100)));
        if (fault == killing) {
            kill_and_replace(rank);
        } else if (fault == stopping) {
            stop_for_a_while(rank, milliseconds(dice.between(1, 100)));
        } else if (fault == closing) {
            seat.told_to_close = true;
        } else if (fault == outage || fault == cut) {
            silence_link(fault, milliseconds(fault == cut ? dice.between(2000, 4000)
                                                          : dice.between(10, 300)));
        }
        await_steps(0);
        if (fault < reset || fault == fault_count || dice.one_in(2)) {
            end_injections();
        }
    }

    void end_injections() {
        for (Seat& seat : board_.seats) {
            std::ranges::fill(seat.odds, 0U);
        }
    }

    void kill_and_replace(std::size_t rank) {
        board_.note("rank %zu is killed", rank);
        ++board_.totals.faults[killing];
        ++board_.seats.at(rank).generation;
        CHECK(kill(pids_.at(rank), SIGKILL) == 0);
        int status = 0;
        CHECK(waitpid(pids_.at(rank), &status, 0) == pids_.at(rank));
        if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL) {
            mourn(rank, status);
        }
        launch(rank);
    }

    void stop_for_a_while(std::size_t rank, milliseconds time) {
        board_.note("rank %zu is stopped", rank);
        ++board_.totals.faults[stopping];
        CHECK(kill(pids_.at(rank), SIGSTOP) == 0);
        std::this_thread::sleep_for(time);
        board_.note("rank %zu goes on", rank);
        CHECK(kill(pids_.at(rank), SIGCONT) == 0);
    }

    void silence_link(Fault fault, milliseconds time) {
        if (!site_.rides_out_outages) {
            board_.hurt_all();
        }
        ++board_.totals.faults.at(fault);
        site_.silence(true);
        board_.note("the link is silent");
        board_.steps_left += 100;
        std::this_thread::sleep_for(time);
        site_.silence(false);
        board_.note("the link is back");
    }

    /// It goes on without them if all ranks are held up, since that may need the end of a fault.
    void await_steps(std::int64_t left) {
        Clock::time_point moved = Clock::now();
        for (std::int64_t last = board_.steps_left; last > left && since(moved) < 300ms;) {
            watch();
            if (const std::int64_t now = board_.steps_left; now != std::exchange(last, now)) {
                moved = Clock::now();
            }
        }
    }

    void announce(Stage stage) {
        end_injections();
        board_.note("stage %d", static_cast<int>(stage));
        board_.turn = ((board_.turn >> 8U) + 1) << 8U | static_cast<std::uint64_t>(stage);
    }

    void pass(Stage stage) {
        announce(stage);
        const Clock::time_point start = Clock::now();
        for (std::size_t rank = 0; rank < ranks; ++rank) {
            while (board_.seats.at(rank).turn_done != board_.turn) {
                watch();
                // A rank that can still speak says more about it, so it goes first.
                if (since(start) > 2 * patience()) {
                    give_up("rank " + show(rank) + " hangs in stage " + show(stage));
                }
            }
        }
    }

    void watch() {
        std::this_thread::sleep_for(1ms);
        for (std::size_t rank = 0; rank < ranks; ++rank) {
            if (int status = 0; waitpid(pids_.at(rank), &status, WNOHANG) > 0) {
                mourn(rank, status);
            }
        }
    }

    [[noreturn]] void mourn(std::size_t rank, int status) {
        pids_.at(rank) = 0;
        give_up("rank " + show(rank) +
                (WIFSIGNALED(status) ? std::string(" died of: ") + strsignal(WTERMSIG(status))
                                     : " has failed"));
    }

    [[noreturn]] void give_up(const std::string& why) {
        for (const pid_t pid : pids_) {
            if (pid != 0) {
                kill(pid, SIGKILL);
                waitpid(pid, nullptr, 0);
            }
        }
        board_.print_history(run_.history);
        std::printf("# The round had %s\n# To play it again: CHAOS_SEED=%s CHAOS_ROUNDS=1\n",
                    round_.c_str(), show(board_.seed.load()).c_str());
        std::fflush(stdout);
        FAIL("round with seed " + show(board_.seed.load()) + ": " + why);
    }

    void print_totals(std::uint64_t rounds, milliseconds time) const {
        const Totals& totals = board_.totals;
        std::uint64_t all = 0;
        std::string operations;
        for (std::size_t kind = 0; kind < totals.operations.size(); ++kind) {
            if (const std::uint64_t count = totals.operations.at(kind); count > 0) {
                all += count;
                operations +=
                    std::string(" ") + weft_op_name(static_cast<weft_op>(kind)) + '=' + show(count);
            }
        }
        std::string faults;
        for (std::size_t fault = 0; fault < fault_count; ++fault) {
            if (run_.faults[fault]) {
                faults += std::string(" ") + fault_names.at(fault) + '=' +
                          show(totals.faults.at(fault).load());
            }
        }
        faults += "; workers that broke down: " + show(totals.breakdowns.load());
        const std::string summary = show(rounds) + " rounds from seed " + show(run_.seed) + " in " +
                                    show(time.count() / 1000) + " s: " + show(all) +
                                    " operations, of which " + show(totals.failed.load()) +
                                    " failed by a fault; " + show(totals.bytes_checked / mib) +
                                    " MiB checked";
        std::printf("# %s\n# operations:%s\n# faults:%s\n", summary.c_str(), operations.c_str(),
                    faults.c_str());
        CHECK(all > totals.failed && totals.bytes_checked > 0);
    }

    Run run_;
    Site site_;
    Board& board_ = Board::create();
    std::array<pid_t, ranks> pids_{};
    std::string round_;
};

Run run_with(bool gpu) {
    if (gpu) {
        need_gpus();
    }
    set_patience(60s);
    Run run = Run::from_environment();
    run.gpu = gpu;
    return run;
}

void on_one_host(bool gpu) {
    const Run run = run_with(gpu);
    Site site{.rides_out_outages = false};
    if (!run.link.empty()) {
        site.silence = [&](bool silent) {
            const std::string line = "ip link set " + run.link + (silent ? " down" : " up");
            CHECK_EQUAL(std::system(line.c_str()), 0);
        };
    }
    Director(run, site).direct();
}

/// Two ranks on each.
void between_hosts(bool gpu) {
    const Run run = run_with(gpu);
    const Network network;
    Director(run, {[&](std::size_t rank) { network.enter(static_cast<int>(rank % 2)); },
                   [&](bool silent) { network.silence(silent); }})
        .direct();
}

/// Every wait in it has a limit of its own.
constexpr int a_week = 7 * 24 * 3600;

WEFT_TEST_WITHIN(chaos_on_one_host, a_week) {
    on_one_host(false);
}

WEFT_TEST_WITHIN(chaos_between_hosts, a_week) {
    between_hosts(false);
}

WEFT_TEST_WITHIN(chaos_with_gpu_memory_on_one_host, a_week) {
    on_one_host(true);
}

WEFT_TEST_WITHIN(chaos_with_gpu_memory_between_hosts, a_week) {
    between_hosts(true);
}

} // namespace
} // namespace weft::test::chaos

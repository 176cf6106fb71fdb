#include "chaos/life.hpp"

#include "chaos/collectives.hpp"
#include "chaos/injector.hpp"
#include "chaos/messages.hpp"
#include "chaos/transfers.hpp"
#include "chaos/windows.hpp"
#include "cuda/gpu.hpp"
#include "support/side.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

namespace weft::test::chaos {
namespace {

constexpr std::size_t most_pending = 64;
/// Function-local statics that the warm-up has not reached. A leak passes this within a few lives.
constexpr std::ptrdiff_t static_blocks = 4;

/// Fails calls by the odds on the rank's seat.
class Gambler final : public Saboteur {
public:
    Gambler(Board& board, std::size_t rank) : board_(board), rank_(rank) {}

    bool wants(Fault fault, const char* /*call*/) override {
        const std::uint32_t odds = board_.seats.at(rank_).odds.at(fault);
        return odds != 0 && Dice(board_.seed << 32U ^ ++throws_).one_in(odds);
    }

    bool strikes(Fault fault, const char* call, const char* where) override {
        if (fault != hiccup) {
            board_.seats.at(rank_).hurt = true;
        }
        ++board_.totals.faults.at(fault);
        board_.note("rank %zu meets a fault: %s in %s from%s", rank_, fault_names.at(fault), call,
                    where);
        return true;
    }

private:
    Board& board_;
    std::size_t rank_;
    std::atomic<std::uint64_t> throws_{0};
};

/// libfabric's tcp provider may leave one open. Unlike Weft's, its sockets lack close-on-exec.
std::size_t providers_sockets() {
    std::size_t count = 0;
    for (int fd = 0; runs_over("ofi") && fd < 1024; ++fd) {
        struct stat facts {};
        count +=
            fcntl(fd, F_GETFD) == 0 && fstat(fd, &facts) == 0 && S_ISSOCK(facts.st_mode) ? 1U : 0U;
    }
    return count;
}

/// What a process holds while it has no context.
struct Holdings {
    static Holdings now(bool gpu) {
        // The double counts for each process. First, since it closes freed memory's descriptors
        // then.
        const std::size_t gpu_free = gpu && gpu_is_double() ? gpu_free_bytes() : 0;
        Holdings held{open_descriptors() - providers_sockets(), running_threads(), 0, live_blocks(),
                      gpu_free};
        std::ifstream maps("/proc/self/maps");
        for (std::string line; std::getline(maps, line);) {
            held.shared_mappings += line.find("memfd:") != std::string::npos ? 1U : 0U;
        }
        return held;
    }

    [[nodiscard]] std::string describe() const {
        return show(descriptors) + " descriptors, " + show(threads) + " threads, " +
               show(shared_mappings) + " shared mappings and " + show(blocks) +
               " blocks of the heap, with " + show(gpu_free) + " bytes of the GPU free";
    }

    /// At the start a driver's threads may still have been ending.
    [[nodiscard]] bool is_within(const Holdings& start) const {
        return descriptors <= start.descriptors && threads <= start.threads &&
               shared_mappings <= start.shared_mappings && blocks <= start.blocks + static_blocks &&
               gpu_free >= start.gpu_free;
    }

    std::size_t descriptors;
    std::size_t threads;
    std::size_t shared_mappings;
    std::ptrdiff_t blocks;
    std::size_t gpu_free;
};

/// Like `wait_until`, but it says what is awaited only once that has failed to come.
void await(const std::function<bool()>& done, const std::function<std::string()>& complaint,
           Where where = {}) {
    const auto deadline = std::chrono::steady_clock::now() + patience();
    while (!done()) {
        if (std::chrono::steady_clock::now() > deadline) {
            where.blame("gave up waiting: " + complaint());
        }
    }
}

Actor& opened(Actor& actor) {
    actor.open();
    return actor;
}

class Performance {
public:
    Performance(Board& board, const Plan& plan, std::size_t rank, std::uint64_t generation)
        : board_(board), seat_(board.seats.at(rank)), actor_(board, plan, rank, generation),
          windows_(opened(actor_)), transfers_(actor_), messages_(actor_), collectives_(actor_) {}

    /// Returns once the context has gone: at the stage for that, when the rank is told to close,
    /// or when its worker breaks down.
    void run() {
        try {
            live();
        } catch (const BrokenDown&) {
            ++board_.totals.breakdowns;
        }
        actor_.end_worker();
        actor_.end_context();
    }

private:
    void live() {
        messages_.set_handlers();
        windows_.replenish();
        actor_.appear();
        for (std::uint64_t turn = board_.turn; stage_of(turn) != Stage::close; turn = board_.turn) {
            const Stage stage = stage_of(turn);
            if (stage == Stage::storm && seat_.told_to_close.exchange(false)) {
                ++board_.totals.faults[closing];
                return;
            }
            if (stage == Stage::storm) {
                storm();
            } else if (seat_.turn_done == turn) {
                stage == Stage::open ? actor_.poll(true) : serve();
            } else {
                if (stage == Stage::calm) {
                    calm();
                } else if (stage == Stage::audit) {
                    audit();
                } else if (stage == Stage::tidy) {
                    tidy_up();
                }
                seat_.turn_done = turn;
            }
        }
        actor_.tidy_up();
    }

    void storm() {
        const bool may_step = board_.steps_left > 0 && !board_.parcels.is_nearly_full();
        const bool has_room = actor_.pending().size() < most_pending;
        for (std::size_t left = actor_.dice.between(1, 8); may_step && left > 0; --left) {
            if (has_room) {
                --board_.steps_left;
                step();
            } else {
                actor_.dice.one_in(4) ? messages_.cancel_one() : messages_.drain();
                break;
            }
        }
        actor_.poll(!may_step || !has_room || actor_.dice.one_in(16));
        messages_.redeem();
        collectives_.catch_up();
        if (actor_.dice.one_in(4)) {
            windows_.look_at_signals();
        }
    }

    void step() {
        Dice& dice = actor_.dice;
        const std::size_t peer =
            (actor_.rank + (dice.one_in(16) ? 0 : dice.between(1, ranks - 1))) % ranks;
        const Contact* contact = actor_.contact(peer);
        if (contact == nullptr) {
            return;
        }
        // Each kind of step, with its share.
        const std::initializer_list<std::pair<std::size_t, std::function<void()>>> steps = {
            {40, [&] { transfers_.put(*contact); }},
            {24, [&] { transfers_.get(*contact); }},
            {4, [&] { transfers_.burst(*contact); }},
            {12, [&] { transfers_.change_word(*contact); }},
            {8, [&] { transfers_.draw_ticket(*contact); }},
            {2, [&] { transfers_.prepare(*contact); }},
            {1, [&] { transfers_.flush_all(); }},
            {28, [&] { messages_.send(*contact); }},
            {14, [&] { messages_.send_active(*contact); }},
            {36, [&] { messages_.receive(); }},
            {8, [&] { messages_.claim(); }},
            {3, [&] { messages_.cancel_one(); }},
            {2, [&] { collectives_.post_next(); }},
            {2, [&] { actor_.drop_contact(peer); }},
            {6, [&] { windows_.replenish(); }},
            {actor_.plan.faults[withdrawal] ? 2 : 0, [&] { windows_.withdraw_one(); }}};
        std::size_t total = 0;
        for (const auto& kind : steps) {
            total += kind.first;
        }
        const auto* chosen = steps.begin();
        for (std::size_t at = dice.below(total); at >= chosen->first; ++chosen) {
            at -= chosen->first;
        }
        chosen->second();
    }

    /// Does what the others need of this rank.
    void serve() {
        if (!tidy_) {
            messages_.drain();
            messages_.redeem();
            windows_.look_at_signals();
            collectives_.catch_up();
        }
        actor_.poll(true);
    }

    void serve_until(const std::function<bool()>& done, const std::string& what, Where where = {}) {
        await([&] { return done() || (serve(), false); },
              [&] { return what + actor_.describe_pending(); }, where);
    }

    void calm() {
        // For the silent puts whose own flush was refused.
        serve_until([&] { return transfers_.flush_all(); }, "a flush is never accepted");
        serve_until(
            [&] {
                return collectives_.catch_up() &&
                       actor_.pending().size() == actor_.pending(WEFT_OP_RECV);
            },
            "operations never end");
    }

    void audit() {
        for (const Parcel& parcel : board_.parcels) {
            if (parcel.kind == Parcel::unused || parcel.to != &actor_.life) {
                continue;
            }
            const std::string name = "parcel " + show(board_.parcels.index_of(parcel));
            // A signal has landed once its put has succeeded. The others may be lost with their
            // sender.
            if (parcel.fate == Parcel::succeeded &&
                (parcel.kind == Parcel::signal || !actor_.is_troubled(*parcel.from))) {
                serve_until([&] { return parcel.seen.load(); }, name + " never comes");
            }
            if (parcel.fate == Parcel::refused && parcel.seen) {
                FAIL(name + " has come, although it was refused");
            }
        }
        for (std::size_t peer = 0; peer < ranks; ++peer) {
            await([&] { return reaches(peer); },
                  [&] { return "rank " + show(peer) + " stays out of reach"; });
        }
    }

    /// A path that a fault has kept from opening stays closed, and says so.
    bool reaches(std::size_t peer) {
        actor_.drop_contact(peer);
        const Contact* contact = actor_.contact(peer);
        CHECK(contact != nullptr);
        const Parcel& parcel = messages_.send(*contact, WEFT_SYNCHRONOUS);
        serve_until([&] { return parcel.fate != Parcel::open; }, "a last send never ends");
        if (parcel.fate == Parcel::succeeded || parcel.status == WEFT_ERR_NO_PATH) {
            return true;
        }
        serve();
        std::this_thread::sleep_for(10ms);
        return false;
    }

    void tidy_up() {
        collectives_.leave();
        windows_.withdraw_all();
        tidy_ = true;
        const auto is_clear = [&] {
            messages_.redeem();
            messages_.cancel_all();
            return actor_.pending().empty();
        };
        serve_until(is_clear, "operations never end");
        windows_.free_withdrawn();
    }

    Board& board_;
    Seat& seat_;
    Actor actor_;
    Windows windows_;
    Transfers transfers_;
    Messages messages_;
    Collectives collectives_;
    bool tidy_ = false;
};

/// Has the libraries set up what they keep for the life of the process. False if a fault got in the
/// way: a killed rank's successor starts amid the storm, perhaps as the link goes down.
bool warm_up(const Seat& seat, bool gpu) {
    Side side;
    Side other;
    side.neighbours = {other.worker};
    weft_ep* ep = side.connect(other.address());
    for (const weft_memory_kind kind : all_kinds) {
        if (gpu || !needs_gpu(kind)) {
            const test::Window window = other.window(kind, mib, 1);
            const Buffer buffer = side.buffer(gpu ? WEFT_MEMORY_CUDA : kind, window.size());
            const Entry entry = side.outcome(
                CALL(weft_get(ep, buffer.data(), buffer.size(), window.key, 0, nullptr)));
            if (entry.status == WEFT_OK) {
                CHECK_EQUAL(entry.op, WEFT_OP_GET);
                CHECK_EQUAL(entry.length, buffer.size());
                continue;
            }
            if (!seat.hurt || !is_misfortune(entry.status)) {
                FAIL("no fault explains the failure of a get in the warm-up: " + entry.text);
            }
            return false;
        }
    }
    return true;
}

std::string list_descriptors() {
    std::string text;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        std::error_code ignored;
        text += ' ' + std::filesystem::read_symlink(entry, ignored).string();
    }
    return text;
}

void check_holdings(const Holdings& start, bool gpu) {
    Holdings now{};
    const auto is_back = [&] {
        now = Holdings::now(gpu);
        return now.is_within(start) || (std::this_thread::sleep_for(10ms), false);
    };
    await(is_back, [&] {
        return "without a context it holds " + now.describe() + ", not " + start.describe() +
               "; its descriptors are" + list_descriptors();
    });
}

/// A real driver counts for all processes, and keeps some for the kernels that it has loaded.
void check_gpu_memory(Board& board) {
    constexpr std::size_t slack = 256 * mib;
    if (board.gpu_bytes_free == 0) {
        board.gpu_bytes_free = gpu_free_bytes();
    }
    await(
        [&] {
            return gpu_free_bytes() + slack >= board.gpu_bytes_free ||
                   (std::this_thread::sleep_for(10ms), false);
        },
        [&] {
            return show(board.gpu_bytes_free - gpu_free_bytes()) +
                   " bytes of GPU memory are missing";
        });
}

} // namespace

std::chrono::milliseconds patience() {
    const char* stretch = std::getenv("CK_TIMEOUT_MULTIPLIER");
    return std::chrono::milliseconds(
        static_cast<long>(60'000 * (stretch != nullptr ? std::atof(stretch) : 1)));
}

void play(Board& board, const Run& run, std::size_t rank, std::uint64_t generation) {
    static Gambler gambler(board, rank);
    Seat& seat = board.seats.at(rank);
    const auto name_the_round = [&] {
        set_subject("round with seed " + show(board.seed.load()) + ", rank " + show(rank));
    };
    name_the_round();
    wait_until([&] { return warm_up(seat, run.gpu); }, "a warm-up without a fault");
    const Holdings start = Holdings::now(run.gpu);
    employ(&gambler);
    for (std::uint64_t turn = board.turn; stage_of(turn) != Stage::leave; turn = board.turn) {
        if (seat.turn_done == turn) {
            std::this_thread::sleep_for(1ms);
        } else if (stage_of(turn) < Stage::close) {
            name_the_round();
            Performance(board, Plan(run, board.seed), rank, generation).run();
            check_holdings(start, run.gpu);
        } else {
            if (stage_of(turn) == Stage::count && run.gpu && rank == 0) {
                check_gpu_memory(board);
            }
            seat.turn_done = turn;
        }
    }
}

} // namespace weft::test::chaos

// A peer is killed at each moment of its life. Every pending operation gives one entry, within 2 s,
// to a survivor that sleeps; and the other peers go on.
#include "field/field.hpp"

#include <csignal>
#include <thread>

using namespace weft::test;

namespace {

constexpr int survivor = 0;
constexpr int victim = 1;
constexpr int bystander = 2;

constexpr auto promise = 2s;
constexpr std::size_t piece = 256 * kib;
/// More than any lane holds.
constexpr std::size_t long_message = 16 * mib;

enum Tag : std::uint64_t { never_sent, never_received, cut_short, from_the_bystander };

/// All three ranks make one, and then the first two play their parts.
class Scene {
public:
    Scene(const Process& process, weft_memory_kind kind, Setup setup, Stopwatch& its_watch)
        : rank(process, with_no_timeout(std::move(setup))), watch(its_watch),
          window(rank.window(kind, 2 * piece, rank.index())),
          unused(rank.window(WEFT_MEMORY_HOST, piece, 0)) {
        if (rank.index() != survivor) {
            rank.send(survivor, std::array{window.key, unused.key});
            rank.expect(WEFT_OP_PEER_CONNECTED);
            rank.barrier();
            return;
        }
        keys = rank.receive<std::array<weft_key, 2>>(victim);
        bystanders_key_ = rank.receive<std::array<weft_key, 2>>(bystander)[0];
        for (const int peer : {victim, bystander}) {
            const auto silent = with_flags(WEFT_SILENT);
            CHECK_OK(weft_ep_prepare(rank.ep(peer), nullptr, 0, &silent));
            rank.expect(WEFT_OP_PEER_CONNECTED);
        }
        rank.prepare(ep(), {keys[0]});
        post_what_never_ends();
        rank.barrier();
    }

    weft_ep* ep() { return rank.ep(victim); }

    /// False if it is refused, which only the loss may cause.
    bool post(bool must_fail, const std::function<weft_status(weft_op_params&)>& call) {
        weft_op_params params = with_flags(0, ++posted_);
        const weft_status status = call(params);
        if (status == WEFT_OK) {
            pending_.emplace(posted_, must_fail);
        } else {
            CHECK_ERROR(status, WEFT_ERR_PEER_LOST, "peer");
        }
        return status == WEFT_OK;
    }

    void kill() {
        watch.start();
        rank.kill(victim);
    }

    /// Takes entries up to that of the loss, and calls `refill` after each success.
    void mourn(const std::function<void()>& refill = [] {}) {
        const weft_peer_id lost = weft_ep_peer(ep());
        for (weft_completion entry{}; entry.op != WEFT_OP_PEER_LOST;) {
            CHECK_EQUAL(weft_cq_wait(rank.cq(), &entry, 1, sizeof entry, 60'000), 1);
            CHECK(entry.peer == lost || (entry.op == WEFT_OP_FLUSH && entry.peer == 0));
            const auto operation = pending_.extract(number_of(entry));
            CHECK(operation.empty() == (entry.op == WEFT_OP_PEER_LOST));
            if (entry.status == WEFT_OK) {
                CHECK(!operation.empty() && !operation.mapped());
                refill();
            } else {
                CHECK_ERROR((Entry{entry, entry.error}), WEFT_ERR_PEER_LOST, "peer");
            }
        }
        watch.stop();
        CHECK_EQUAL(pending_.size(), 0U);
        window.fill(9);
        go_on();
        window.check_all(9);
    }

    void stand_by() {
        rank.receive<bool>(survivor);
        if (has_messages()) {
            const auto silent = with_flags(WEFT_SILENT);
            rank.post(CALL(weft_send(rank.ep(survivor), nullptr, 0, from_the_bystander, &silent)));
        }
    }

    Rank rank;
    Stopwatch& watch;
    const Window window;
    /// Nobody has looked up its key.
    const Window unused;
    /// Of the victim's two windows.
    std::array<weft_key, 2> keys{};

private:
    static Setup with_no_timeout(Setup setup) {
        setup.settings.insert(setup.settings.end(),
                              {{"PEER_TIMEOUT", "86400s"}, {"PROGRESS", "caller"}});
        setup.worker_flags = WEFT_WORKER_PEER_EVENTS;
        return setup;
    }

    void post_what_never_ends() {
        if (!has_messages()) {
            return;
        }
        CHECK_OK(weft_recv(rank.worker, nullptr, 0, WEFT_ANY_PEER, from_the_bystander,
                           WEFT_EXACT_TAG, nullptr));
        CHECK(post(true, [&](weft_op_params& params) {
            return weft_recv(rank.worker, nullptr, 0, weft_ep_peer(ep()), never_sent,
                             WEFT_EXACT_TAG, &params);
        }));
        CHECK(post(true, [&](weft_op_params& params) {
            params.flags = WEFT_SYNCHRONOUS;
            return weft_send(ep(), window.data(), piece, never_received, &params);
        }));
        CHECK(post(true, [&](weft_op_params& params) {
            params.flags = WEFT_SYNCHRONOUS;
            return weft_am_send(ep(), 0, nullptr, 0, window.data(), 8, &params);
        }));
    }

    void go_on() {
        rank.expect_nothing(5ms);
        rank.send(bystander, true);
        if (has_messages()) {
            CHECK_EQUAL(rank.expect(WEFT_OP_RECV).peer, weft_ep_peer(rank.ep(bystander)));
        }
        round_trip(rank, rank.ep(bystander), bystanders_key_, piece);
    }

    weft_key bystanders_key_ = 0;
    std::size_t posted_ = 0;
    /// By number: whether it cannot succeed.
    std::map<std::size_t, bool> pending_;
};

using Part = std::function<void(Scene&)>;

void play(weft_memory_kind kind, const Setup& setup, const Part& survivors, const Part& victims) {
    std::signal(SIGPIPE, SIG_DFL);
    check_in_time(promise, [&](Stopwatch& watch) {
        run_processes(3, [&](const Process& process) {
            Scene scene(process, kind, setup, watch);
            if (process.index() == victim) {
                victims(scene);
                scene.rank.await_death();
            }
            process.index() == survivor ? survivors(scene) : scene.stand_by();
            scene.rank.finish();
        });
    });
}

void when_idle(weft_memory_kind kind) {
    // Without a wire-up channel, something else has to notice.
    for (const char* idle_time : {"86400s", "2ms"}) {
        set_subject(std::string("channels last ") + idle_time);
        const auto survive = [](Scene& scene) {
            scene.rank.poll_for(50ms);
            scene.kill();
            scene.mourn();
        };
        play(kind, {.settings = {{"CHANNEL_IDLE_TIME", idle_time}}}, survive, [](Scene&) {});
    }
}

void in_mid_transfer(weft_memory_kind kind) {
    const auto survive = [](Scene& scene) {
        std::size_t turn = 0;
        const auto refill = [&] {
            scene.post(false, [&](weft_op_params& params) {
                std::byte* bytes = scene.window.data();
                const weft_key key = scene.keys[0];
                ++turn;
                if (turn % 3 == 0 && has_messages()) {
                    return fetch_add(scene.ep(), 0, nullptr, key, piece, &params);
                }
                return turn % 3 == 1
                           ? weft_put(scene.ep(), bytes, piece, key, 0, &params)
                           : weft_get(scene.ep(), bytes + piece, piece, key, piece, &params);
            });
        };
        for (int count = 0; count < 9; ++count) {
            refill();
        }
        scene.mourn(refill);
    };
    play(kind, {}, survive, [](Scene& scene) {
        scene.rank.poll_until([&] { return scene.window.holds({0, 8, survivor}); }, "a put");
        scene.kill();
    });
}

/// No transport can end these while the victim is stopped, since their key has to be looked up.
void post_behind_a_look_up(Scene& scene) {
    scene.rank.stop(victim);
    CHECK(scene.post(true, [&](weft_op_params& params) {
        return weft_put(scene.ep(), scene.window.data(), piece, scene.keys[1], 0, &params);
    }));
    CHECK(scene.post(false, [&](weft_op_params& params) {
        return weft_put(scene.ep(), scene.window.data(), piece, scene.keys[0], 0, &params);
    }));
    CHECK(scene.post(true, [&](auto& params) { return weft_ep_flush(scene.ep(), &params); }));
    CHECK(scene.post(true,
                     [&](auto& params) { return weft_worker_flush(scene.rank.worker, &params); }));
    scene.rank.poll_for(2ms);
}

void in_mid_flush(weft_memory_kind kind) {
    const auto survive = [](Scene& scene) {
        post_behind_a_look_up(scene);
        scene.kill();
        scene.mourn();
    };
    play(kind, {}, survive, [](Scene&) {});
}

void while_it_closes(weft_memory_kind kind) {
    for (const auto delay : {0us, 300us}) {
        const auto close = [delay](Scene& scene) {
            scene.rank.receive<bool>(survivor);
            // What the survivor has not read makes the closing last.
            const auto params = with_flags(WEFT_SILENT | WEFT_INJECT);
            const std::array<std::byte, WEFT_INJECT_MAX> bytes{};
            for (int count = 0; has_messages() && count < 100; ++count) {
                scene.rank.post(CALL(weft_send(scene.rank.ep(survivor), bytes.data(), bytes.size(),
                                               never_received, &params)));
            }
            scene.rank.idle = {};
            scene.watch.start();
            std::thread([&scene, delay] {
                std::this_thread::sleep_for(delay);
                scene.rank.kill(victim);
            }).detach();
            CHECK_OK(weft_context_destroy(scene.rank.context));
        };
        const auto survive = [](Scene& scene) {
            scene.rank.send(victim, true);
            scene.mourn();
        };
        play(kind, {}, survive, close);
    }
}

void while_the_survivor_closes(weft_memory_kind kind) {
    const auto survive = [](Scene& scene) {
        post_behind_a_look_up(scene);
        scene.rank.idle = {};
        scene.watch.start();
        std::thread killer([&] { scene.rank.kill(victim); });
        CHECK_OK(weft_worker_destroy(std::exchange(scene.rank.worker, nullptr)));
        scene.watch.stop();
        scene.window.fill(9);
        killer.join();
        scene.window.check_all(9);
    };
    check_in_time(promise, [&](Stopwatch& watch) {
        run_processes(3, [&](const Process& process) {
            Scene scene(process, kind, {}, watch);
            if (process.index() == victim) {
                scene.rank.await_death();
            }
            if (process.index() == survivor) {
                survive(scene);
            }
            scene.rank.finish();
        });
    });
}

void halfway_into_a_wildcard_receive(weft_memory_kind kind) {
    // The two poll by turns, so that the message cannot end before the survivor has seen it begin.
    const auto send = [kind](Scene& scene) {
        Rank& rank = scene.rank;
        const Buffer buffer(kind, long_message);
        buffer.fill({0, piece, victim});
        CHECK_OK(weft_send(rank.ep(survivor), buffer.data(), buffer.size(), cut_short, nullptr));
        rank.idle = {};
        while (rank.receive<bool>(survivor)) {
            CHECK_OK(weft_worker_progress(rank.worker));
            rank.send(survivor, true);
        }
    };
    const auto survive = [kind](Scene& scene) {
        Rank& rank = scene.rank;
        const Buffer buffer(kind, long_message);
        buffer.fill({0, 8, survivor});
        CHECK(scene.post(true, [&](weft_op_params& params) {
            return weft_recv(rank.worker, buffer.data(), buffer.size(), WEFT_ANY_PEER, cut_short,
                             WEFT_EXACT_TAG, &params);
        }));
        const auto polling = std::exchange(rank.idle, {});
        const auto take_turns = [&] {
            rank.send(victim, true);
            rank.receive<bool>(victim);
            CHECK_OK(weft_worker_progress(rank.worker));
        };
        wait_until([&] { return buffer.holds({0, 8, victim}); }, "the first bytes", take_turns);
        rank.idle = polling;
        scene.kill();
        scene.mourn();
    };
    if (!has_messages()) {
        skip("no allowed transport carries messages");
    }
    play(kind, {.settings = {{"RNDV_PROTOCOL", "stream"}}}, survive, send);
}

const bool added = [] {
    const std::pair<std::string, void (*)(weft_memory_kind)> moments[] = {
        {"when_idle", when_idle},
        {"in_mid_transfer", in_mid_transfer},
        {"in_mid_flush", in_mid_flush},
        {"while_it_closes", while_it_closes},
        {"while_the_survivor_closes", while_the_survivor_closes},
        {"halfway_into_a_wildcard_receive", halfway_into_a_wildcard_receive}};
    for (const auto& [name, moment] : moments) {
        const auto on_host = [moment = moment] { moment(WEFT_MEMORY_HOST); };
        const auto on_gpu = [moment = moment] {
            need_gpus();
            moment(WEFT_MEMORY_CUDA);
        };
        add_test("each_transport_reports_a_peer_killed_" + name, on_host, 90);
        add_test("gpu_reports_a_peer_killed_" + name, on_gpu, 90);
    }
    return true;
}();

} // namespace

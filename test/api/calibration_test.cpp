// Calibrations with made-up times, and forced paths: the counters show that they decide.
#include "api/message/link.hpp"
#include "support/scratch.hpp"

#include <sys/stat.h>

#include <cmath>

using namespace weft::test;

namespace {

constexpr std::size_t length = 100'001;

void need_host_paths() {
    if (transports_forced() || !processes_share_host() || !can_lend(WEFT_MEMORY_HOST)) {
        skip("needs the usual paths between two processes on one host");
    }
}

/// Under these, one protocol is by far the fastest alone, and one in a stream.
std::vector<weft_timing> favouring(std::string_view alone, std::string_view in_a_stream) {
    std::vector<weft_timing> timings;
    for (const auto& [protocol, transport] : {std::pair("eager", "shm"),
                                              {"pipelined", "shm"},
                                              {"stream", "shm"},
                                              {"read", "cma"},
                                              {"write", "cma"},
                                              {"halves", "cma"}}) {
        timings.push_back({.op = WEFT_OP_SEND,
                           .protocol = protocol,
                           .transport = transport,
                           .device = "memory",
                           .length = length,
                           .lone_us = protocol == alone ? 7.0 : 900,
                           .interval_us = protocol == in_a_stream ? 5.0 : 900});
    }
    return timings;
}

std::vector<weft_timing> favouring_on_a_gpu(std::string_view favourite) {
    std::vector<weft_timing> timings;
    const auto add = [&](weft_op op, const char* transport, const char* device,
                         std::initializer_list<const char*> protocols) {
        for (const char* protocol : protocols) {
            const double us = protocol == favourite ? 7.0 : 900;
            timings.push_back({op, WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA, 0, protocol, transport,
                               device, length, us, us});
        }
    };
    add(WEFT_OP_SEND, "shm", "memory", {"eager", "pipelined", "stream", "bounce"});
    add(WEFT_OP_SEND, "cuda_ipc", "gpu", {"read", "write"});
    add(WEFT_OP_PUT, "shm", "memory", {"emulated"});
    add(WEFT_OP_PUT, "cuda_ipc", "gpu", {"zcopy", "staged", "read"});
    return timings;
}

weft_status save(Rank& rank, const std::vector<weft_timing>& timings, std::string* path = nullptr) {
    std::array<char, 512> name{};
    const weft_status status = rank.retry(CALL(weft_calibration_save(
        rank.ep(), timings.data(), timings.size(), sizeof(weft_timing), name.data(), name.size())));
    if (path != nullptr) {
        *path = name.data();
    }
    return status;
}

Setup at(const std::string& place) {
    return {.settings = {{"CALIBRATION", place}}};
}

void store(const Process& process, const std::string& place,
           const std::vector<weft_timing>& timings) {
    Rank rank(process, at(place));
    CHECK_OK(save(rank, timings));
    rank.barrier();
}

Way way_of_send(Rank& rank, std::uint32_t flags = 0) {
    return rank.explain(rank.ep(), {.flags = flags, .op = WEFT_OP_SEND, .length = length})[0];
}

bool is_measured(const Way& way) {
    return (way.flags & WEFT_CANDIDATE_MEASURED) != 0;
}

/// The messages that this protocol has moved, or the halves of them that were written.
std::uint64_t moved_by(Rank& rank, std::string_view protocol) {
    const std::uint64_t own = rank.counted({protocol == "halves" ? "write" : "", protocol}).count;
    return own + rank.exchange(own);
}

std::string with_other_drivers(const std::string& old) {
    const std::size_t start = old.find("\nhardware ");
    const std::string text = "weft-calibration 1" +
                             old.substr(start, old.find("\ndrivers ") - start) +
                             "\ndrivers Linux 2.6\n";
    std::uint32_t hash = 0x811c9dc5;
    for (const unsigned char letter : text) {
        hash = (hash ^ letter) * 0x01000193;
    }
    std::array<char, 16> end{};
    std::snprintf(end.data(), end.size(), "end %08x\n", hash);
    return text + end.data();
}

/// Has `spoil` change a sound file, and checks that it is then ignored with this warning.
void check_ignored(const std::function<void(const Scratch&)>& spoil, const std::string& warning) {
    need_host_paths();
    run_processes(2, [&](const Process& process) {
        const Scratch folder;
        store(process, folder.path("file"), favouring("write", "write"));
        spoil(folder);
        Rank rank(process, at(folder.path("file")));
        CHECK_EQUAL(rank.logged(warning).size(), 1U);
        CHECK_EQUAL(rank.logged(folder.path("file") + " is ignored").size(), 1U);
        CHECK(!is_measured(way_of_send(rank)));
        Link link(rank);
        link.pass(rank.buffer(WEFT_MEMORY_HOST, length), length);
        rank.barrier();
    });
}

} // namespace

WEFT_TEST(calibration_decides_the_protocol) {
    need_host_paths();
    run_processes(2, [](const Process& process) {
        const Scratch folder;
        for (const char* protocol : {"pipelined", "read", "write", "halves", "stream"}) {
            set_subject(protocol);
            store(process, folder.path(), favouring(protocol, protocol));
            Rank rank(process, at(folder.path()));
            const Way way = way_of_send(rank);
            CHECK(is_measured(way) && way.protocol == protocol);
            CHECK(std::abs(way.predicted_us - 7) < 1e-6);
            Link link(rank);
            link.pass(rank.buffer(WEFT_MEMORY_HOST, length), length);
            CHECK_EQUAL(moved_by(rank, protocol), 1U);
            CHECK(rank.logged().empty());
            rank.barrier();
        }
    });
}

WEFT_TEST(gpu_a_calibration_overrules_the_cost_of_a_switch) {
    need_gpus();
    need_host_paths();
    run_processes(2, [](const Process& process) {
        const Scratch folder;
        for (const char* protocol : {"read", "write", "stream", "bounce"}) {
            set_subject(protocol);
            store(process, folder.path(), favouring_on_a_gpu(protocol));
            Rank rank(process, at(folder.path()));
            Link link(rank);
            link.pass(rank.buffer(WEFT_MEMORY_CUDA, length), length);
            // A write would make the GPU switch whenever another size is read.
            CHECK_EQUAL(moved_by(rank, protocol), protocol == std::string("write") ? 0U : 1U);
            CHECK(rank.logged().empty());
            rank.barrier();
        }
    });
}

WEFT_TEST(gpu_times_on_one_device_do_not_count_between_two) {
    need_gpus(2);
    need_host_paths();
    run_processes(2, [](const Process& process) {
        const Scratch folder;
        store(process, folder.path(), favouring_on_a_gpu("bounce"));
        for (const int device : {0, 1}) {
            Rank rank(process, at(folder.path()));
            Link link(rank);
            const Window window = rank.expose(
                rank.buffer(WEFT_MEMORY_CUDA, length, {.device = link.sends ? 0 : device}));
            const weft_key key = rank.exchange(window.key);
            link.pass(window, length);
            link.pass(window, length);
            if (link.sends) {
                weft_explain_params params{.op = WEFT_OP_SEND,
                                           .remote_memory = WEFT_MEMORY_CUDA,
                                           .buffer = window.data(),
                                           .length = length};
                CHECK_EQUAL(is_measured(rank.explain(rank.ep(), params)[0]), device == 0);
                params = {.op = WEFT_OP_PUT, .buffer = window.data(), .key = key, .length = length};
                CHECK_EQUAL(is_measured(rank.explain(rank.ep(), params)[0]), device == 0);
            }
            rank.barrier();
        }
    });
}

WEFT_TEST(gpu_a_send_among_many_is_explained_as_it_is_sent) {
    need_gpus();
    need_host_paths();
    run_ranks(2, [](Rank& rank) {
        const Buffer buffer = rank.buffer(WEFT_MEMORY_CUDA, 512 * kib);
        weft_explain_params params{.op = WEFT_OP_SEND,
                                   .remote_memory = WEFT_MEMORY_CUDA,
                                   .buffer = buffer.data(),
                                   .length = buffer.size()};
        CHECK_EQUAL(rank.explain(rank.ep(), params)[0].protocol, "bounce");
        params.flags = WEFT_EXPLAIN_BUSY;
        CHECK_EQUAL(rank.explain(rank.ep(), params)[0].transport, "cuda_ipc");
    });
}

WEFT_TEST(no_calibration_makes_a_pipeline_of_one_message) {
    need_host_paths();
    run_processes(2, [](const Process& process) {
        const Scratch folder;
        store(process, folder.path(), favouring("pipelined", "pipelined"));
        Rank rank(process, at(folder.path()));
        const Way way = rank.explain(rank.ep(), {.op = WEFT_OP_SEND, .length = 8})[0];
        CHECK(is_measured(way) && way.protocol == "eager");
        rank.barrier();
    });
}

WEFT_TEST(calibration_tells_a_stream_from_a_lone_send) {
    need_host_paths();
    run_processes(2, [](const Process& process) {
        const Scratch folder;
        store(process, folder.path(), favouring("read", "write"));
        Rank rank(process, at(folder.path()));
        CHECK_EQUAL(way_of_send(rank).protocol, "read");
        CHECK_EQUAL(way_of_send(rank, WEFT_EXPLAIN_BUSY).protocol, "write");
        Link link(rank);
        const Buffer buffer = rank.buffer(WEFT_MEMORY_HOST, length);
        for (std::uint64_t tag = 0; link.sends && tag < 4; ++tag) {
            link.send(buffer.data(), length, tag);
        }
        rank.barrier();
        for (std::uint64_t tag = 0; tag < 4; ++tag) {
            if (link.receives) {
                link.receive(buffer.data(), length, tag);
            }
            link.receives ? link.received() : link.sent();
        }
        rank.barrier();
        link.pass(buffer, length);
        CHECK_EQUAL(moved_by(rank, "read"), 2U);
        CHECK_EQUAL(moved_by(rank, "write"), 3U);
    });
}

WEFT_TEST_WITHIN(peers_with_different_calibrations_agree, 120) {
    need_host_paths();
    run_processes(2, [](const Process& process) {
        const Scratch folder;
        const std::array<std::string, 6> wishes = {"pipelined", "read",   "write",
                                                   "halves",    "stream", "off"};
        for (const std::string& wish : std::span(wishes).first(5)) {
            store(process, folder.path(wish), favouring(wish, wish));
        }
        for (const std::string& senders : wishes) {
            for (const std::string& receivers : wishes) {
                set_subject(senders);
                const std::string& own = process.index() == 0 ? senders : receivers;
                Rank rank(process, at(own == "off" ? own : folder.path(own)));
                Link link(rank);
                const Buffer buffer = rank.buffer(WEFT_MEMORY_HOST, 3 * length);
                for (const std::size_t size : {std::size_t{9}, length, 3 * length}) {
                    link.pass(buffer, size);
                }
                CHECK(rank.logged().empty());
                rank.barrier();
            }
        }
    });
}

WEFT_TEST(calibration_of_puts_joins_that_of_sends_and_keeps_direct_paths_first) {
    need_host_paths();
    run_processes(2, [](const Process& process) {
        const Scratch folder;
        const auto put = [](const char* protocol, const char* transport, double us) {
            return weft_timing{.op = WEFT_OP_PUT,
                               .protocol = protocol,
                               .transport = transport,
                               .device = "memory",
                               .length = length,
                               .lone_us = us,
                               .interval_us = us};
        };
        store(process, folder.path(), favouring("write", "write"));
        store(process, folder.path(),
              {put("zcopy", "cma", 90), put("emulated", "shm", 50), put("read", "cma", 1)});
        Rank rank(process, at(folder.path()));
        CHECK(is_measured(way_of_send(rank)));
        for (const std::uint32_t flags : {0U, std::uint32_t{WEFT_REGION_POLLED}}) {
            const Window window = rank.window(WEFT_MEMORY_HOST, length, 1, flags);
            const weft_key key = rank.exchange(window.key);
            const Way way = chosen(rank, rank.ep(), window.data(), key, length);
            CHECK(is_measured(way));
            CHECK_EQUAL(way.protocol, flags == 0 ? "zcopy" : "read");
            round_trip(rank, rank.ep(), key, length);
            rank.barrier();
        }
    });
}

WEFT_TEST(calibration_is_found_in_the_users_cache) {
    need_host_paths();
    run_processes(2, [](const Process& process) {
        const Scratch folder;
        setenv("HOME", folder.path("home").c_str(), 1);
        for (const std::string cache : {"home/.cache", "cache"}) {
            // A relative one does not count.
            setenv("XDG_CACHE_HOME", (cache == "cache" ? folder.path(cache) : "x").c_str(), 1);
            Rank before(process, at("auto"));
            CHECK(!is_measured(way_of_send(before)) && before.logged().empty());
            std::string path;
            CHECK_OK(save(before, favouring("read", "read"), &path));
            CHECK(path.starts_with(folder.path(cache + "/weft/calibration/")));
            before.barrier();
            for (const std::string setting : {"auto", "OFF"}) {
                Rank after(process, at(setting));
                CHECK_EQUAL(is_measured(way_of_send(after)), setting == "auto");
                after.barrier();
            }
        }
    });
}

WEFT_TEST(a_cut_calibration_is_ignored) {
    check_ignored(
        [](const Scratch& folder) { folder.write("file", folder.read("file").substr(0, 300)); },
        "cut short");
}

WEFT_TEST(a_garbled_calibration_is_ignored) {
    check_ignored(
        [](const Scratch& folder) {
            std::string text = folder.read("file");
            folder.write("file", text.replace(text.find(" 7000.0"), 2, " 1"));
        },
        "checksum");
}

WEFT_TEST(a_folder_keeps_the_calibration_of_other_drivers) {
    need_host_paths();
    run_processes(2, [](const Process& process) {
        const Scratch folder;
        store(process, folder.path(), favouring("read", "read"));
        const std::filesystem::path own = *std::filesystem::directory_iterator(folder.path());
        const std::string name = own.filename().string().substr(0, 9) + "00000000.txt";
        const std::string theirs = with_other_drivers(folder.read(own.filename()));
        folder.write(name, theirs);
        std::filesystem::remove(own);
        for (const std::size_t warnings : {1, 0}) {
            Rank rank(process, at(folder.path()));
            CHECK_EQUAL(rank.logged("it is stale").size(), warnings);
            CHECK_EQUAL(is_measured(way_of_send(rank)), warnings == 0);
            CHECK_OK(save(rank, favouring("read", "read")));
            CHECK_EQUAL(folder.read(name), theirs);
            rank.barrier();
        }
    });
}

WEFT_TEST(a_stale_calibration_is_ignored) {
    check_ignored(
        [](const Scratch& folder) {
            folder.write("file", with_other_drivers(folder.read("file")));
        },
        "stale: it was measured with other drivers (then Linux 2.6, and now Linux ");
}

WEFT_TEST(a_named_calibration_that_is_missing_is_reported) {
    check_ignored([](const Scratch& folder) { std::filesystem::remove(folder.path("file")); },
                  "No such file");
}

WEFT_TEST(a_pipe_in_place_of_a_calibration_hangs_nothing) {
    check_ignored(
        [](const Scratch& folder) {
            std::filesystem::remove(folder.path("file"));
            CHECK_EQUAL(mkfifo(folder.path("file").c_str(), 0600), 0);
        },
        "not an ordinary file");
}

WEFT_TEST(saving_a_calibration_destroys_nothing) {
    need_host_paths();
    run_processes(2, [](const Process& process) {
        const Scratch folder;
        Rank rank(process, at(folder.path("file")));
        CHECK_OK(save(rank, {}));
        CHECK(!std::filesystem::exists(folder.path("file")));
        const std::vector<weft_timing> good = favouring("read", "read");
        for (const auto& [text, why] : {std::pair("my thesis\n", "not a calibration file"),
                                        {"# WEFT_LOG=info\n", "not a calibration file"},
                                        {"weft-calibration 2 packed\n", "later release"},
                                        {"weft-calibration 2\n", "later release"}}) {
            folder.write("file", text);
            CHECK_ERROR(save(rank, good), WEFT_ERR_UNSUPPORTED, why);
            CHECK_EQUAL(folder.read("file"), text);
        }
        folder.write("file", "weft-calibration 1\nhardw");
        CHECK_OK(save(rank, good));

        const std::string sound = folder.read("file");
        const auto refuses = [&](auto field, auto value, const char* why) {
            std::vector<weft_timing> timings = good;
            timings[1].*field = value;
            CHECK_ERROR(save(rank, timings), WEFT_ERR_INVALID_ARGUMENT, why);
            CHECK_EQUAL(folder.read("file"), sound);
        };
        refuses(&weft_timing::lone_us, NAN, "timing 1: the length must be");
        refuses(&weft_timing::length, 0U, "timing 1: the length must be");
        refuses(&weft_timing::op, WEFT_OP_FLUSH, "op must be");
        refuses(&weft_timing::local_memory, WEFT_MEMORY_CUDA, "only host and shared");
        refuses(&weft_timing::protocol, nullptr, "is null");
        refuses(&weft_timing::protocol, "eager", "each once");
        refuses(&weft_timing::transport, "two words", "no name");
        refuses(&weft_timing::device, "two\nlines", "no name");
        rank.barrier();

        Rank off(process, at("off"));
        CHECK_ERROR(save(off, good), WEFT_ERR_INVALID_SETTING, "WEFT_CALIBRATION is off");
        off.barrier();
    });
}

WEFT_TEST(a_forced_protocol_is_taken_and_explained) {
    need_host_paths();
    run_processes(2, [](const Process& process) {
        for (const char* protocol : {"pipelined", "read", "write", "halves", "stream"}) {
            set_subject(protocol);
            Rank rank(process, {.settings = {{"FORCE_PROTOCOL", protocol}}});
            const std::vector<Way> ways =
                rank.explain(rank.ep(), {.op = WEFT_OP_SEND, .length = length});
            CHECK_CONTAINS(ways[1].reason, "WEFT_FORCE_PROTOCOL");
            Link link(rank);
            link.pass(rank.buffer(WEFT_MEMORY_HOST, length), length);
            CHECK_EQUAL(moved_by(rank, protocol), 1U);
        }
        Rank rank(process, {.settings = {{"FORCE_TRANSPORT", "CMA/memory"}}});
        const Window window = rank.window(WEFT_MEMORY_SHARED, length, 1);
        round_trip(rank, rank.ep(), rank.exchange(window.key), length);
        CHECK_EQUAL(rank.counted({"put", "zcopy", "cma"}).bytes, length);
        rank.barrier();
    });
}

// The counters prove which protocol moved a message.
#include "api/message/link.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

using namespace weft::test;

namespace {

/// What both ranks together have counted on a path.
Total both(Link& link, const Path& path) {
    const Total mine = link.rank.counted(path);
    const Total theirs = link.rank.exchange(mine);
    return {mine.count + theirs.count, mine.bytes + theirs.bytes};
}

void check_counted(Link& link, const Path& path, std::uint64_t count, std::uint64_t bytes,
                   Where where = {}) {
    const Total total = both(link, path);
    if (total.count != count || total.bytes != bytes) {
        where.blame(std::string(path.operation) + '/' + std::string(path.protocol) + '/' +
                    std::string(path.transport) + " counts " + show(total.count) + " of " +
                    show(total.bytes) + " bytes, not " + show(count) + " of " + show(bytes));
    }
}

void need_lending(weft_memory_kind kind) {
    if (!can_lend(kind)) {
        skip(std::string("needs a transport that reads ") + weft_memory_kind_name(kind) +
             " memory in another process");
    }
}

/// A GPU's memory takes GPUDirect.
bool an_adapter_reaches(Rank& rank, weft_memory_kind kind) {
    std::vector<weft_transport_info> all(64);
    CHECK_OK(weft_context_transports(rank.context, all.data(), all.size(), sizeof all[0]));
    return std::ranges::any_of(all, [&](const weft_transport_info& one) {
        return (one.flags & WEFT_TRANSPORT_ADAPTER) != 0 && ((one.remote_kinds >> kind) & 1U) != 0;
    });
}

/// Runs `part` with each of the settings in turn, in one pair of processes.
void run_in_turn(const std::vector<Forced>& all,
                 const std::function<void(Link&, const std::string&)>& part) {
    need_messages();
    run_processes(2, [&](const Process& process) {
        for (const Forced& forced : all) {
            set_subject(forced.name);
            Rank rank(process, {.settings = forced.settings});
            Link link(rank);
            part(link, forced.name);
            rank.barrier();
        }
    });
}

/// As a container's filter does, for this process from now on.
void forbid_copies_between_processes() {
    std::array<sock_filter, 5> rules = {{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    }};
    const sock_fprog filter{rules.size(), rules.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) != 0) {
        skip("needs seccomp filters");
    }
}

const Settings always_rendezvous = {{"RNDV_THRESHOLD", "1000"}, {"RUNT_SIZE", "0"}};

} // namespace

WEFT_TEST_HOST_AND_GPU(a_threshold_makes_one_message_one_read) {
    need_lending(kind);
    run_in_turn({{"threshold", always_rendezvous}, {"defaults", {}}},
                [&](Link& link, const std::string& name) {
                    const std::uint64_t reads = name == "threshold" ? 1 : 0;
                    const Buffer buffer = link.rank.buffer(kind, 1'024);
                    link.pass(buffer, 1'024);
                    check_counted(link, {"read"}, reads, reads * 1'024);
                    check_counted(link, {"read", "read", needs_gpu(kind) ? "cuda_ipc" : "cma"},
                                  reads, reads * 1'024);
                    check_counted(link, {"send", "eager"}, 1 - reads, (1 - reads) * 1'024);
                    check_counted(link, {"write"}, 0, 0);
                    check_counted(link, {"stream"}, 0, 0);
                    link.pass(buffer, 999);
                    check_counted(link, {"read"}, reads, reads * 1'024);
                    link.pass(buffer, 1'000);
                    check_counted(link, {"read"}, 2 * reads, reads * 2'024);
                });
}

WEFT_TEST_HOST_AND_GPU(each_forced_protocol_moves_its_share_of_a_message) {
    run_in_turn(forced_protocols(), [&](Link& link, const std::string& name) {
        constexpr std::size_t length = 300'001;
        link.pass(link.rank.buffer(kind, length), length);
        // Where the forced way does not work, a GPU's message may be bounced, and then whole.
        const bool works = name == "pipelined" || name.ends_with("stream") ||
                           (can_lend(kind) && !(needs_gpu(kind) && name.ends_with("halves")));
        if (!works && both(link, {"read", "bounce"}).bytes == length) {
            return;
        }
        const bool runt = name.starts_with("runt");
        const std::size_t rest = name == "pipelined" ? 0 : length - (runt ? 40'000 : 0);
        check_counted(link, {"send"}, 1, length);
        check_counted(link,
                      {"send", runt       ? "runt"
                               : rest > 0 ? "rendezvous"
                                          : "pipelined"},
                      1, length);
        check_counted(link, {"recv", rest > 0 ? "rendezvous" : "eager"}, 1, length);
        CHECK_EQUAL(both(link, {"read"}).bytes + both(link, {"write"}).bytes +
                        both(link, {"stream"}).bytes,
                    rest);
        if (on_adapters() && an_adapter_reaches(link.rank, kind) && !name.ends_with("stream")) {
            // A stripe counts on each rail, and an adapter gains nothing by halves.
            for (const char* operation : {"read", "write"}) {
                CHECK(!name.ends_with(operation) || both(link, {operation}).bytes == rest);
            }
        } else if (name.ends_with("stream") || (rest > 0 && !can_lend(kind))) {
            check_counted(link, {"stream", "stream"}, 1, rest);
        } else if (name.ends_with("read")) {
            check_counted(link, {"read", "read"}, 1, rest);
        } else if (name.ends_with("write")) {
            check_counted(link, {"write", "write"}, 1, rest);
        } else if (name.ends_with("halves") && works) {
            check_counted(link, {"read", "halves"}, 1, rest / 2);
            check_counted(link, {"write", "halves"}, 1, rest - rest / 2);
        }
    });
}

WEFT_TEST(a_message_is_streamed_when_the_kernel_refuses_the_copy_later) {
    need_lending(WEFT_MEMORY_HOST);
    std::vector<Forced> all = forced_protocols();
    all.erase(all.begin()); // Pipelined messages need no such copy.
    for (const Forced& forced : all) {
        for (const int refused : {0, 1}) {
            set_subject(forced.name + (", refused to rank " + show(refused)));
            run_link(forced.settings, [&](Link& link) {
                constexpr std::size_t length = 240'000;
                const Buffer buffer(WEFT_MEMORY_HOST, length);
                link.pass(buffer, length);
                const std::uint64_t streamed = both(link, {"stream"}).bytes;
                // What that rank copied itself.
                const std::uint64_t own = link.rank.counted({.transport = "cma"}).bytes;
                const std::uint64_t other = link.rank.exchange(own);
                if (link.rank.index() == refused) {
                    forbid_copies_between_processes();
                }
                link.pass(buffer, length);
                CHECK_EQUAL(both(link, {"stream"}).bytes,
                            2 * streamed + (link.rank.index() == refused ? own : other));
            });
        }
    }
}

WEFT_TEST(a_message_takes_the_way_that_is_explained) {
    run_link({}, [](Link& link) {
        const Buffer buffer(WEFT_MEMORY_HOST, 4 * mib);
        for (const std::size_t length : {std::size_t{8}, 20 * kib, 200 * kib, 4 * mib}) {
            const std::string protocol =
                link.sends
                    ? link.rank.explain(link.ep, {.op = WEFT_OP_SEND, .length = length})[0].protocol
                    : "";
            const Path path{"send", protocol == "eager" || protocol == "pipelined"
                                        ? std::string_view(protocol)
                                    : protocol.starts_with("runt") ? "runt"
                                                                   : "rendezvous"};
            const std::uint64_t before = link.rank.counted(path).bytes;
            link.pass(buffer, length);
            CHECK_EQUAL(link.rank.counted(path).bytes - before, link.sends ? length : 0);
        }
    });
}

WEFT_TEST(a_message_in_a_named_region_is_read_where_it_lies) {
    need_transport("shm");
    Settings settings = always_rendezvous;
    settings.emplace_back("TRANSPORTS", "shm");
    run_link(settings, [](Link& link) {
        const Window window = link.rank.window(WEFT_MEMORY_SHARED, mib, 0);
        link.pass(window, mib, {.region = *window.region});
        check_counted(link, {"read", "read", "shm"}, 1, mib);
        link.pass(window, mib);
        check_counted(link, {"stream"}, 1, mib);
        // Peers may not read this one.
        const Window closed = link.rank.window(WEFT_MEMORY_SHARED, mib, 0, WEFT_REGION_WRITE);
        link.pass(closed, mib, {.region = *closed.region});
        check_counted(link, {"stream"}, 2, 2 * mib);
        check_counted(link, {"read"}, 1, mib);
    });
}

WEFT_TEST(gpu_lone_messages_pass_through_the_host_and_many_do_not) {
    need_gpus();
    need_transport("shm");
    need_transport("cuda_ipc");
    run_link({}, [](Link& link) {
        constexpr std::size_t length = 512 * kib;
        constexpr std::size_t count = 64;
        const Buffer buffer = link.rank.buffer(WEFT_MEMORY_CUDA, length);
        for (int time = 0; time < 3; ++time) {
            link.pass(buffer, length);
        }
        check_counted(link, {"read", "bounce"}, 3, 3 * length);
        link.pass(buffer, 8);
        check_counted(link, {"send", "eager"}, 1, 8);
        check_counted(link, {.transport = "cuda_ipc"}, 0, 0);

        const Buffer many = link.rank.buffer(WEFT_MEMORY_CUDA, count * length);
        many.fill(link.sends ? 1 : 2);
        for (std::size_t index = 0; index < count; ++index) {
            link.send(many.data() + index * length, length, index);
            link.receive(many.data() + index * length, length, index);
        }
        for (std::size_t index = 0; index < count; ++index) {
            CHECK_EQUAL((link.sends ? link.sent() : link.received()).length, length);
        }
        // Right after the stream, a short message does not wait for its receive.
        link.send(buffer.data(), 8, count);
        if (link.sends) {
            link.sent();
        }
        link.rank.barrier();
        link.receive(buffer.data(), 8, count);
        if (link.receives) {
            link.received();
        }
        check_contents(many, 1);
        CHECK(both(link, {.transport = "cuda_ipc"}).count >= count - 8);

        link.rank.poll_for(1ms);
        const std::uint64_t bounced = both(link, {"read", "bounce"}).count;
        link.pass(buffer, length);
        CHECK_EQUAL(both(link, {"read", "bounce"}).count, bounced + 1);
    });
}

WEFT_TEST(gpu_messages_that_find_the_bounce_buffer_full_are_read) {
    need_gpus();
    need_transport("shm");
    need_transport("cuda_ipc");
    run_link({}, [](Link& link) {
        constexpr std::size_t length = 768 * kib;
        constexpr std::size_t count = 7;
        const Buffer buffer = link.rank.buffer(WEFT_MEMORY_CUDA, count * length);
        link.pass(buffer, 8);
        buffer.fill(link.sends ? 1 : 2);
        for (std::size_t index = 0; index < count; ++index) {
            link.send(buffer.data() + index * length, length, index);
        }
        link.rank.barrier();
        for (std::size_t index = 0; index < count; ++index) {
            link.receive(buffer.data() + index * length, length, index);
        }
        for (std::size_t index = 0; index < count; ++index) {
            CHECK_EQUAL((link.sends ? link.sent() : link.received()).length, length);
        }
        check_contents(buffer, 1);
        check_counted(link, {"read", "bounce"}, 5, 5 * length);
        check_counted(link, {"read", "read", "cuda_ipc"}, 2, 2 * length);
    });
}

WEFT_TEST(gpu_a_message_of_each_allocator_is_direct_or_staged_with_a_warning) {
    need_gpus();
    need_transport("cuda_ipc");
    need_messages();
    run_processes(2, [](const Process& process) {
        for (const auto& [kind, exportable] : {std::pair{WEFT_MEMORY_CUDA, true},
                                               {WEFT_MEMORY_CUDA_VMM, true},
                                               {WEFT_MEMORY_CUDA_POOL, true},
                                               {WEFT_MEMORY_CUDA_VMM, false},
                                               {WEFT_MEMORY_CUDA_POOL, false},
                                               {WEFT_MEMORY_CUDA_MANAGED, false}}) {
            set_subject(weft_memory_kind_name(kind) +
                        std::string(exportable ? ", exportable" : ""));
            constexpr std::size_t length = 16 * mib;
            Rank rank(process, {.settings = always_rendezvous});
            Link link(rank);
            const Buffer buffer = rank.buffer(kind, length, {.exportable = exportable});
            link.pass(buffer, length);
            link.pass(buffer, length);
            const std::uint64_t direct = exportable ? 2 : 0;
            check_counted(link, {.transport = "cuda_ipc"}, direct, direct * length);
            check_counted(link, {"stream"}, 2 - direct, (2 - direct) * length);
            const std::size_t warnings = rank.logged().size();
            CHECK(warnings <= 1);
            CHECK_EQUAL(warnings + rank.exchange(warnings) > 0, !exportable);

            const Window window = rank.expose(buffer);
            link.pass(window, length, {.region = *window.region});
            CHECK_EQUAL(both(link, {.transport = "cuda_ipc"}).count, exportable ? 3U : 0U);
            rank.barrier();
        }
    });
}

WEFT_TEST(gpu_a_staged_message_fails_when_that_is_forbidden) {
    need_gpus();
    need_transport("cuda_ipc");
    run_link({{"STRICT", "y"}}, [](Link& link) {
        constexpr std::size_t length = 64 * mib;
        Rank& rank = link.rank;
        const Buffer closed = rank.buffer(WEFT_MEMORY_CUDA_VMM, length, {.exportable = false});
        link.receive(closed.data(), length, 1);
        if (link.sends) {
            CHECK_ERROR(rank.outcome(CALL(weft_send(link.ep, closed.data(), length, 1, nullptr))),
                        WEFT_ERR_SLOW_PATH, "WEFT_STRICT");
        }
        rank.barrier();
        // Either side may have been the one to find out.
        if (link.receives) {
            const bool waiting = weft_cancel(link.receiver, as_context(1)) == WEFT_OK;
            CHECK_EQUAL(rank.next(link.queue).status,
                        waiting ? WEFT_ERR_CANCELED : WEFT_ERR_SLOW_PATH);
        }
        link.pass(rank.buffer(WEFT_MEMORY_CUDA, mib), mib);
    });
}

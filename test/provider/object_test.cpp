// Hints, the life of each object, and waiting.
#include "provider/node.hpp"
#include "support/starvation.hpp"

#include <poll.h>
#include <rdma/fi_collective.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

using namespace weft::test;

WEFT_TEST(hints_are_honoured) {
    const Info asked = hints();
    asked->caps = FI_TAGGED | FI_SEND;
    asked->tx_attr->op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    asked->tx_attr->msg_order = FI_ORDER_SAS | FI_ORDER_ATOMIC_WAW;
    asked->ep_attr->mem_tag_format = 0x00c000007fffffff;
    asked->domain_attr->threading = FI_THREAD_COMPLETION;
    asked->domain_attr->av_type = FI_AV_MAP;
    asked->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_VIRT_ADDR;
    const Info given = offer(asked.get());
    CHECK(given != nullptr && given->next == nullptr);
    CHECK_EQUAL(given->caps, FI_TAGGED | FI_SEND | FI_LOCAL_COMM | FI_REMOTE_COMM);
    CHECK_EQUAL(given->mode, 0U);
    CHECK_EQUAL(given->tx_attr->op_flags, asked->tx_attr->op_flags);
    CHECK_EQUAL(given->tx_attr->msg_order & asked->tx_attr->msg_order, asked->tx_attr->msg_order);
    CHECK_EQUAL(given->ep_attr->type, FI_EP_RDM);
    CHECK_EQUAL(given->ep_attr->mem_tag_format, asked->ep_attr->mem_tag_format);
    CHECK_EQUAL(given->domain_attr->threading, FI_THREAD_COMPLETION);
    CHECK_EQUAL(given->domain_attr->av_type, FI_AV_MAP);
    CHECK_EQUAL(given->domain_attr->mr_mode, FI_MR_VIRT_ADDR);
    CHECK_EQUAL(std::string(given->fabric_attr->prov_name), "weft");
    // An answer is a valid question, and the library can copy and print it.
    const Info again = offer(Info(fi_dupinfo(given.get()), fi_freeinfo).get());
    CHECK(again != nullptr && again->caps == given->caps);
    CHECK_CONTAINS(fi_tostr(again.get(), FI_TYPE_INFO), "FI_EP_RDM");
}

WEFT_TEST(hints_that_cannot_be_honoured_are_refused) {
    const std::vector<void (*)(fi_info&)> wishes = {
        [](fi_info& info) { info.caps = FI_MSG | FI_MULTICAST; },
        [](fi_info& info) { info.caps = FI_RMA | FI_RMA_EVENT; },
        [](fi_info& info) { info.caps = FI_MSG | FI_TRIGGER; },
        [](fi_info& info) { info.caps = FI_COLLECTIVE; },
        [](fi_info& info) { info.addr_format = FI_SOCKADDR_IN; },
        [](fi_info& info) { info.ep_attr->type = FI_EP_MSG; },
        [](fi_info& info) { info.ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT; },
        [](fi_info& info) { info.tx_attr->inject_size = 4097; },
        [](fi_info& info) { info.tx_attr->iov_limit = 9; },
        [](fi_info& info) { info.tx_attr->msg_order = FI_ORDER_RMA_WAW; },
        [](fi_info& info) { info.tx_attr->msg_order = FI_ORDER_SAW; },
        [](fi_info& info) { info.tx_attr->op_flags = FI_COMMIT_COMPLETE; },
        [](fi_info& info) { info.rx_attr->comp_order = FI_ORDER_SAS; },
        [](fi_info& info) { info.domain_attr->cq_data_size = 9; },
        [](fi_info& info) { info.domain_attr->max_ep_tx_ctx = 2; },
        [](fi_info& info) { info.domain_attr->name = strdup("mlx5_0"); }};
    for (std::size_t index = 0; index < wishes.size(); ++index) {
        set_subject("wish " + std::to_string(index));
        const Info asked = hints();
        CHECK(offer(asked.get()) != nullptr);
        wishes[index](*asked);
        CHECK(offer(asked.get()) == nullptr);
    }
}

WEFT_TEST(hints_that_name_an_open_domain_get_its_description) {
    const Node node({.mr_mode = FI_MR_PROV_KEY});
    const Info asked = hints();
    asked->domain_attr->domain = node.domain;
    asked->domain_attr->mr_mode = FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
    const Info given = offer(asked.get());
    CHECK(given != nullptr && given->domain_attr->domain == node.domain);
    CHECK_EQUAL(given->domain_attr->mr_mode, FI_MR_PROV_KEY);
    CHECK_EQUAL(given->domain_attr->threading, FI_THREAD_DOMAIN);
    asked->domain_attr->threading = FI_THREAD_SAFE;
    CHECK(offer(asked.get()) == nullptr);
    asked->domain_attr->threading = FI_THREAD_DOMAIN;
    asked->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
    CHECK(offer(asked.get()) == nullptr);
}

template <typename Table>
static void check_whole(const Table* table) {
    CHECK(table != nullptr && table->size == sizeof *table);
    for (std::size_t offset = sizeof table->size; offset < sizeof *table; offset += sizeof(void*)) {
        void* entry = nullptr;
        std::memcpy(&entry, reinterpret_cast<const char*>(table) + offset, sizeof entry);
        CHECK(entry != nullptr);
    }
}

WEFT_TEST(no_table_has_a_null_entry) {
    for (const Options& options : {Options{}, {.enabled = false}, {.caps = FI_TAGGED | FI_RECV}}) {
        Node node(options);
        char byte = 0;
        fi_eq_attr attributes{};
        fid_eq* eq = nullptr;
        CHECK_OK(fi_eq_open(node.fabric, &attributes, &eq, nullptr));
        for (const fid* handle :
             {&node.fabric->fid, &node.domain->fid, &node.av->fid, &node.cq->fid,
              &node.counter->fid, &node.ep->fid, &eq->fid, &node.expose(&byte, 1)->fid}) {
            check_whole(handle->ops);
        }
        [](const auto*... tables) {
            (check_whole(tables), ...);
        }(node.fabric->ops, node.domain->ops, node.domain->mr, node.av->ops, node.cq->ops,
          node.counter->ops, eq->ops, node.ep->ops, node.ep->cm, node.ep->msg, node.ep->tagged,
          node.ep->rma, node.ep->atomic, node.ep->collective);
        CHECK_OK(fi_close(&eq->fid));
    }
}

WEFT_TEST(what_is_not_supported_says_so) {
    Node node({.caps = FI_TAGGED | FI_RECV});
    fid_pep* passive = nullptr;
    fid_ep* ep = nullptr;
    fid_stx* shared = nullptr;
    fid_cq* cq = nullptr;
    fi_cq_attr attributes{};
    attributes.wait_obj = FI_WAIT_MUTEX_COND;
    CHECK_FAILS(FI_ENOSYS, fi_passive_ep(node.fabric, node.info.get(), &passive, nullptr));
    CHECK_FAILS(FI_ENOSYS, fi_scalable_ep(node.domain, node.info.get(), &ep, nullptr));
    CHECK_FAILS(FI_ENOSYS, fi_stx_context(node.domain, nullptr, &shared, nullptr));
    CHECK_FAILS(FI_ENOSYS, fi_cq_open(node.domain, &attributes, &cq, nullptr));
    CHECK_FAILS(FI_ENOSYS, fi_shutdown(node.ep, 0));
    CHECK_FAILS(FI_ENOSYS, fi_barrier(node.ep, 0, nullptr));
    CHECK_FAILS(FI_EOPNOTSUPP, fi_tinject(node.ep, "", 1, 0, 0));
    CHECK_FAILS(FI_EOPNOTSUPP, fi_inject_write(node.ep, "", 1, 0, 0, 0));
}

WEFT_TEST(an_endpoint_is_set_up_in_order) {
    Node node({.enabled = false});
    const Node stranger;
    CHECK_FAILS(FI_EOPBADSTATE, fi_tinject(node.ep, "", 1, 0, 0));
    CHECK_FAILS(FI_ENOAV, fi_enable(node.ep));
    CHECK_FAILS(FI_EDOMAIN, fi_ep_bind(node.ep, &stranger.av->fid, 0));
    CHECK_OK(fi_ep_bind(node.ep, &node.av->fid, 0));
    CHECK_EQUAL(node.insert(node.name()), 0U);
    CHECK_OK(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT));
    CHECK_FAILS(FI_ENOCQ, fi_enable(node.ep));
    CHECK_FAILS(FI_EINVAL, fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT | FI_RECV));
    CHECK_FAILS(FI_EBADFLAGS, fi_ep_bind(node.ep, &node.counter->fid, FI_REMOTE_WRITE));
    CHECK_OK(fi_ep_bind(node.ep, &node.cq->fid, FI_RECV));
    CHECK_OK(fi_enable(node.ep));
    CHECK_FAILS(FI_EOPBADSTATE, fi_ep_bind(node.ep, &node.counter->fid, FI_SEND));
    for (fid_t used : {&node.cq->fid, &node.av->fid, &node.domain->fid, &node.fabric->fid}) {
        CHECK_FAILS(FI_EBUSY, fi_close(used));
    }
    std::size_t length = 0;
    CHECK_FAILS(FI_ETOOSMALL, fi_getname(&node.ep->fid, nullptr, &length));
    CHECK_EQUAL(length, 64U);

    char in = 0;
    POST(fi_tinject(node.ep, "x", 1, 0, 0));
    POST(fi_trecv(node.ep, &in, 1, nullptr, 0, 0, 0, nullptr));
    node.next();
    CHECK_EQUAL(in, 'x');
}

WEFT_TEST(a_bad_setting_fails_the_domain) {
    const Node node;
    fid_domain* domain = nullptr;
    setenv("WEFT_TRANSPORTS", "pigeon", 1);
    CHECK_FAILS(FI_EINVAL, fi_domain(node.fabric, node.info.get(), &domain, nullptr));
}

WEFT_TEST(the_log_is_off_in_any_spelling) {
    const int errors = memfd_create("errors", 0);
    CHECK(dup2(errors, STDERR_FILENO) >= 0);
    for (const std::string level : {"OFF", "no", "0", "error"}) {
        set_subject(level);
        setenv("WEFT_LOG", level.c_str(), 1);
        const Node node;
        const Name garbled{};
        CHECK_EQUAL(fi_av_insert(node.av, garbled.data(), 1, nullptr, 0, nullptr), 0);
        CHECK_EQUAL(lseek(errors, 0, SEEK_END) > 0, level == "error");
    }
}

WEFT_TEST(address_vectors_insert_look_up_and_remove) {
    for (const fi_av_type type : {FI_AV_TABLE, FI_AV_MAP}) {
        Node node({.av_type = type});
        Node first;
        Node second;
        std::array names{first.name(), Name{}, second.name()};
        std::array<fi_addr_t, 3> addresses{};
        std::array<int, 3> errors{};
        CHECK_EQUAL(fi_av_insert(node.av, names.data(), 3, addresses.data(), FI_SYNC_ERR, &errors),
                    2);
        CHECK(addresses == std::array<fi_addr_t, 3>{0, FI_ADDR_NOTAVAIL, 1});
        CHECK(errors == std::array{0, FI_EINVAL, 0});
        Name found{};
        std::size_t length = found.size();
        CHECK_OK(fi_av_lookup(node.av, 1, found.data(), &length));
        CHECK(found == names[2]);
        CHECK_CONTAINS(fi_av_straddr(node.av, names.data(), found.data(), &length), "weft://");

        Data in(1);
        POST(fi_tinject(node.ep, "a", 1, 0, 0));
        CHECK_OK(fi_av_remove(node.av, addresses.data(), 1, 0));
        CHECK_FAILS(FI_EINVAL, fi_av_remove(node.av, addresses.data(), 1, 0));
        CHECK_FAILS(FI_EINVAL, fi_tinject(node.ep, "b", 1, 0, 0));
        CHECK_EQUAL(node.insert(second.name()), 0U);
        POST(fi_tinject(node.ep, "c", 1, 0, 0));
        for (const auto& [receiver, letter] : {std::pair(&first, 'a'), std::pair(&second, 'c')}) {
            POST(receive_tagged(*receiver, in, 0, 0));
            receiver->next();
            CHECK_EQUAL(static_cast<char>(in[0]), letter);
            CHECK_EQUAL(receiver->source, FI_ADDR_NOTAVAIL);
        }
    }
}

WEFT_TEST(an_event_queue_holds_what_is_written) {
    const Node node;
    fi_eq_attr attributes{};
    attributes.flags = FI_WRITE;
    attributes.wait_obj = FI_WAIT_UNSPEC;
    fid_eq* eq = nullptr;
    CHECK_OK(fi_eq_open(node.fabric, &attributes, &eq, nullptr));
    fi_eq_entry entry{nullptr, nullptr, 42};
    std::uint32_t type = 0;
    CHECK_FAILS(FI_EAGAIN, fi_eq_sread(eq, &type, &entry, sizeof entry, 5, 0));
    CHECK_EQUAL(fi_eq_write(eq, FI_SHUTDOWN, &entry, sizeof entry, 0), ssize_t{sizeof entry});
    for (const std::uint64_t flags : {FI_PEEK, 0ULL}) {
        entry = {};
        CHECK_EQUAL(fi_eq_sread(eq, &type, &entry, sizeof entry, -1, flags), ssize_t{sizeof entry});
        CHECK(type == FI_SHUTDOWN && entry.data == 42);
    }
    CHECK_FAILS(FI_EAGAIN, fi_eq_read(eq, &type, &entry, sizeof entry, 0));
    CHECK_OK(fi_close(&eq->fid));
}

static double seconds_on(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

WEFT_TEST(a_wait_sleeps_until_a_message_a_signal_or_its_timeout) {
    Pair pair({}, {.counted = FI_RECV});
    pair.two.polls = false;
    fi_cq_tagged_entry entry{};
    Data in(1);
    const double before = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    CHECK_FAILS(FI_EAGAIN, fi_cq_sread(pair.two.cq, &entry, 1, nullptr, 60));
    CHECK_FAILS(FI_ETIMEDOUT, fi_cntr_wait(pair.two.counter, 1, 60));
    CHECK(seconds_on(CLOCK_THREAD_CPUTIME_ID) - before < 0.03);

    CHECK_OK(receive_tagged(pair.two, in, 1, 0));
    CHECK_OK(receive_tagged(pair.two, in, 2, 0));
    std::atomic<int> stage = 0;
    const std::jthread other([&] {
        for (int step = 0; step < 3; ++step) {
            wait_until([&] { return stage == step; }, "the waiter");
            std::this_thread::sleep_for(20ms);
            POST(step == 0 ? fi_cq_signal(pair.two.cq) : fi_tinject(pair.one.ep, "x", 1, 0, step));
        }
    });
    CHECK_FAILS(FI_EAGAIN, fi_cq_sread(pair.two.cq, &entry, 1, nullptr, -1));
    ++stage;
    CHECK_EQUAL(fi_cq_sread(pair.two.cq, &entry, 1, nullptr, -1), 1);
    CHECK_EQUAL(entry.tag, 1U);
    ++stage;
    CHECK_OK(fi_cntr_wait(pair.two.counter, 2, -1));
}

WEFT_TEST(a_threshold_may_be_the_value_of_the_condition) {
    Pair pair({}, {.condition = FI_CQ_COND_THRESHOLD});
    Data in(1);
    POST(receive_tagged(pair.two, in, 7, 0));
    POST(fi_tinject(pair.one.ep, "x", 1, 0, 7));
    fi_cq_tagged_entry entry{};
    CHECK_EQUAL(
        retry([&] { return fi_cq_sread(pair.two.cq, &entry, 1, reinterpret_cast<void*>(1), 1); }),
        1);
    CHECK_EQUAL(entry.tag, 7U);
}

WEFT_TEST(a_descriptor_tells_of_a_message) {
    Pair pair({.wait = FI_WAIT_FD});
    pair.two.polls = false;
    pollfd watched{-1, POLLIN, 0};
    fid_t handle = &pair.two.cq->fid;
    CHECK_OK(fi_control(handle, FI_GETWAIT, &watched.fd));
    Data in(1);
    for (int round = 0; round < 3; ++round) {
        CHECK_OK(receive_tagged(pair.two, in, 0, 0));
        wait_until(
            [&] {
                return fi_trywait(pair.two.fabric, &handle, 1) == 0 && poll(&watched, 1, 5) == 0;
            },
            "a quiet descriptor");
        POST(fi_tinject(pair.one.ep, "x", 1, 0, 0));
        do {
            CHECK_EQUAL(poll(&watched, 1, 20000), 1);
            while (fi_trywait(pair.two.fabric, &handle, 1) != 0 &&
                   fi_cq_read(pair.two.cq, nullptr, 0) == -FI_EAGAIN) {
            }
        } while (fi_cq_read(pair.two.cq, nullptr, 0) == -FI_EAGAIN);
        CHECK_FAILS(FI_EAGAIN, fi_trywait(pair.two.fabric, &handle, 1));
        pair.two.next();
    }
}

WEFT_TEST(threads_share_an_endpoint_and_wait_on_one_queue) {
    constexpr std::uint64_t threads = 3;
    constexpr std::uint64_t each = 400;
    Pair pair({.threading = FI_THREAD_SAFE, .counted = FI_SEND});
    std::vector<std::uint64_t> words(threads * each, 0);
    std::atomic<std::uint64_t> received = 0;
    std::vector<std::jthread> all;
    for (std::uint64_t thread = 0; thread < threads; ++thread) {
        all.emplace_back([&, thread] {
            for (std::uint64_t tag = thread * each; tag < (thread + 1) * each; ++tag) {
                const std::uint64_t word = tag + 1;
                POST(fi_tinject(pair.one.ep, &word, sizeof word, 0, tag));
                if (tag % 100 == 0) {
                    std::this_thread::sleep_for(2ms); // So that the others fall asleep.
                }
            }
        });
        all.emplace_back([&, thread] {
            for (std::uint64_t tag = thread * each; tag < (thread + 1) * each; ++tag) {
                fi_cq_tagged_entry entry{};
                POST(fi_trecv(pair.two.ep, &words[tag], 8, nullptr, 0, tag, 0, &words[tag]));
                CHECK_EQUAL(fi_cq_sread(pair.two.cq, &entry, 1, nullptr, -1), 1);
                CHECK_EQUAL(*static_cast<std::uint64_t*>(entry.op_context), entry.tag + 1);
                received += entry.tag + 1;
            }
        });
    }
    CHECK_OK(fi_cntr_wait(pair.one.counter, threads * each, -1));
    all.clear();
    CHECK_EQUAL(received.load(), threads * each * (threads * each + 1) / 2);
}

namespace {

bool has_thread_named(const std::string& wanted) {
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        if (std::string name; std::ifstream(task.path() / "comm") >> name && name == wanted) {
            return true;
        }
    }
    return false;
}

} // namespace

WEFT_TEST(with_automatic_progress_a_target_need_not_poll) {
    for (const bool by_setting : {false, true}) {
        Node one;
        setenv("WEFT_PROGRESS", by_setting ? "Thread" : "caller", 1);
        Node two({.progress = by_setting ? FI_PROGRESS_MANUAL : FI_PROGRESS_AUTO});
        CHECK(has_thread_named("weft-provider"));
        two.polls = false;
        one.insert(two.name());
        std::uint64_t word = 5;
        const std::uint64_t key = fi_mr_key(two.expose(&word, sizeof word));
        for (std::uint64_t round = 0; round < 3; ++round) {
            const std::uint64_t operand = 1;
            std::uint64_t earlier = 0;
            std::this_thread::sleep_for(5ms);
            POST(fi_fetch_atomic(one.ep, &operand, 1, nullptr, &earlier, nullptr, 0, 0, key,
                                 FI_UINT64, FI_SUM, nullptr));
            one.next();
            CHECK_EQUAL(earlier, 5 + round);
        }
    }
}

// A worker that has broken down does no more than the parent's does in a child.
WEFT_TEST(reads_and_waits_tell_of_a_worker_that_can_do_no_more) {
    Pair pair({.counted = FI_RECV});
    Data in(1);
    POST(receive_tagged(pair.one, in, 7, 0));
    const pid_t child = fork();
    if (child == 0) {
        fi_cq_tagged_entry entry{};
        const bool told = fi_cq_read(pair.one.cq, &entry, 1) == -FI_EOPBADSTATE &&
                          fi_cq_sread(pair.one.cq, &entry, 1, nullptr, -1) == -FI_EOPBADSTATE &&
                          fi_cntr_wait(pair.one.counter, 1, -1) == -FI_EOPBADSTATE;
        std::_Exit(told ? 0 : 1); // Not _exit: see test/asan/leak_check.cpp.
    }
    int status = -1;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
    POST(fi_tinject(pair.two.ep, "x", 1, 0, 7));
    CHECK_EQUAL(pair.one.next().tag, 7U);
}

WEFT_TEST(the_providers_thread_sleeps_beside_a_worker_that_has_broken_down) {
    Node victim({.progress = FI_PROGRESS_AUTO});
    victim.polls = false;
    // The provider's thread, which has memory, may be the one that meets a newcomer.
    const auto breaks_down_at_a_newcomer = [&] {
        Node newcomer;
        newcomer.insert(victim.name());
        fi_cq_tagged_entry entry{};
        const auto end = std::chrono::steady_clock::now() + 100ms;
        for (bool has_sent = false; std::chrono::steady_clock::now() < end;) {
            has_sent = has_sent || fi_tinject(newcomer.ep, "x", 1, 0, 7) == 0;
            if (starved([&] { return fi_cq_read(victim.cq, &entry, 1); }) == -FI_EIO) {
                return true;
            }
        }
        return false;
    };
    wait_until(breaks_down_at_a_newcomer, "the worker to break down");
    const double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    std::this_thread::sleep_for(300ms);
    CHECK(seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before < 0.05);
    fid* queue = &victim.cq->fid;
    CHECK_FAILS(FI_EAGAIN, fi_trywait(victim.fabric, &queue, 1)); // The program must not sleep.
}

WEFT_TEST(a_killed_peer_fails_all_that_waits_for_it) {
    run_processes(2, [](Process& process) {
        Node node({.mr_mode = 0, .counted = FI_READ | FI_WRITE});
        std::uint64_t word = 0;
        node.expose(&word, sizeof word, 7);
        node.insert(process.exchange(node.name()));
        POST(fi_tinject(node.ep, "", 1, 0, 99));
        process.quiet_barrier();
        if (process.index() == 1) {
            process.await_death();
        }
        std::array<char, 6> contexts{};
        Data data(4 << 20);
        const Data small(8);
        POST(fi_trecv(node.ep, &word, 8, nullptr, 0, 1, 0, &contexts[0]));
        POST(send_tagged(node, data, 2, FI_MATCH_COMPLETE, &contexts[1]));
        POST(send_tagged(node, small, 3, FI_DELIVERY_COMPLETE, &contexts[2]));
        POST(fi_atomic(node.ep, &word, 1, nullptr, 0, 0, 7, FI_UINT64, FI_SUM, &contexts[3]));
        POST(fi_read(node.ep, &word, 8, nullptr, 0, 0, 7, &contexts[4]));
        POST(fi_trecv(node.ep, &word, 8, nullptr, FI_ADDR_UNSPEC, 1, 0, &contexts[5]));
        // More than a ring or a socket takes. They have no context, so they fail without entries.
        for (int count = 0; count < 3000; ++count) {
            POST(fi_tinject(node.ep, data.data(), 4000, 0, 4));
        }
        node.check_quiet();
        process.kill(1);
        CHECK_FAILS(FI_EAVAIL, fi_cntr_wait(node.counter, 2, 20000));
        for (int failed = 0; failed < 5; ++failed) {
            const fi_cq_err_entry failure = node.next_failure();
            CHECK_EQUAL(failure.err, FI_ECONNRESET);
            ++*static_cast<char*>(failure.op_context);
        }
        node.check_quiet();
        CHECK(contexts == std::array<char, 6>{1, 1, 1, 1, 1, 0});
        CHECK_EQUAL(fi_cntr_readerr(node.counter), 2U);
        CHECK_FAILS(FI_ECONNRESET, fi_tinject(node.ep, "", 1, 0, 0));
    });
}

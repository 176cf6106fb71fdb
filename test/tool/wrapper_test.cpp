// The C++ wrappers, built as C++17 on the installed headers.

#include "common/peer.hpp"
#include "support/harness.hpp"

#include <weft/channel.hpp>
#include <weft/collective.hpp>

#include <poll.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <type_traits>

using namespace weft;

namespace {

template <typename... Owners>
constexpr bool move_only = ((std::is_nothrow_move_constructible_v<Owners> &&
                             std::is_nothrow_move_assignable_v<Owners> &&
                             !std::is_copy_constructible_v<Owners>)&&...);
static_assert(
    move_only<Context, Memory, Region, Worker, Cq, Ep, Explanation, Listener, Group, Channel>);

template <typename Action>
Error error_of(const Action& action) {
    try {
        action();
    } catch (const Error& error) {
        return error;
    }
    FAIL("nothing was thrown");
}

/// A worker with an endpoint to itself, and a region there.
struct Loop {
    Context context;
    Memory memory{context, 4096};
    Region region{context, memory};
    Worker worker{context};
    Ep ep{worker, worker.address()};

    Loop() {
        const weft_key key = region.key();
        CHECK(ep.prepare(&key, 1));
        CHECK_EQUAL(worker.cq().next().op, WEFT_OP_PREPARE);
    }
    [[nodiscard]] std::string text() const { return static_cast<const char*>(memory.get()); }
};

} // namespace

WEFT_TEST(put_reaches_a_second_process) {
    tool::PeerProcess target("target", [](tool::Channel& channel) {
        const Context context;
        const Worker worker(context);
        const Memory memory(context, 64);
        const Region region(context, memory);
        channel.send(worker.address());
        channel.send(region.key());
        while (!channel.readable()) {
            worker.wait(1);
        }
        channel.send_text(static_cast<const char*>(memory.get()));
    });
    const Context context;
    const Worker worker(context);
    const Ep ep(worker, target.channel().receive<Address>());
    CHECK(ep.put("hello", 6, target.channel().receive<weft_key>(), 0, Options().delivered()));
    CHECK_EQUAL(worker.cq().next().peer, ep.peer());
    target.channel().send(true);
    CHECK_EQUAL(target.channel().receive_text(), "hello");
    target.join();
}

WEFT_TEST(set_up_error_throws_status_and_cause) {
    const Error error = error_of([] { Context({{"STRICT", "perhaps"}}); });
    CHECK_EQUAL(error.status(), WEFT_ERR_INVALID_SETTING);
    CHECK_CONTAINS(error.what(), "WEFT_STRICT");
    CHECK_EQUAL(error_of([] { return Worker().address(); }).status(), WEFT_ERR_INVALID_HANDLE);
}

WEFT_TEST(settings_and_log_reach_the_context) {
    std::string log;
    Context made({{"TRANSPORT", "shm"}, {"strict", "y"}},
                 [&](weft_log_level, std::string_view line) { log += line; });
    const Context context = std::move(made);
    CHECK_CONTAINS(log, "WEFT_TRANSPORTS");
    std::string by_program;
    for (const weft_setting_info& setting : context.settings()) {
        by_program += std::string(setting.source) == "program" ? setting.name : "";
    }
    CHECK_EQUAL(by_program, "WEFT_STRICT");
}

WEFT_TEST(posting_error_throws_and_the_worker_goes_on) {
    const Loop loop;
    const weft_key key = loop.region.key();
    CHECK_EQUAL(error_of([&] { return loop.ep.put("far", 4, key, 4095); }).status(),
                WEFT_ERR_OUT_OF_RANGE);
    CHECK(loop.ep.put("near", 5, key));
    CHECK_EQUAL(loop.worker.cq().next().length, 5U);
    CHECK_EQUAL(loop.text(), "near");
}

WEFT_TEST(full_queue_gives_false_until_it_is_polled) {
    const Loop loop;
    const Cq cq(loop.worker, 2);
    const Ep ep(loop.worker, loop.ep.peer(), cq);
    int accepted = 0;
    for (; ep.put("x", 1, loop.region.key()); loop.worker.progress()) {
        CHECK(++accepted < 1000);
    }
    for (; accepted > 0; --accepted) {
        CHECK_EQUAL(cq.next().op, WEFT_OP_PUT);
    }
    CHECK(ep.put("x", 1, loop.region.key()));
}

WEFT_TEST(options_reach_the_operation) {
    const Loop loop;
    const Cq cq(loop.worker);
    std::uint64_t counter = 0;
    int request = 0;
    CHECK(loop.ep.put("quiet", 6, loop.region.key(), 0,
                      Options().silent().inject().counter(&counter).memory(WEFT_MEMORY_HOST)));
    CHECK(loop.ep.fence());
    CHECK(loop.ep.get(loop.memory.data() + 100, 6, loop.region.key(), 0,
                      Options().context(&request).cq(cq).region(loop.region)));
    CHECK(cq.next().context == &request);
    CHECK_EQUAL(std::memcmp(loop.memory.data() + 100, "quiet", 6), 0);
    CHECK_EQUAL(counter, 1U);
    weft_completion entry{};
    CHECK_EQUAL(loop.worker.cq().poll(&entry), 0U);
}

WEFT_TEST(batches_flush_and_counters) {
    const Loop loop;
    std::string text = "abcd";
    const std::array<weft_segment, 2> swapped = {
        {{&text[0], loop.region.key(), 2, 2}, {&text[2], loop.region.key(), 0, 2}}};
    CHECK(loop.ep.put_batch(swapped.data(), swapped.size(), Options().silent()));
    CHECK(loop.worker.flush());
    CHECK_EQUAL(loop.worker.cq().next().op, WEFT_OP_FLUSH);
    CHECK_EQUAL(loop.text(), "cdab");
    CHECK_EQUAL(loop.worker.counters().at(0).bytes, 4U);

    loop.context.copy(loop.memory.get(), "1234", 4);
    CHECK(loop.ep.get_batch(swapped.data(), swapped.size()));
    CHECK_EQUAL(loop.worker.cq().next().op, WEFT_OP_GET);
    CHECK_EQUAL(text, "3412");
}

WEFT_TEST(receive_matches_by_tag_mask_and_space) {
    const Loop loop;
    const Options quiet = Options().silent().inject();
    CHECK(loop.ep.send("other", 6, 0x12, Options(quiet).tag_space(1)));
    CHECK(loop.ep.send("wrong", 6, 0x22, quiet));
    CHECK(loop.ep.send("right", 6, 0x13, Options(quiet).immediate(99)));
    CHECK(loop.worker.recv(loop.memory.get(), 64, {0x10, 0xf0, loop.ep.peer()}));
    const weft_completion entry = loop.worker.cq().next();
    CHECK_EQUAL(entry.tag, 0x13U);
    CHECK_EQUAL(entry.immediate, 99U);
    CHECK_EQUAL(loop.text(), "right");
    CHECK(!loop.worker.peek({0x12}));
    CHECK_EQUAL(loop.worker.peek({0x12}, 0, 1).value().length, 6U);
}

WEFT_TEST(lists_claims_and_cancelling) {
    const Loop loop;
    std::string text = "abcd";
    const std::array<weft_piece, 2> swapped = {{{&text[2], 2}, {&text[0], 2}}};
    const auto next_claim = [&] {
        std::optional<weft_message_info> found;
        while (!(found = loop.worker.peek({1}, WEFT_PEEK_CLAIM))) {
        }
        return found->claim;
    };
    CHECK(loop.ep.send_list(swapped.data(), 2, 1, Options().silent()));
    CHECK(loop.worker.recv_claimed(next_claim(), loop.memory.get(), 64));
    loop.worker.cq().next();
    CHECK_EQUAL(loop.text(), "cdab");

    CHECK(loop.ep.send("1234", 4, 1, Options().silent()));
    CHECK(loop.worker.recv_claimed_list(next_claim(), swapped.data(), 2));
    loop.worker.cq().next();
    CHECK_EQUAL(text, "3412");

    CHECK(loop.ep.send("gone", 4, 1, Options().synchronous()));
    loop.worker.discard(next_claim());
    CHECK_EQUAL(loop.worker.cq().next().op, WEFT_OP_SEND);

    CHECK(loop.worker.recv_list(swapped.data(), 2, {1}, Options().context(&text)));
    CHECK(loop.worker.cancel(&text));
    CHECK(!loop.worker.cancel(&text));
    CHECK_EQUAL(error_of([&] { loop.worker.cq().next(); }).status(), WEFT_ERR_CANCELED);
}

WEFT_TEST(multi_receive_ends_at_its_least_free_space) {
    const Loop loop;
    CHECK(loop.worker.recv(loop.memory.get(), 10, {1}, Options().multi_recv(5)));
    for (const char* part : {"one", "two"}) {
        CHECK(loop.ep.send(part, 3, 1, Options().silent()));
        CHECK_EQUAL(loop.worker.cq().next().op, WEFT_OP_RECV_PART);
    }
    CHECK_EQUAL(loop.worker.cq().next().length, 6U);
    CHECK_EQUAL(loop.text(), "onetwo");
}

WEFT_TEST(any_callable_handles_active_messages) {
    const Loop loop;
    std::string seen;
    const auto handler = [&](const weft_am& message) {
        seen.append(static_cast<const char*>(message.header), message.header_length);
        seen.append(static_cast<const char*>(message.payload), message.length);
    };
    loop.worker.set_am_handler(3, handler);
    CHECK(loop.ep.am_send(3, "head", 4, "body", 4, Options().silent()));
    while (seen.empty()) {
        loop.worker.progress();
    }
    loop.worker.remove_am_handler(3);
    CHECK(loop.ep.am_send(3, "no", 2, "more", 4, Options().silent()));
    while (loop.worker.progress() != 0) {
    }
    CHECK_EQUAL(seen, "headbody");
}

WEFT_TEST(atomics_and_signals) {
    const Loop loop;
    const weft_key key = loop.region.key();
    const auto* word = static_cast<const std::uint64_t*>(loop.memory.get()) + 1;
    const Ep ordered(loop.worker, loop.ep.peer(), loop.worker.cq(), WEFT_EP_ORDERED_ATOMICS);
    std::uint64_t before = 0;
    CHECK(ordered.atomic(WEFT_ATOMIC_ADD, WEFT_TYPE_UINT64, 5, 0, nullptr, key, 8,
                         Options().silent()));
    CHECK(ordered.atomic(WEFT_ATOMIC_COMPARE_SWAP, WEFT_TYPE_UINT64, 7, 5, &before, key, 8));
    loop.worker.cq().next();
    CHECK_EQUAL(before, 5U);
    CHECK_EQUAL(*word, 7U);

    CHECK(loop.ep.put("x", 1, key, 0, Options().signal_add(key, 8, 2)));
    loop.worker.cq().next();
    CHECK_EQUAL(*word, 9U);
    CHECK(loop.ep.put("x", 1, key, 0, Options().signal_set(key, 8, 2)));
    loop.worker.cq().next();
    CHECK_EQUAL(*word, 2U);
}

WEFT_TEST(owners_release_what_they_own) {
    Loop loop;
    const weft_key key = loop.region.key();
    void* address = loop.memory.get();
    CHECK_EQUAL(loop.context.query(address).first, WEFT_MEMORY_SHARED);
    loop.region = Region();
    const Error error = error_of([&] {
        CHECK(loop.ep.put("x", 1, key));
        loop.worker.cq().next();
    });
    CHECK_EQUAL(error.status(), WEFT_ERR_INVALID_KEY);
    loop.memory = Memory();
    CHECK_EQUAL(loop.memory.size(), 0U);
    CHECK(weft_mem_free(loop.context.get(), address) != WEFT_OK);
}

WEFT_TEST(region_deregisters_through_a_queue) {
    Loop loop;
    CHECK(loop.region.deregister(Options().cq(loop.worker.cq())));
    CHECK(!loop.region);
    CHECK_EQUAL(loop.worker.cq().next().op, WEFT_OP_DEREGISTER);
}

WEFT_TEST(explain_waits_for_the_connection) {
    const Context context;
    const Worker worker(context);
    const Worker other(context);
    const Explanation explanation = Ep(worker, other.address()).explain();
    const weft_candidate best = explanation.candidates().at(0);
    CHECK((best.flags & WEFT_CANDIDATE_CHOSEN) != 0);
    CHECK_CONTAINS(explanation.text(), best.transport);
}

WEFT_TEST(explain_waits_for_the_members_of_a_group) {
    const Context context({{"COLLECTIVE_ALGORITHM", "ring"}});
    const Worker worker(context);
    const Worker other(context, WEFT_WORKER_PROGRESS_THREAD);
    const std::vector<Address> members{worker.address(), other.address()};
    Group group;
    group = Group(worker, members);
    CHECK(!Explanation(group.get(), {}));

    const Group others(other, members);
    weft_explain_params params{};
    params.op = WEFT_OP_BROADCAST;
    const Explanation explanation = group.explain(params);
    CHECK_EQUAL(std::string(explanation.candidates().at(0).protocol), "ring");
    CHECK_CONTAINS(explanation.text(), "broadcast among 2 ranks");
    params.op = WEFT_OP_PUT;
    CHECK_EQUAL(error_of([&] { return group.explain(params); }).status(),
                WEFT_ERR_INVALID_ARGUMENT);
}

WEFT_TEST(a_channel_explains_its_path) {
    const Context context({{"DEVICE_PATH", "proxy"}});
    const Memory memory(context, 64);
    const Region region(context, memory);
    const Worker worker(context, WEFT_WORKER_PROGRESS_THREAD);
    weft_channel_params params{};
    params.flags = WEFT_CHANNEL_HOST;
    params.local = region.get();
    params.key = region.key();
    const Channel channel(Ep(worker, worker.address()), params);
    const auto [protocol, transport] = channel.path();
    CHECK_EQUAL(protocol, "proxy");
    CHECK_CONTAINS(channel.explain().text(), "proxy over " + transport);
    CHECK_EQUAL(error_of([] { return Channel().path(); }).status(), WEFT_ERR_INVALID_HANDLE);
}

WEFT_TEST(a_saved_calibration_reaches_a_later_context) {
    std::string folder = std::filesystem::temp_directory_path() / "weft-wrapper-XXXXXX";
    CHECK(mkdtemp(folder.data()) != nullptr);
    const std::string file = folder + "/times";
    const std::vector<weft_setting> settings{
        {"CALIBRATION", file.c_str()}, {"TRANSPORTS", "shm"}, {"LOG", "error"}};
    tool::PeerProcess peer("peer", [](tool::Channel& channel) {
        const Context context;
        const Worker worker(context);
        channel.send(worker.address());
        while (!channel.readable()) {
            worker.wait(1);
        }
    });
    const auto address = peer.channel().receive<Address>();
    {
        const Context context(settings);
        const Worker worker(context);
        const Ep ep(worker, address);
        CHECK_EQUAL(ep.save_calibration({}), file);
        const Explanation explanation = ep.explain();
        const weft_candidate only = explanation.candidates().at(0);
        const weft_timing timing{WEFT_OP_PUT,
                                 WEFT_MEMORY_HOST,
                                 WEFT_MEMORY_HOST,
                                 0,
                                 only.protocol,
                                 only.transport,
                                 only.device,
                                 8,
                                 7,
                                 7};
        CHECK_EQUAL(ep.save_calibration({timing}), file);
    }
    const Context context(settings);
    const Worker worker(context);
    const Explanation explanation = Ep(worker, address).explain();
    std::filesystem::remove_all(folder);
    CHECK((explanation.candidates().at(0).flags & WEFT_CANDIDATE_MEASURED) != 0);
    peer.join();
}

WEFT_TEST(hardware_counters_are_those_of_the_c_call) {
    const Context context;
    const int count =
        weft_context_hardware_counters(context.get(), nullptr, 0, sizeof(weft_hardware_counter));
    CHECK_EQUAL(static_cast<int>(context.hardware_counters().size()), count);
}

WEFT_TEST(wake_makes_the_armed_descriptor_readable) {
    const Context context;
    const Worker worker(context);
    pollfd watched{worker.fd(), POLLIN, 0};
    while (!worker.arm()) {
        worker.progress();
    }
    worker.wake();
    CHECK_EQUAL(poll(&watched, 1, 10'000), 1);
}

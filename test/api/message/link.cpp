#include "api/message/link.hpp"

#include <fstream>

namespace weft::test {
namespace {

using ProtocolScenario = void (*)(Link&, weft_memory_kind);

std::string present_protocol;

std::vector<std::pair<const char*, ProtocolScenario>>& protocol_scenarios() {
    static std::vector<std::pair<const char*, ProtocolScenario>> all;
    return all;
}

} // namespace

void need_messages() {
    if (!transport_allowed("tcp") && !transport_allowed("verbs") && !transport_allowed("ofi")) {
        need_transport("shm");
    }
}

bool can_lend(weft_memory_kind kind) {
    if (needs_gpu(kind)) {
        return processes_share_host() && transport_allowed("cuda_ipc");
    }
    int ptrace_scope = 0;
    std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> ptrace_scope;
    return processes_share_host() && transport_allowed("cma") && ptrace_scope == 0;
}

std::vector<Forced> forced_protocols() {
    const auto rendezvous = [](const char* protocol, const char* runt) {
        return Settings{
            {"RNDV_THRESHOLD", "1000"}, {"RNDV_PROTOCOL", protocol}, {"RUNT_SIZE", runt}};
    };
    return {{"pipelined", {{"RNDV_THRESHOLD", "1G"}}},
            {"read", rendezvous("read", "0")},
            {"write", rendezvous("write", "0")},
            {"halves", rendezvous("halves", "0")},
            {"stream", rendezvous("stream", "0")},
            {"runt-read", rendezvous("read", "40000")},
            {"runt-write", rendezvous("write", "40000")},
            {"runt-halves", rendezvous("halves", "40000")},
            {"runt-stream", rendezvous("stream", "40000")}};
}

Link::Link(Rank& its_rank, weft_worker* second)
    : rank(its_rank), sends(rank.index() == 0), receives(rank.index() == rank.count() - 1) {
    if (second != nullptr) {
        WorkerAddress address{};
        std::size_t length = address.size();
        CHECK_OK(weft_worker_address(second, address.data(), &length));
        ep = rank.connect(address);
    } else if (sends) {
        ep = rank.ep(rank.count() - 1);
    }
    if (receives) {
        receiver = second != nullptr ? second : rank.worker;
        CHECK_OK(weft_cq_create(receiver, nullptr, &queue));
    }
}

void Link::send(const void* buffer, std::size_t length, std::uint64_t tag, weft_op_params params,
                Where where) {
    params = sized(params);
    params.context = params.context != nullptr ? params.context : as_context(tag);
    if (sends) {
        rank.post(CALL(weft_send(ep, buffer, length, tag, &params)), where);
    }
}

void Link::receive(void* buffer, std::size_t length, std::uint64_t tag, weft_op_params params,
                   std::uint64_t mask, Where where) {
    params = sized(params);
    params.context = params.context != nullptr ? params.context : as_context(tag);
    params.cq = queue;
    if (receives) {
        rank.post(CALL(weft_recv(receiver, buffer, length, WEFT_ANY_PEER, tag, mask, &params)),
                  where);
    }
}

weft_message_info Link::await_message(std::uint64_t tag, std::uint32_t flags, Where where) {
    weft_message_info info{};
    const auto params = sized(weft_peek_params{.flags = flags});
    const auto is_there = [&] {
        const int found =
            weft_peek(receiver, WEFT_ANY_PEER, tag, WEFT_EXACT_TAG, &params, &info, sizeof info);
        check_ok(found, "weft_peek", where);
        return found == 1;
    };
    if (receives) {
        rank.poll_until(is_there, "the message with tag " + show(tag), where);
    }
    return info;
}

void Link::pass(const Buffer& buffer, std::size_t length, weft_op_params send_params, Where where) {
    const std::uint64_t seed = 1'000 + ++passes_;
    buffer.fill(sends ? seed : 0);
    if (sends) {
        send(buffer.data(), length, seed, send_params, where);
        CHECK_EQUAL(sent(where).length, length);
    } else {
        receive(buffer.data(), buffer.size(), seed, {}, WEFT_EXACT_TAG, where);
        CHECK_EQUAL(received(where).length, length);
        check_contents(buffer, 0, {{0, length, seed}}, where);
    }
    rank.barrier(where);
}

void run_link(const Settings& settings, const std::function<void(Link&)>& part, Where where) {
    need_messages();
    const auto play = [&](Rank& rank) {
        Link link(rank);
        part(link);
    };
    run_ranks(2, {.settings = settings}, play, where);
}

void run_each_protocol(weft_memory_kind kind, const std::function<void(Link&)>& part, Where where) {
    need_messages();
    std::vector<Forced> all = forced_protocols();
    all.push_back({"the defaults", {}});
    std::erase_if(all, [&](const Forced& forced) { // GPUs have no halves.
        return needs_gpu(kind) && std::string_view(forced.name).ends_with("halves");
    });
    const auto play = [&](const Process& process) {
        for (const Forced& forced : all) {
            set_subject(present_protocol = forced.name);
            Rank rank(process, {.settings = forced.settings}, where);
            Link link(rank);
            part(link);
            rank.barrier(where);
        }
    };
    run_processes(2, play, where);
}

void check_contents(const Buffer& buffer, std::uint64_t seed, std::vector<Patch> patches,
                    Where where) {
    if (buffer.kind() <= WEFT_MEMORY_PINNED) {
        buffer.check_all(seed, std::move(patches), where);
        return;
    }
    const Buffer copy(WEFT_MEMORY_HOST, buffer.size());
    buffer.read(0, copy.data(), copy.size());
    copy.check_all(seed, std::move(patches), where);
    buffer.check_guards(where);
}

bool add_for_host_and_gpu(const std::string& name, void (*body)(weft_memory_kind)) {
    constexpr int seconds = 120;
    const auto on_gpu = [body] {
        need_gpus();
        body(WEFT_MEMORY_CUDA);
    };
    add_test(
        name, [body] { body(WEFT_MEMORY_HOST); }, seconds);
    return add_test("gpu_" + name, on_gpu, seconds);
}

bool add_for_each_protocol(const char* name, ProtocolScenario scenario) {
    protocol_scenarios().emplace_back(name, scenario);
    const auto on_host = [scenario] {
        run_each_protocol(WEFT_MEMORY_HOST, [&](Link& link) { scenario(link, WEFT_MEMORY_HOST); });
    };
    return add_test(name, on_host, 120);
}

WEFT_TEST_WITHIN(gpu_all_scenarios_of_messages_by_each_protocol, 300) {
    need_gpus();
    run_each_protocol(WEFT_MEMORY_CUDA, [](Link& link) {
        for (const auto& [name, scenario] : protocol_scenarios()) {
            set_subject(present_protocol + ", " + name);
            scenario(link, WEFT_MEMORY_CUDA);
            link.rank.barrier();
        }
    });
}

} // namespace weft::test

// What the tests of messages share: a link from a sending worker to a receiving one, wherever the
// two are, and the settings that force each protocol. Every test's name contains "message".
#pragma once

#include "api/scenario.hpp"

#include <optional>

namespace weft::test {

using Settings = std::vector<std::pair<std::string, std::string>>;

/// Skips the test unless a transport carries messages between processes.
void need_messages();
/// Whether two processes can read and write each other's unregistered memory of this kind.
bool can_lend(weft_memory_kind kind);

/// Settings under which every message of 1,000 bytes or more takes one protocol, where it works.
struct Forced {
    const char* name;
    Settings settings;
};
std::vector<Forced> forced_protocols();

/// Rank 0 sends and the last rank receives; they are one where there is only one. Both call every
/// member, and each does its part. Receives complete on a queue of their own.
class Link {
public:
    /// With `second`, a worker that the only rank polls as a neighbour, that one receives.
    explicit Link(Rank& its_rank, weft_worker* second = nullptr);

    /// These post one operation, whose context is its tag unless the options give another.
    void send(const void* buffer, std::size_t length, std::uint64_t tag, weft_op_params params = {},
              Where where = {});
    void receive(void* buffer, std::size_t length, std::uint64_t tag, weft_op_params params = {},
                 std::uint64_t mask = WEFT_EXACT_TAG, Where where = {});

    /// Polls until a message with this tag waits for a receive.
    weft_message_info await_message(std::uint64_t tag, std::uint32_t flags = 0, Where where = {});

    /// The next entry of the sender, and of the receiver; both are successes.
    Entry sent(Where where = {}) { return rank.expect(WEFT_OP_SEND, nullptr, where); }
    Entry received(Where where = {}) { return rank.expect(WEFT_OP_RECV, queue, where); }

    /// One whole message, from the start of one buffer to the start of the other, checked.
    void pass(const Buffer& buffer, std::size_t length, weft_op_params send_params = {},
              Where where = {});

    Rank& rank;
    const bool sends;
    const bool receives;
    weft_ep* ep = nullptr;
    weft_worker* receiver = nullptr;
    weft_cq* queue = nullptr;

private:
    std::uint64_t passes_ = 0;
};

/// Runs `part` on a link between two processes.
void run_link(const Settings& settings, const std::function<void(Link&)>& part, Where where = {});

/// Runs `part` once for the defaults and once for each forced protocol, in one pair of processes.
void run_each_protocol(weft_memory_kind kind, const std::function<void(Link&)>& part,
                       Where where = {});

/// `Buffer::check_all` with a single copy from the GPU.
void check_contents(const Buffer& buffer, std::uint64_t seed, std::vector<Patch> patches = {},
                    Where where = {});

/// Registers `name` for host memory and `gpu_name` for cuda memory.
bool add_for_host_and_gpu(const std::string& name, void (*body)(weft_memory_kind));

/// Registers `name` for host memory, by each protocol. For cuda memory all such scenarios run in
/// one test, since a CUDA context takes up to a second to make; so each leaves no message behind.
bool add_for_each_protocol(const char* name, void (*scenario)(Link&, weft_memory_kind));

} // namespace weft::test

#define WEFT_TEST_EACH_PROTOCOL(name)                                                             \
    static void scenario_##name(::weft::test::Link& link, weft_memory_kind kind);                 \
    static const bool added_##name = ::weft::test::add_for_each_protocol(#name, scenario_##name); \
    static void scenario_##name(::weft::test::Link& link, weft_memory_kind kind)

#define WEFT_TEST_HOST_AND_GPU(name)                                                         \
    static void body_##name(weft_memory_kind kind);                                          \
    static const bool added_##name = ::weft::test::add_for_host_and_gpu(#name, body_##name); \
    static void body_##name(weft_memory_kind kind)

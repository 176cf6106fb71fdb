// Allocations that fail on a service thread, wherever it is. This program has its own operator new.
#include "support/side.hpp"

#include <sys/prctl.h>

#include <atomic>
#include <climits>
#include <cstdlib>
#include <optional>

namespace weft::test {
namespace {

std::atomic<std::ptrdiff_t> live_blocks{0};
std::atomic<int> to_skip{0};
std::atomic<int> to_fail{0};
std::atomic<int> failed{0};

bool is_to_fail() {
    if (to_fail <= 0) {
        return false;
    }
    std::array<char, 16> name{};
    prctl(PR_GET_NAME, name.data());
    if (std::string_view(name.data()) != "weft-service" || to_skip-- > 0 || to_fail-- <= 0) {
        return false;
    }
    ++failed;
    return true;
}

/// While it lives, the service threads get `skipped` allocations, and then miss `count`.
class Shortage {
public:
    Shortage(int skipped, int count) {
        failed = 0;
        to_skip = skipped;
        to_fail = count;
    }
    Shortage(const Shortage&) = delete;
    Shortage& operator=(const Shortage&) = delete;
    ~Shortage() { to_fail = 0; }
};

/// Runs the scenario with a shortage at each allocation in turn, until it has no more.
void try_each_allocation(const std::function<void(int skipped)>& scenario) {
    set_subject("no shortage");
    scenario(INT_MAX);
    const std::size_t descriptors = open_descriptors();
    int skipped = 0;
    do {
        set_subject("allocation " + show(skipped));
        const std::ptrdiff_t blocks = live_blocks;
        scenario(skipped++);
        CHECK_EQUAL(live_blocks.load(), blocks);
        CHECK_EQUAL(open_descriptors(), descriptors);
    } while (failed > 0);
    CHECK(skipped > 1);
}

bool works(const Entry& entry) {
    if (entry.status != WEFT_OK) {
        CHECK(failed > 0);
        CHECK(entry.status == WEFT_ERR_NO_MEMORY || entry.status == WEFT_ERR_PEER_LOST);
    }
    return entry.status == WEFT_OK;
}

Entry get(Side& side, weft_ep* ep, const Buffer& local, weft_key key) {
    return side.outcome(CALL(weft_get(ep, local.data(), local.size(), key, 0, nullptr)));
}

/// A visit, a meeting, a look-up and a withdrawal: each must end, and the two can meet again.
void meet_and_part(const Setup& setup, int skipped) {
    constexpr const char* secret = "a secret for this test alone";
    Side client(setup);
    Side server(setup);
    client.neighbours = {server.worker};
    const auto listening = sized(weft_listener_params{.secret = secret});
    weft_listener* listener = nullptr;
    CHECK_OK(weft_listener_create(server.worker, "127.0.0.1:0", &listening, &listener));
    const std::string place = "127.0.0.1:" + show(weft_listener_port(listener));
    const Window first = server.window(WEFT_MEMORY_SHARED, 64, 1);
    const Window second = server.window(WEFT_MEMORY_SHARED, 64, 2);
    const Buffer local(WEFT_MEMORY_HOST, 64);
    {
        const Shortage shortage(skipped, 1);
        const auto params = sized(weft_connect_params{.secret = secret, .timeout_ms = -1});
        if (works(
                client.outcome(CALL(weft_worker_connect(client.worker, place.c_str(), &params)))) &&
            works(get(client, client.connect(server.address()), local, first.key))) {
            local.check_all(1);
        }
        const auto to_queue = sized(weft_op_params{.cq = server.cq()});
        CHECK_OK(weft_region_deregister(first.take_region(), &to_queue));
        server.expect(WEFT_OP_DEREGISTER);
    }
    client.poll_until(
        [&] { return works(get(client, client.connect(server.address()), local, second.key)); },
        "a new connection");
    local.check_all(2);
}

} // namespace

WEFT_TEST_WITHIN(neighbours_get_over_each_failed_allocation_of_wire_up, 300) {
    const Setup setup{{{"TRANSPORTS", "shm"}}};
    try_each_allocation([&](int skipped) { meet_and_part(setup, skipped); });
}

WEFT_TEST_WITHIN(peers_over_tcp_get_over_each_failed_allocation_of_wire_up, 300) {
    const Setup setup{{{"TRANSPORTS", "tcp"}}};
    try_each_allocation([&](int skipped) { meet_and_part(setup, skipped); });
}

WEFT_TEST_WITHIN(a_neighbour_without_a_channel_hears_that_it_has_been_given_up, 300) {
    const Setup setup{{{"TRANSPORTS", "shm"}, {"CHANNEL_IDLE_TIME", "1ms"}}};
    try_each_allocation([&](int skipped) {
        Side side(setup);
        Side target(setup);
        side.neighbours = {target.worker};
        const Window window = target.window(WEFT_MEMORY_SHARED, 64, 1);
        const Buffer local(WEFT_MEMORY_HOST, 64);
        const std::size_t unconnected = open_descriptors();
        weft_ep* ep = side.connect(target.address());
        weft_ep* back = target.connect(side.address());
        side.prepare(ep);
        target.prepare(back);
        side.poll_until([&] { return open_descriptors() <= unconnected; }, "the channels to close");
        CHECK_OK(weft_recv(target.worker, nullptr, 0, weft_ep_peer(back), 0, 0, nullptr));

        const Shortage shortage(skipped, 1);
        if (works(get(side, ep, local, window.key))) {
            works(side.outcome(CALL(weft_send(ep, nullptr, 0, 0, nullptr))));
        }
        works(target.next());
    });
}

WEFT_TEST(a_lasting_shortage_holds_up_no_closing_and_no_error_once_it_is_over) {
    for (const char* transport : {"shm", "tcp"}) {
        const Setup setup{{{"TRANSPORTS", transport}}};
        Side side(setup);
        std::optional<Side> target(std::in_place, setup);
        weft_ep* ep = side.connect(target->address());
        side.prepare(ep);
        CHECK_OK(weft_recv(side.worker, nullptr, 0, weft_ep_peer(ep), 0, 0, nullptr));
        {
            const Shortage shortage(0, INT_MAX);
            target.reset();
            wait_until([] { return failed > 20; }, "the loss to be tried again and again");
        }
        CHECK(!works(side.next()));
    }
}

} // namespace weft::test

[[gnu::noinline]] void* operator new(std::size_t size) {
    void* memory = weft::test::is_to_fail() ? nullptr : std::malloc(size);
    if (memory == nullptr) {
        throw std::bad_alloc();
    }
    ++weft::test::live_blocks;
    return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
    weft::test::live_blocks -= memory != nullptr ? 1 : 0;
    std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept {
    operator delete(memory);
}

// What the protocol layer does with network adapters, on the double in rails.cpp: striping, local
// registrations, native atomics, immediates, and the choice of the adapter that is nearest a GPU.
#include "adapter/set_up.hpp"
#include "cuda/gpu.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <tuple>

#include <unistd.h>

namespace weft::test {
namespace {

/// Two contexts that poll each other.
struct Pair {
    explicit Pair(const Settings& settings = {})
        : near(on_rails(settings)), far(on_rails(settings)) {
        near.neighbours = {far.worker};
        far.neighbours = {near.worker};
        ep = near.connect(far.address());
    }

    [[nodiscard]] std::uint64_t counted(const std::string& device, const std::string& name) const {
        std::array<weft_hardware_counter, 64> all{};
        const int count =
            weft_context_hardware_counters(near.context, all.data(), all.size(), sizeof all[0]);
        std::uint64_t total = 0;
        for (int index = 0; index < count; ++index) {
            const bool wanted =
                (device.empty() || device == all[index].device) && name == all[index].name;
            total += wanted ? all[index].value : 0;
        }
        return total;
    }

    Side near;
    Side far;
    weft_ep* ep;
};

void check_shares(const Pair& pair, std::uint64_t total) {
    CHECK_EQUAL(pair.counted("", "bytes"), total);
    for (const auto& [rail, fifths] : {std::pair("rail0", 2), {"rail1", 1}, {"rail2", 2}}) {
        const std::uint64_t carried = pair.counted(rail, "bytes");
        CHECK(carried > total * fifths / 5 - 32 * kib && carried < total * fifths / 5 + 32 * kib);
    }
}

WEFT_TEST(a_long_put_get_and_batch_are_striped_by_bandwidth) {
    Pair pair;
    constexpr std::size_t size = 5 * mib + 3;
    const Window window = pair.far.window(WEFT_MEMORY_HOST, size, 1);
    const Window local = pair.near.window(WEFT_MEMORY_HOST, size, 2);
    pair.near.put(pair.ep, local.data(), size, window.key);
    window.check_all(2);
    window.fill(3);
    pair.near.get(pair.ep, local.data(), size, window.key);
    local.check_all(3);
    local.fill(4);
    auto* bytes = reinterpret_cast<char*>(local.data());
    const weft_segment segments[] = {{bytes, window.key, 0, mib + 1},
                                     {bytes + mib + 1, window.key, mib + 1, size - mib - 1}};
    pair.near.post(CALL(weft_put_batch(pair.ep, segments, 2, sizeof segments[0], nullptr)));
    pair.near.expect(WEFT_OP_PUT);
    window.check_all(4);
    check_shares(pair, 3 * size);
    CHECK_EQUAL(pair.near.counted({.protocol = "striped"}).bytes, 3 * size);
}

WEFT_TEST(a_short_put_takes_one_rail_and_so_does_any_if_told) {
    for (const std::size_t size : {4 * kib, 4 * mib}) {
        Pair pair(Settings{{"MAX_RAILS", size < mib ? "4" : "1"}});
        const Window window = pair.far.window(WEFT_MEMORY_HOST, size, 1);
        const Window local = pair.near.window(WEFT_MEMORY_HOST, size, 2);
        pair.near.put(pair.ep, local.data(), size, window.key);
        window.check_all(2);
        CHECK_EQUAL(pair.counted("rail0", "bytes"), pair.counted("", "bytes"));
    }
}

WEFT_TEST(a_named_region_is_registered_once_on_each_rail) {
    Pair pair;
    const Window window = pair.far.window(WEFT_MEMORY_HOST, mib, 1);
    const Window local = pair.near.window(WEFT_MEMORY_HOST, mib, 2);
    const auto params = sized(weft_op_params{.region = *local.region});
    for (int round = 0; round < 3; ++round) {
        pair.near.post(CALL(weft_put(pair.ep, local.data(), mib, window.key, 0, &params)));
        pair.near.expect(WEFT_OP_PUT);
    }
    window.check_all(2);
    CHECK_EQUAL(pair.counted("", "unregistered"), 0U);
    CHECK_EQUAL(pair.counted("", "registered"), 6U);
    CHECK_OK(weft_region_deregister(local.take_region(), nullptr));
    CHECK_EQUAL(pair.counted("", "deregistered"), 3U);
}

WEFT_TEST(a_long_message_is_striped_and_its_registrations_end_with_it) {
    constexpr std::size_t size = 5 * mib + 1;
    std::uint64_t total = 0;
    for (const char* protocol : {"read", "write"}) {
        for (const std::size_t runt : {0, 5000}) {
            Pair pair(Settings{{"RNDV_PROTOCOL", protocol}, {"RUNT_SIZE", std::to_string(runt)}});
            const Window from = pair.near.window(WEFT_MEMORY_HOST, size, 1);
            const Window to = pair.far.window(WEFT_MEMORY_HOST, size, 2);
            CHECK_OK(weft_recv(pair.far.worker, to.data(), size, WEFT_ANY_PEER, 0, 0, nullptr));
            pair.near.post(CALL(weft_send(pair.ep, from.data(), size, 0, nullptr)));
            pair.near.expect(WEFT_OP_SEND);
            pair.far.expect(WEFT_OP_RECV);
            to.check_all(1);
            check_shares(pair, total += size - runt);
            const Total moved = (*protocol == 'r' ? pair.far : pair.near).counted({protocol});
            CHECK(moved.count == 3 && moved.bytes == size - runt);
            CHECK_EQUAL(pair.counted("", "registered"), pair.counted("", "deregistered"));
        }
    }
}

WEFT_TEST(a_write_carries_an_immediate_that_fits) {
    Pair pair;
    const Window window = pair.far.window(WEFT_MEMORY_HOST, 100, 1);
    const Window local = pair.near.window(WEFT_MEMORY_HOST, 100, 2);
    pair.far.prepare(pair.far.connect(pair.near.address()));
    // More than one window of credit.
    for (std::uint64_t immediate = UINT32_MAX - 599; immediate <= UINT32_MAX + 1ULL; ++immediate) {
        const auto params = sized(weft_op_params{.flags = WEFT_IMMEDIATE, .immediate = immediate});
        pair.near.post(CALL(weft_put(pair.ep, local.data(), 100, window.key, 0, &params)));
        const Entry entry = pair.far.expect(WEFT_OP_NOTIFICATION);
        CHECK(entry.immediate == immediate && entry.length == 100);
        window.check_all(2);
        pair.near.expect(WEFT_OP_PUT);
    }
    CHECK_EQUAL(pair.near.counted({"notification", "immediate"}).count, 600U);
    CHECK_EQUAL(pair.near.counted({"notification", "message"}).count, 1U);
}

std::uint64_t fetch(Side& side, weft_ep* ep, weft_atomic_op op, weft_datatype type,
                    std::uint64_t operand, weft_key key, std::uint64_t offset) {
    std::uint64_t old_value = 0;
    side.post(CALL(weft_atomic(ep, op, type, operand, 7, &old_value, key, offset, nullptr)));
    side.expect(WEFT_OP_ATOMIC);
    return old_value;
}

WEFT_TEST(an_adapter_does_atomics_only_in_its_domain) {
    for (const auto& [global, flags, protocol] :
         {std::tuple<const char*, std::uint32_t, const char*>("no", 0, "emulated"),
          {"no", WEFT_REGION_ADAPTER_ATOMICS, "native"},
          {"yes", 0, "native"}}) {
        Pair pair(Settings{{"RAILS_GLOBAL_ATOMICS", global}});
        const Window window = pair.far.window(WEFT_MEMORY_HOST, 16, 1, flags);
        auto* words = reinterpret_cast<std::uint64_t*>(window.data());
        words[0] = 5;
        words[1] = 0x1'0000'0007;
        const auto step = [&](weft_atomic_op op, weft_datatype type, std::uint64_t operand,
                              std::uint64_t offset) {
            return fetch(pair.near, pair.ep, op, type, operand, window.key, offset);
        };
        CHECK_EQUAL(step(WEFT_ATOMIC_ADD, WEFT_TYPE_UINT64, 2, 0), 5U);
        CHECK_EQUAL(step(WEFT_ATOMIC_COMPARE_SWAP, WEFT_TYPE_UINT64, 12, 0), 7U);
        CHECK_EQUAL(step(WEFT_ATOMIC_XOR, WEFT_TYPE_UINT64, 5, 0), 12U);
        CHECK_EQUAL(step(WEFT_ATOMIC_COMPARE_SWAP, WEFT_TYPE_UINT32, UINT32_MAX, 8), 7U);
        CHECK_EQUAL(step(WEFT_ATOMIC_ADD, WEFT_TYPE_UINT32, 3, 8), UINT32_MAX);
        CHECK_EQUAL(step(WEFT_ATOMIC_MIN, WEFT_TYPE_INT32, UINT32_MAX, 12), 1U);
        CHECK(words[0] == 9 && words[1] == 0xffff'ffff'0000'0002);
        CHECK_EQUAL(pair.near.counted({"atomic", protocol}).count, 6U);
    }
}

WEFT_TEST(a_peer_without_the_adapter_has_the_owner_use_it) {
    Pair pair;
    Side stranger(on_rails({}, "shm"));
    stranger.neighbours = {pair.near.worker, pair.far.worker};
    pair.near.neighbours.push_back(stranger.worker);
    weft_ep* ep = stranger.connect(pair.far.address());
    // It could map this memory, and must not act on it.
    const Window window = pair.far.window(WEFT_MEMORY_SHARED, 8, 1, WEFT_REGION_ADAPTER_ATOMICS);
    auto* word = reinterpret_cast<std::uint64_t*>(window.data());
    *word = 0;
    for (int round = 0; round < 20; ++round) {
        pair.near.post(CALL(weft_atomic(pair.ep, WEFT_ATOMIC_ADD, WEFT_TYPE_UINT32, 1, 0, nullptr,
                                        window.key, 0, nullptr)));
        stranger.post(CALL(weft_atomic(ep, WEFT_ATOMIC_ADD, WEFT_TYPE_UINT32, 100, 0, nullptr,
                                       window.key, 0, nullptr)));
    }
    for (int round = 0; round < 20; ++round) {
        pair.near.expect(WEFT_OP_ATOMIC);
        stranger.expect(WEFT_OP_ATOMIC);
    }
    CHECK_EQUAL(fetch(stranger, ep, WEFT_ATOMIC_SWAP, WEFT_TYPE_UINT32, 1, window.key, 0), 2020U);
    CHECK_EQUAL(stranger.counted({"atomic", "emulated"}).count, 21U);
    CHECK_EQUAL(pair.far.counted({"atomic", "native"}).count, 21U);
    CHECK_EQUAL(pair.counted("rail0", "atomics"), pair.counted("", "atomics"));
}

/// pci-8gpu.xml with the double's GPUs in it: 0 is beside rail0, 1 beside rail1, 2 beside none.
struct Machine {
    Machine() {
        if (!gpu_missing().empty() || !gpu_is_double()) {
            skip("it needs the double of the CUDA driver, whose GPUs it places");
        }
        std::stringstream whole;
        whole << std::ifstream(std::getenv("TEST_SOURCE_DIR") +
                               std::string("/test/topology/machines/pci-8gpu.xml"))
                     .rdbuf();
        std::string text = whole.str();
        for (const auto& [from, to] : {std::pair("13", "a1"), {"83", "a2"}, {"3b", "a3"}}) {
            const std::string bus_id = std::string("0000:") + from + ":00.0";
            for (auto at = text.find(bus_id); at != std::string::npos; at = text.find(bus_id)) {
                text.replace(at + 5, 2, to);
            }
        }
        std::ofstream(file) << text;
    }
    ~Machine() { std::filesystem::remove(file); }

    const std::string file =
        std::filesystem::temp_directory_path() / ("weft-rails-" + std::to_string(getpid()));
};

WEFT_TEST(a_gpu_uses_its_nearest_adapter) {
    const Machine machine;
    Pair pair(Settings{{"TOPOLOGY_FILE", machine.file}, {"GDR_LEVEL", "SYS"}});
    const Window window = pair.far.window(WEFT_MEMORY_HOST, 2 * mib, 1);
    for (const int gpu : {0, 1}) {
        // rail1 is the slower, which does not matter beside the distance.
        const Buffer local = pair.near.buffer(WEFT_MEMORY_CUDA, 2 * mib, {.device = gpu});
        local.fill(2 + gpu);
        pair.near.put(pair.ep, local.data(), 2 * mib, window.key);
        window.check_all(2 + gpu);
        CHECK_EQUAL(pair.counted("rail" + std::to_string(gpu), "bytes"), 2 * mib);
    }
    CHECK_EQUAL(pair.near.counted({.protocol = "zcopy"}).count, 2U);
}

WEFT_TEST(a_gpu_beyond_the_level_is_staged_through_registered_buffers) {
    const Machine machine;
    Pair pair(Settings{{"TOPOLOGY_FILE", machine.file}});
    const Window window = pair.far.window(WEFT_MEMORY_HOST, 2 * mib, 1);
    const Buffer local = pair.near.buffer(WEFT_MEMORY_CUDA, 2 * mib, {.device = 2});
    local.fill(2);
    pair.near.put(pair.ep, local.data(), 2 * mib, window.key);
    window.check_all(2);
    CHECK_EQUAL(pair.counted("rail0", "bytes"), 2 * mib);
    CHECK_EQUAL(pair.counted("", "unregistered"), 0U);
    const std::vector<Way> ways =
        pair.near.explain(pair.ep, {.buffer = local.data(), .key = window.key, .length = 2 * mib});
    CHECK_EQUAL(ways.front().protocol, "staged");
    CHECK(std::any_of(ways.begin(), ways.end(), [](const Way& way) {
        return way.reason.find("distance PHB from rail0, beyond WEFT_GDR_LEVEL=PXB") !=
               std::string::npos;
    }));
}

WEFT_TEST(a_peers_gpu_is_reached_through_the_adapter_beside_it) {
    const Machine machine;
    Pair pair(Settings{{"TOPOLOGY_FILE", machine.file}});
    const Window window =
        pair.far.expose(pair.far.buffer(WEFT_MEMORY_CUDA, 2 * mib, {.device = 1}));
    const Window local = pair.near.window(WEFT_MEMORY_HOST, 2 * mib, 2);
    pair.near.put(pair.ep, local.data(), 2 * mib, window.key);
    window.check_all(2);
    CHECK_EQUAL(pair.counted("rail1", "bytes"), 2 * mib);
}

} // namespace
} // namespace weft::test

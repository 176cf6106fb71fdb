// One of two ranks that have a channel to each other, and the routes over which scenarios run.
//
// The same scenarios run in three ways: compiled by nvcc, on a real GPU; on threads of the host,
// with host memory; and on threads that stand for kernels, with the memory of the driver's double.
#pragma once

#include "device/launcher.hpp"
#include "support/rank.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

namespace weft::test {

inline constexpr std::uint64_t patience = 20 * device::second;
inline constexpr std::uint32_t signal_words = 512;

struct Route {
    std::string name;
    weft_memory_kind data;
    weft_memory_kind signals;
    /// What the selector must pick.
    std::string protocol;
    std::string transport;
    Setup setup;

    [[nodiscard]] bool on_gpu() const { return needs_gpu(data); }
};

inline Route route(const char* name, weft_memory_kind data, weft_memory_kind signals,
                   const char* protocol, const std::string& transport, const char* transports,
                   bool forces_proxy = false) {
    // A short FIFO, for many laps and much waiting for room.
    Setup setup{{{"PROXY_FIFO_SIZE", "128"}}, WEFT_WORKER_PROGRESS_THREAD};
    if (transports != nullptr) {
        setup.settings.emplace_back("TRANSPORTS", transports);
    }
    if (forces_proxy) {
        setup.settings.emplace_back("DEVICE_PATH", "proxy");
    }
    return {name, data, signals, protocol, transport, setup};
}

/// With WEFT_TRANSPORTS set to one transport there is one route: the proxy over that.
inline std::vector<Route> routes(bool on_gpu) {
    constexpr weft_memory_kind cuda = WEFT_MEMORY_CUDA;
    constexpr weft_memory_kind shared = WEFT_MEMORY_SHARED;
    constexpr weft_memory_kind host = WEFT_MEMORY_HOST;
    if (const char* forced = std::getenv("WEFT_TRANSPORTS"); transports_forced()) {
        const weft_memory_kind kind = on_gpu ? cuda : host;
        return {route("forced", kind, kind, "proxy", forced, nullptr, true)};
    }
    if (on_gpu) {
        return {route("direct", cuda, cuda, "direct", "cuda_ipc", nullptr),
                route("mixed", cuda, WEFT_MEMORY_PINNED, "direct", "cuda_ipc", nullptr),
                route("mapped", cuda, shared, "direct", "cuda_ipc", nullptr),
                route("ipc", cuda, cuda, "proxy", "cuda_ipc", nullptr, true),
                route("shm", cuda, shared, "proxy", "shm", "shm"),
                route("tcp", cuda, cuda, "proxy", "tcp", "tcp")};
    }
    return {route("direct", shared, shared, "direct", "shm", nullptr),
            route("mixed", shared, host, "direct", "shm", nullptr),
            route("shm", shared, shared, "proxy", "shm", "shm", true),
            route("tcp", host, host, "proxy", "tcp", "tcp")};
}

/// Null unless the driver is the double.
template <typename Function>
Function* double_function(const char* name) {
    static void* const library = gpu_is_double() ? dlopen("libcuda.so.1", RTLD_NOW) : nullptr;
    return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
}

/// Where the threads of a test's kernel find an address.
template <typename Value>
Value* for_kernels(Value* address) {
    const auto translate = double_function<void*(void*)>("cuda_double_bytes_at");
    return translate != nullptr ? static_cast<Value*>(translate(address)) : address;
}

/// A channel, and its handle.
class Link {
public:
    Link(weft_ep* ep, const weft_channel_params& params, Where where = {}) {
        const weft_channel_params whole = sized(params);
        check_ok(weft_channel_create(ep, &whole, &channel), "weft_channel_create", where);
        CHECK_OK(weft_channel_handle(channel, &handle, sizeof handle));
        for (void** address : {&handle.near, &handle.local, &handle.remote, &handle.signals,
                               &handle.remote_signals}) {
            *address = for_kernels(*address);
        }
    }
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link() { destroy(); }

    void destroy() {
        if (channel != nullptr) {
            CHECK_OK(weft_channel_destroy(std::exchange(channel, nullptr)));
        }
    }

    /// Such as "proxy over tcp", and all the reasons.
    [[nodiscard]] std::pair<std::string, std::string> path() const {
        weft_explanation* explanation = nullptr;
        weft_candidate chosen{};
        CHECK_OK(weft_channel_explain(channel, &explanation));
        CHECK_OK(weft_explanation_candidates(explanation, &chosen, 1, sizeof chosen));
        std::pair<std::string, std::string> both(std::string(chosen.protocol) + " over " +
                                                     chosen.transport,
                                                 weft_explanation_text(explanation));
        CHECK_OK(weft_explanation_destroy(explanation));
        return both;
    }

    [[nodiscard]] std::uint64_t counter() const {
        std::uint64_t value = 0;
        CHECK_OK(weft_channel_counter(channel, &value));
        return value;
    }

    weft_channel* channel = nullptr;
    weft_device_channel handle{};
};

/// A region has a half from which to send, and a half in which to receive. All starts as zeroes.
class Pair : public Launcher {
public:
    static constexpr std::size_t half = 512 * kib;

    Pair(Rank& its_rank, const Route& its_route)
        : Launcher(gpu_for(its_rank, its_route)), rank(its_rank), route(its_route),
          data(zeroes(route.data, 2 * half)), signals(zeroes(route.signals, 8 * signal_words)),
          keys(rank.exchange(std::array{data.key, signals.key})), link(rank.ep(), params()),
          bytes(for_kernels(reinterpret_cast<unsigned char*>(data.data()))) {
        if (const auto [path, reasons] = link.path();
            path != route.protocol + " over " + route.transport) {
            FAIL("the channel is " + path + ": " + reasons);
        }
        rank.barrier();
    }

    [[nodiscard]] weft_channel_params params() const {
        weft_channel_params params{};
        params.flags = route.on_gpu() ? 0 : WEFT_CHANNEL_HOST;
        params.local = *data.region;
        params.key = keys[0];
        params.signals = *signals.region;
        params.signal_key = keys[1];
        params.timeout_ns = patience;
        return params;
    }

    [[nodiscard]] Window zeroes(weft_memory_kind kind, std::size_t size,
                                std::uint32_t flags = 0) const {
        const Buffer buffer =
            rank.buffer(kind, size, {.device = std::max(gpu_for(rank, route), 0)});
        buffer.write(0, std::vector<char>(size).data(), size);
        return rank.expose(buffer, flags);
    }

    /// Each rank has a GPU of its own, where there are two.
    static int gpu_for(const Rank& rank, const Route& route) {
        return route.on_gpu() ? rank.index() % gpu_count() : -1;
    }

    Rank& rank;
    const Route& route;
    Window data;
    Window signals;
    std::array<weft_key, 2> keys;
    Link link;
    unsigned char* bytes;
};

using PairScenario = void (*)(Pair&);

/// `adjust` may change a route before the ranks start.
inline void run_pair(Route route, PairScenario scenario, void (*adjust)(Route&) = nullptr) {
    if (adjust != nullptr) {
        adjust(route);
    }
    run_ranks(2, route.setup, [&](Rank& rank) {
        Pair pair(rank, route);
        scenario(pair);
        rank.barrier();
        pair.data.check_guards();
        pair.signals.check_guards();
    });
}

/// Registers "SCENARIO_on_ROUTE" for each route that this program can take here.
inline bool add_for_each_route(const std::string& name, PairScenario scenario, bool needs_stream) {
    return add_tests_later([=] {
#ifdef __CUDACC__
        const bool on_gpu = true;
        if (!gpu_missing().empty() || gpu_is_double()) {
            static const bool told = add_test("kernels_on_a_real_gpu", [] {
                skip(gpu_is_double() ? "the driver's double runs no kernel" : gpu_missing());
            });
            return static_cast<void>(told);
        }
#else
        const bool on_gpu = gpu_is_double();
#endif
        for (const Route& route : on_gpu || !needs_stream ? routes(on_gpu) : std::vector<Route>()) {
            add_test(
                name + "_on_" + route.name, [=] { run_pair(route, scenario); },
                2 * default_seconds);
        }
    });
}

/// Differs with each argument, and is never zero.
WEFT_CALLER unsigned char byte_for(unsigned rank, std::uint64_t round, std::uint64_t position) {
    const std::uint64_t mixed =
        (position + (round << 32) + (std::uint64_t{rank} << 60) + 1) * 0x9e3779b97f4a7c15;
    return static_cast<unsigned char>((mixed ^ mixed >> 29) >> 24 | 1);
}

/// These two end with a barrier.
template <typename Group>
WEFT_CALLER void fill_bytes(unsigned char* bytes, std::uint64_t length, unsigned rank,
                            std::uint64_t round, Group group) {
    for (std::uint64_t index = group.rank(); index < length; index += group.size()) {
        bytes[index] = byte_for(rank, round, index);
    }
    static_cast<void>(group.any(false));
}

template <typename Group>
WEFT_CALLER bool holds_bytes(const unsigned char* bytes, std::uint64_t length, unsigned rank,
                             std::uint64_t round, Group group) {
    bool wrong = false;
    for (std::uint64_t index = group.rank(); index < length; index += group.size()) {
        wrong = wrong || bytes[index] != byte_for(rank, round, index);
    }
    return !group.any(wrong);
}

} // namespace weft::test

#define WEFT_PAIR_TEST(name, needs_stream)                                                        \
    static void name(::weft::test::Pair& pair);                                                   \
    static const bool added_##name = ::weft::test::add_for_each_route(#name, name, needs_stream); \
    static void name(::weft::test::Pair& pair)

#define WEFT_KERNEL_TEST(name) WEFT_PAIR_TEST(name, false)
#define WEFT_STREAM_TEST(name) WEFT_PAIR_TEST(name, true)

/// The names that a scenario's kernels capture.
#define OPEN_PAIR                                                               \
    [[maybe_unused]] const ::weft::device::Channel channel(pair.link.handle);   \
    [[maybe_unused]] unsigned char* const bytes = pair.bytes;                   \
    [[maybe_unused]] const auto own = static_cast<unsigned>(pair.rank.index()); \
    [[maybe_unused]] constexpr std::uint64_t half = ::weft::test::Pair::half

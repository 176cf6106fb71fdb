// Stands in for libweft around the CUDA module, which it loads and uses through the contract alone.
#pragma once

#include "cuda/driver_calls.hpp"
#include "cuda/gpu.hpp"
#include "support/harness.hpp"

#include <weft/transport.hpp>

#include <atomic>
#include <map>
#include <mutex>

namespace weft::test {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

inline constexpr std::array every_gpu_kind = {WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA_VMM,
                                              WEFT_MEMORY_CUDA_POOL, WEFT_MEMORY_CUDA_MANAGED};
inline constexpr std::array every_kind = {WEFT_MEMORY_HOST,      WEFT_MEMORY_PINNED,
                                          WEFT_MEMORY_CUDA,      WEFT_MEMORY_CUDA_VMM,
                                          WEFT_MEMORY_CUDA_POOL, WEFT_MEMORY_CUDA_MANAGED};

void check_ok(const Status& status, const char* file, int line);
void check_fails(const Status& status, weft_status code, std::string_view part, const char* file,
                 int line);

template <typename Value>
Value value_of(Result<Value> result, const char* file, int line) {
    check_ok(result.status(), file, line);
    return std::move(*result);
}

#define CHECK_OK(...) ::weft::test::check_ok((__VA_ARGS__), __FILE__, __LINE__)
#define CHECK_FAILS(status, code, part) \
    ::weft::test::check_fails((status), (code), (part), __FILE__, __LINE__)
#define VALUE_OF(...) ::weft::test::value_of((__VA_ARGS__), __FILE__, __LINE__)

/// Skips the test unless it runs on the driver's double.
void need_double();

/// Calls of a driver's function so far; on the double only.
long calls_of(const char* function);

/// Position-dependent bytes.
std::vector<std::byte> pattern(std::size_t length, unsigned seed);
void fill(GpuBuffer& buffer, unsigned seed);
std::vector<std::byte> contents(const GpuBuffer& buffer);
void check_contents(const GpuBuffer& buffer, const std::vector<std::byte>& expected,
                    const std::string& what = "the buffer");
MemoryInfo info_of(const GpuBuffer& buffer);

struct Outcome final : Completion {
    void complete(Status ended) override {
        ++calls;
        status = std::move(ended);
    }

    int calls = 0;
    Status status;
};

struct OpenGate {
    static constexpr std::uint64_t key = 42;

    GateWords words{key};
    Gate gate{words, key};
};

/// Every pair of GPUs is at distance PHB, on links of 32 GB/s.
struct MachineDouble final : Machine {
    Status load() override { return {}; }
    CpuKind cpu_kind() override { return CpuKind::other; }
    Distance distance(std::string_view, std::string_view) override { return Distance::phb; }
    double host_bandwidth(std::string_view) override { return 32; }
    double peer_bandwidth(std::string_view, std::string_view) override { return 32; }
    void bind_thread_near(std::string_view) override { ++threads_bound; }
    void place_memory_near(std::string_view, void*, std::size_t length) override {
        bytes_placed += length;
    }

    std::atomic<int> threads_bound{0};
    std::atomic<std::size_t> bytes_placed{0};
};

/// One context with one worker.
class Rig final : public Services {
public:
    using Overrides = std::map<std::string, std::uint64_t, std::less<>>;

    explicit Rig(const Overrides& overrides = {});

    [[nodiscard]] const SettingValue& setting(std::string_view name) const override;
    void log(weft_log_level level, std::string_view line) override;
    MachineDouble& machine() override { return machine_; }

    [[nodiscard]] MemoryProvider& provider() const { return *module_.memory_provider; }
    [[nodiscard]] Component& component(std::string_view name) const;
    Copier& copier();
    void destroy_copier() { copier_.reset(); }
    std::string logged();

    Identified identify(const void* address, std::size_t length);

    /// Makes progress until the outcome has come, and returns it.
    Status wait(Outcome& outcome);

    /// Does a copy through an open gate, which must be quiet afterwards.
    Status copy(Direction direction, const GpuBuffer& local, const GpuBuffer& far,
                std::span<const Segment> segments);

    bool avoid_switch = false; ///< For the copies of `copy`.

private:
    std::map<std::string, SettingValue, std::less<>> settings_;
    MachineDouble machine_;
    std::mutex log_mutex_;
    std::string log_;
    Module module_;
    std::unique_ptr<Copier> copier_;
};

/// One of the module's transports, opened and connected to a peer.
struct Path {
    Path(Rig& owner, std::string_view transport, const PeerInfo& other);

    std::unique_ptr<Registration> register_part(const GpuBuffer& buffer, std::size_t offset,
                                                std::size_t length) const;

    /// Prepares, and moves `length` bytes between the start of `local` and `offset`.
    Status transfer(Direction direction, const GpuBuffer& local, RemoteMemory& remote,
                    std::uint64_t offset, std::size_t length) const;

    Rig& rig;
    PeerInfo peer;
    std::unique_ptr<Domain> domain;
    std::unique_ptr<Iface> iface;
    std::unique_ptr<Endpoint> endpoint;
};

} // namespace weft::test

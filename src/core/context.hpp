// A context: the settings, transports, memory and service thread that its workers share.
#pragma once

#include "base/handle.hpp"
#include "base/topology/topology.hpp"
#include "core/spare_memory.hpp"
#include "protocol/engine.hpp"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>

namespace weft {

class StatsFile;
class Worker;

/// Thread-safe.
class Context : public weft_context {
public:
    static Result<std::unique_ptr<Context>> create(const Settings::Pairs& program_settings,
                                                   weft_log_callback log, void* log_argument);
    ~Context();

    /// Closes its workers and withdraws its regions; nothing but destruction may follow. If it
    /// throws, for lack of memory, it may be called again.
    void close();

    [[nodiscard]] const Settings& settings() const { return settings_; }
    [[nodiscard]] Log& log() { return log_; }
    [[nodiscard]] Topology& topology() { return topology_; }
    [[nodiscard]] Memory& memory() { return *memory_; }
    [[nodiscard]] RegionTable& regions() { return *regions_; }
    [[nodiscard]] SpareMemory& spare_memory() { return spare_memory_; }
    /// Null unless the settings ask for one.
    [[nodiscard]] StatsFile* stats_file() const { return stats_file_.get(); }

    Result<Worker*> create_worker(const weft_worker_params& params);
    Status destroy_worker(Worker& worker);
    /// `Worker::check_unused` for them all.
    Status check_unused();

    /// Calls `done`, on this thread or the service thread, when the memory may be freed.
    void deregister(Region& region, const std::function<void()>& done,
                    std::uint64_t why = GateWords::withdrawn);

    [[nodiscard]] const Transports& transports() const { return transports_; }

    /// What weft_context_transports lists. The first call asks each transport, which may be slow.
    const std::vector<weft_transport_info>& describe_transports();

private:
    Context(Settings settings, weft_log_callback log, void* log_argument);
    Status open();
    weft_transport_info describe(const TransportSlot& slot);

    SpareMemory spare_memory_;
    Settings settings_;
    Log log_;
    Topology topology_;
    Transports transports_;
    Tuning tuning_;
    std::optional<Memory> memory_;
    std::optional<RegionTable> regions_;
    std::unique_ptr<Service> service_;
    std::unique_ptr<StatsFile> stats_file_;

    std::mutex mutex_;
    std::uint32_t next_worker_ = 0;
    std::map<const Worker*, std::unique_ptr<Worker>> workers_;

    /// Deregistrations that the service thread has not finished.
    std::mutex retiring_mutex_;
    std::condition_variable retired_;
    std::size_t retiring_ = 0;

    std::once_flag described_;
    std::vector<weft_transport_info> descriptions_;
    std::deque<std::string> description_texts_;
};

} // namespace weft

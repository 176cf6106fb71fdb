// The JSON file in which a context keeps its counters current, for jobs that never close.
#pragma once

#include "base/log.hpp"
#include "base/settings.hpp"
#include "resource/counters.hpp"

#include <array>
#include <condition_variable>
#include <map>
#include <memory>
#include <thread>

namespace weft {

/// Thread-safe. It has a thread of its own, since a network file system may block for long.
class StatsFile : Immovable {
public:
    /// Null unless WEFT_STATS_DIR is set. Fails if the file cannot be written there.
    static Result<std::unique_ptr<StatsFile>> start(const Settings& settings, Log& log);
    /// Writes it a last time.
    ~StatsFile();

    void watch(Counters& counters);
    /// What they have counted stays in the sums.
    void forget(Counters& counters);

private:
    struct Sum {
        std::uint64_t count = 0;
        std::uint64_t bytes = 0;
        bool operator==(const Sum&) const = default;
    };
    /// By operation, protocol, transport and device.
    using Sums = std::map<std::array<std::string, 4>, Sum>;

    StatsFile(const std::string& folder, Log& log);
    static void add(Counters& counters, Sums& sums);
    [[nodiscard]] std::string text(const Sums& sums, bool closed) const;
    void run(Duration interval);
    void update(std::unique_lock<std::mutex>& lock, bool closed);

    const std::string host_;
    const std::string path_;
    Log& log_;
    Sums written_;

    std::mutex mutex_;
    std::condition_variable closing_changed_;
    bool closing_ = false;
    std::vector<Counters*> watched_;
    Sums forgotten_;
    std::thread thread_;
};

} // namespace weft

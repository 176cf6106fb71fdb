// What the tests of this folder share: promises of time, and a few steps.
//
// A test whose name starts with "each_transport_" keeps to WEFT_TRANSPORTS, and variants.sh runs it
// on each. The name of one that needs a GPU starts with "gpu_".
#pragma once

#include "api/words.hpp"

#include <atomic>
#include <optional>

namespace weft::test {

/// Any process of a test may start it, and any stop it.
class Stopwatch {
public:
    void start() { started_ = Clock::now(); }
    void stop() { stopped_ = Clock::now(); }
    [[nodiscard]] std::chrono::milliseconds time(Where where = {}) const;

private:
    using Clock = std::chrono::steady_clock;

    std::atomic<Clock::time_point> started_;
    std::atomic<Clock::time_point> stopped_;
};

/// Fails unless what the scenario times keeps to the limit. A busy machine can hold up any one run,
/// so a late one is repeated, twice at most. CK_TIMEOUT_MULTIPLIER stretches the limit.
void check_in_time(std::chrono::milliseconds limit, const std::function<void(Stopwatch&)>& scenario,
                   Where where = {});

/// Whether a transport that carries messages between processes is allowed.
bool has_messages();

/// Rank 0 fills the buffer and sends it, and rank 1 receives and checks it.
void pass_message(Rank& rank, const Buffer& buffer, std::uint64_t seed, Where where = {});

/// Adds workers to the side's context, as its neighbours, and returns their addresses.
std::vector<WorkerAddress> add_workers(Side& side, std::size_t count);

/// Sets a soft limit, such as RLIMIT_NOFILE. Skips the test if the hard one is lower.
void set_limit(int resource, std::uint64_t value);

/// This process's open descriptors.
std::vector<int> descriptors();

/// Those that are Unix sockets of this type, and listen or do not.
std::vector<int> unix_sockets(int type, bool listening);

} // namespace weft::test

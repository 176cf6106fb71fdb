// What a worker has started, by operation, protocol and transport.
#pragma once

#include <weft/weft.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

namespace weft {

struct Counter : weft_counter {
    /// Only the worker writes, so plain stores do; they are atomic for the sake of other readers.
    void add(std::uint64_t operations, std::uint64_t length) {
        std::atomic_ref(count).store(count + operations, std::memory_order_relaxed);
        std::atomic_ref(bytes).store(bytes + length, std::memory_order_relaxed);
    }
};

class Counters {
public:
    /// The names must outlive this object. The counter stays where it is.
    Counter& find(const char* operation, const char* protocol, const char* transport,
                  const char* device);

    /// Those that are not zero. For any thread.
    [[nodiscard]] std::vector<weft_counter> used();

    /// The lines that WEFT_STATS prints.
    [[nodiscard]] std::string format(std::uint32_t worker);

private:
    /// Held while the worker adds a counter, and while others walk them.
    std::mutex mutex_;
    std::deque<Counter> counters_;
};

} // namespace weft

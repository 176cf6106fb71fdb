// What a worker has started, by operation, protocol and transport.
#pragma once

#include <weft/weft.h>

#include <deque>
#include <string>
#include <vector>

namespace weft {

struct Counter : weft_counter {
    void add(std::uint64_t operations, std::uint64_t length) {
        count += operations;
        bytes += length;
    }
};

class Counters {
public:
    /// The names must outlive this object. The counter stays where it is.
    Counter& find(const char* operation, const char* protocol, const char* transport,
                  const char* device);

    /// Those that are not zero.
    [[nodiscard]] std::vector<weft_counter> used() const;

    /// The lines that WEFT_STATS prints.
    [[nodiscard]] std::string format(std::uint32_t worker) const;

private:
    std::deque<Counter> counters_;
};

} // namespace weft

#include "resource/counters.hpp"

#include <weft/transport/status.hpp>

#include <unistd.h>

#include <string_view>

namespace weft {

Counter& Counters::find(const char* operation, const char* protocol, const char* transport,
                        const char* device) {
    using Name = std::string_view;
    for (Counter& counter : counters_) {
        if (Name(counter.operation) == operation && Name(counter.protocol) == protocol &&
            Name(counter.transport) == transport && Name(counter.device) == device) {
            return counter;
        }
    }
    const std::lock_guard lock(mutex_);
    return counters_.emplace_back(Counter{{operation, protocol, transport, device, 0, 0}});
}

std::vector<weft_counter> Counters::used() {
    const auto read = [](std::uint64_t& word) {
        return std::atomic_ref(word).load(std::memory_order_relaxed);
    };
    const std::lock_guard lock(mutex_);
    std::vector<weft_counter> used;
    for (Counter& counter : counters_) {
        if (const std::uint64_t count = read(counter.count); count > 0) {
            used.push_back({counter.operation, counter.protocol, counter.transport, counter.device,
                            count, read(counter.bytes)});
        }
    }
    return used;
}

std::string Counters::format(std::uint32_t worker) {
    const std::string start = concat("weft stats: pid=", getpid(), " worker=", worker);
    std::string lines;
    for (const weft_counter& counter : used()) {
        lines += concat(start, " operation=", counter.operation, " protocol=", counter.protocol,
                        " transport=", counter.transport, " device=", counter.device,
                        " count=", counter.count, " bytes=", counter.bytes, "\n");
    }
    return lines.empty() ? start + " count=0 bytes=0\n" : lines;
}

} // namespace weft

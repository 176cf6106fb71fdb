// What probes have shown of other ports, and so how long the next one to a port is worth waiting
// for. Plain data in and out.
//
// Wire-up waits while a probe does, so a port that is out of reach must not take the whole timeout
// for each of its many workers. But silence may only mean that one peer has just gone, so it makes
// later probes shorter and never rules them out.
#pragma once

#include "base/clock.hpp"
#include "transport/verbs/wire.hpp"

#include <algorithm>
#include <vector>

namespace weft::verbs {

class PortHistory {
public:
    /// How long a failure counts against a port that has never answered.
    static constexpr Duration memory = std::chrono::seconds(10);

    /// Zero if the port is not worth a try.
    Duration patience(const PortAddress& port, Duration timeout, Instant now) {
        std::erase_if(records_, [&](const Record& record) {
            return !record.has_answered && record.until < now;
        });
        const Record& record = record_of(port);
        if (record.has_answered) {
            return timeout;
        }
        if (record.has_no_route) {
            return Duration::zero();
        }
        // With the default that is 62 ms, and an attendant answers as soon as it is woken.
        return record.silences < 2 ? timeout : timeout / 16;
    }

    void answered(const PortAddress& port) { record_of(port).has_answered = true; }

    void stayed_silent(const PortAddress& port, Instant now) { ++failed(port, now).silences; }

    /// No datagram could leave for it, which has nothing to do with any one peer.
    void had_no_route(const PortAddress& port, Instant now) {
        failed(port, now).has_no_route = true;
    }

private:
    struct Record {
        PortAddress port;
        bool has_answered = false;
        bool has_no_route = false;
        unsigned silences = 0;
        Instant until{};
    };

    Record& record_of(const PortAddress& port) {
        const auto found = std::find_if(records_.begin(), records_.end(),
                                        [&](const Record& record) { return record.port == port; });
        return found != records_.end() ? *found : records_.emplace_back(Record{port});
    }

    Record& failed(const PortAddress& port, Instant now) {
        Record& record = record_of(port);
        record.until = now + memory;
        return record;
    }

    std::vector<Record> records_;
};

} // namespace weft::verbs

// The one descriptor on which a worker sleeps: readable when any of its sources is, or a time has
// come.
#pragma once

#include "base/system.hpp"

namespace weft {

class Sleeper {
public:
    static Result<Sleeper> create();

    Status add(int fd) const;
    [[nodiscard]] int fd() const { return epoll_.get(); }

    /// Makes the descriptor readable after `delay`, and no longer for an earlier alarm.
    Status set_alarm(Duration delay);

private:
    Descriptor epoll_;
    /// Made on first need: a worker that sleeps in Weft's own wait never has one.
    Descriptor timer_;
    bool alarm_is_set_ = false;
};

} // namespace weft

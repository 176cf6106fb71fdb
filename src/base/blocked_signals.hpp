// Keeps the program's signals from Weft's threads. It is all inline, so modules can use it too.
#pragma once

#include <weft/transport/status.hpp>

#include <csignal>

namespace weft {

/// A thread that is started while it lasts inherits the mask, so it has no moment without it.
class BlockedSignals : Immovable {
public:
    BlockedSignals() {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before_);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

} // namespace weft

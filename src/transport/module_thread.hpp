// Starts the threads of transport modules. All of it is in this header, since modules link to
// nothing of libweft.
#pragma once

#include "base/blocked_signals.hpp"

#include <weft/transport/status.hpp>

#include <pthread.h>

#include <system_error>
#include <thread>
#include <utility>

namespace weft::modules {

/// Starts a thread that takes none of the program's signals. `name` has at most 15 characters.
template <typename Body>
Status start_thread(std::thread& thread, const char* name, Body body) {
    try {
        const BlockedSignals blocked;
        thread = std::thread([name, body = std::move(body)] {
            pthread_setname_np(pthread_self(), name);
            body();
        });
    } catch (const std::system_error& error) {
        return Status::error(WEFT_ERR_LIMIT, "cannot start the thread ", name, ": ", error.what(),
                             " (see ulimit -u)");
    }
    return {};
}

/// For a caller that can do the work itself: the thread is not joinable if there was no room for
/// it.
template <typename Body>
std::thread try_start_thread(const char* name, Body body) noexcept {
    std::thread thread;
    try {
        static_cast<void>(start_thread(thread, name, std::move(body)));
    } catch (const std::bad_alloc&) {
        // That is no room either.
    }
    return thread;
}

} // namespace weft::modules

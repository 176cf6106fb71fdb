// Starts a thread that the program's signals never land on.
#pragma once

#include <weft/transport/status.hpp>

#include <pthread.h>

#include <csignal>
#include <exception>
#include <thread>
#include <utility>

namespace weft::cuda {

/// `name` has at most 15 characters. The thread is not joinable if there was no room for it.
template <typename Body>
std::thread start_thread(const char* name, Body body) noexcept {
    // The new thread inherits the mask, so it has no moment without it.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread thread;
    try {
        thread = std::thread([name, body = std::move(body)]() mutable {
            pthread_setname_np(pthread_self(), name);
            body();
        });
    } catch (const std::exception&) {
        // Every caller can do the work itself.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return thread;
}

} // namespace weft::cuda

#include "base/process.hpp"

#include "base/blocked_signals.hpp"
#include "base/system.hpp"

#include <pthread.h>
#include <sys/socket.h>

#include <mutex>
#include <unordered_set>

namespace weft {

std::uint32_t fork_depth = 0;

namespace {

struct ProcessState {
    std::mutex mutex;
    std::unordered_set<int> sockets;
    std::optional<ProcessToken> token;
};

ProcessState& state();

void enter_child() {
    ++fork_depth;
    for (const int fd : state().sockets) {
        close(fd);
    }
    state().sockets.clear();
    state().token.reset();
    state().mutex.unlock();
}

ProcessState& state() {
    // Never destroyed: service threads may outlive the program's static objects.
    static ProcessState* const only = [] {
        auto* made = new ProcessState;
        pthread_atfork([] { state().mutex.lock(); }, [] { state().mutex.unlock(); }, enter_child);
        return made;
    }();
    return *only;
}

} // namespace

void watch_forks() {
    state();
}

std::mutex& process_mutex() {
    return state().mutex;
}

ProcessToken process_token() {
    const std::lock_guard lock(state().mutex);
    if (!state().token) {
        state().token = random_value<ProcessToken>();
    }
    return *state().token;
}

Socket Socket::make(const std::function<int()>& create) {
    Socket made;
    const std::lock_guard lock(state().mutex);
    made.fd_ = create();
    if (made.valid()) {
        state().sockets.insert(made.fd_);
    }
    return made;
}

Socket Socket::open(int family, int type) {
    return make([=] { return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
}

Socket Socket::accept() const {
    return make([this] { return accept4(fd_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
}

Socket::~Socket() {
    if (valid()) {
        const std::lock_guard lock(state().mutex);
        state().sockets.erase(fd_);
        close(fd_);
    }
}

std::thread start_thread(const char* name, std::function<void()> body) {
    const BlockedSignals blocked;
    std::thread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
    return thread;
}

} // namespace weft

#include "base/log.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace weft {

void write_standard_error(const std::string& lines) {
    sigset_t pipe_signal;
    sigset_t before;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
    // One write, so that the lines of several processes do not mix.
    if (::write(STDERR_FILENO, lines.data(), lines.size()) < 0 && errno == EPIPE) {
        const timespec no_wait{};
        sigtimedwait(&pipe_signal, nullptr, &no_wait);
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Log::warn_once(const std::string& cause, const std::string& line) {
    constexpr std::size_t most_remembered = 1024;
    {
        const std::lock_guard lock(mutex_);
        if (warned_.size() >= most_remembered || !warned_.insert(cause).second) {
            return;
        }
    }
    write(WEFT_LOG_WARN, line);
}

void Log::emit(weft_log_level level, const std::string& line) const {
    if (callback_ != nullptr) {
        callback_(argument_, level, line.c_str());
        return;
    }
    constexpr std::array names = {"error", "warning", "info", "debug"};
    const auto index = static_cast<std::size_t>(std::max(level, WEFT_LOG_ERROR) - WEFT_LOG_ERROR);
    write_standard_error(concat("weft ", names.at(index), " [", getpid(), "]: ", line, "\n"));
}

} // namespace weft

// Descriptors to sleep on.
#pragma once

#include "entry.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <system_error>

namespace weft::fi {

using Clock = std::chrono::steady_clock;

/// A negative timeout never passes.
inline Clock::time_point deadline_after(int timeout_ms) {
    return timeout_ms < 0 ? Clock::time_point::max()
                          : Clock::now() + std::chrono::milliseconds(timeout_ms);
}

/// The timeout for poll(2).
inline int milliseconds_until(Clock::time_point deadline) {
    if (deadline == Clock::time_point::max()) {
        return -1;
    }
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    return left.count() < 0 ? 0 : static_cast<int>(left.count());
}

class Descriptor : Immovable {
public:
    /// Takes the result of the call that opened it, and throws if that failed.
    explicit Descriptor(int fd) : fd_(fd) {
        if (fd < 0) {
            throw std::system_error(errno, std::generic_category());
        }
    }
    ~Descriptor() { ::close(fd_); }

    [[nodiscard]] int fd() const { return fd_; }

private:
    int fd_;
};

/// Readable from `ring` until `clear`.
class Bell : public Descriptor {
public:
    Bell() : Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

    void ring() const { eventfd_write(fd(), 1); }

    void clear() const {
        eventfd_t rings = 0;
        eventfd_read(fd(), &rings);
    }
};

} // namespace weft::fi

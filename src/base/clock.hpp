// Time, and the pause of a spinning loop.
#pragma once

#include <weft/transport/status.hpp>

#include <chrono>

namespace weft {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;

inline constexpr Instant never = Instant::max();

/// `from + delay`, where a delay too long to add means never.
inline Instant after(Instant from, Duration delay) {
    return delay >= never - from ? never : from + delay;
}

inline void spin_pause() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

} // namespace weft

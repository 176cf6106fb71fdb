// Memory that a context sets aside and never touches. It goes back to the system when an allocation
// has failed, since telling peers and closing need some memory too.
#pragma once

#include <weft/transport/status.hpp>

#include <sys/mman.h>

#include <atomic>
#include <new>
#include <thread>

namespace weft {

/// Thread-safe.
class SpareMemory : Immovable {
public:
    SpareMemory() = default;
    ~SpareMemory() { release(); }

    /// Sets it aside, if it is not yet and can be.
    void renew() {
        if (pages_.load() == nullptr) {
            void* pages =
                mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            unmap(pages == MAP_FAILED ? nullptr : pages_.exchange(pages));
        }
    }

    void release() { unmap(pages_.exchange(nullptr)); }

    /// Runs a step that may be repeated until it finds its memory, or throws after a second.
    template <typename Step>
    void insist(const Step& step) {
        for (int tries_left = 100; tries_left > 0; --tries_left) {
            try {
                return step();
            } catch (const std::bad_alloc&) {
                release();
                std::this_thread::sleep_for(std::chrono::milliseconds(10));
            }
        }
        step();
    }

private:
    /// Where the heap cannot grow in place, glibc maps 1 MiB at a time.
    static constexpr std::size_t size = std::size_t{4} << 20;

    static void unmap(void* pages) {
        if (pages != nullptr) {
            munmap(pages, size);
        }
    }

    std::atomic<void*> pages_{nullptr};
};

} // namespace weft

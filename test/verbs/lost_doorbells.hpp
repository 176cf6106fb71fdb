// Makes Soft-RoCE forget requests: they are in the send queue, and the driver is not at work on it.
#pragma once

namespace weft::test {

/// While it lives, the doorbells that its thread rings do not reach the kernel.
class LostDoorbells {
public:
    LostDoorbells();
    LostDoorbells(const LostDoorbells&) = delete;
    LostDoorbells& operator=(const LostDoorbells&) = delete;
    ~LostDoorbells();

    /// How many this thread has lost.
    static int count();
};

} // namespace weft::test

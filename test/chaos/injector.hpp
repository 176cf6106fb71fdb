// Makes Weft's allocations and system calls fail. This program defines operator new and the calls
// in question, so the library reaches them first. Calls from any other code are left alone.
#pragma once

#include "chaos/plan.hpp"

#include <cstddef>
#include <functional>

namespace weft::test::chaos {

/// Its functions run on any thread, and must not allocate.
class Saboteur {
public:
    /// Whether it would have this call fail, if it is Weft's.
    virtual bool wants(Fault fault, const char* call) = 0;
    /// The last word on a call of Weft's. `where` has offsets in the library, for addr2line.
    virtual bool strikes(Fault fault, const char* call, const char* where) = 0;

protected:
    ~Saboteur() = default;
};

/// For this process, until it is given null.
void employ(Saboteur* saboteur);

/// From this size on a failed allocation is an `allocation` fault, and below it an `exhaustion`.
inline constexpr std::size_t large_allocation = 8192;

/// For a call that creates something: in it, this thread's small allocations count as large, until
/// one has failed.
int while_setting_up(const std::function<int()>& call);

/// The blocks that Weft has taken from operator new, and that have not been deleted.
std::ptrdiff_t live_blocks();

} // namespace weft::test::chaos

#define SETTING_UP(...) ::weft::test::chaos::while_setting_up([&] { return __VA_ARGS__; })

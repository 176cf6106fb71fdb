// Makes the CUDA module's allocations fail, on every thread. This program defines operator new, so
// the module reaches it first. Calls from any other code are left alone.
#pragma once

#include <functional>

namespace weft::test {

/// Runs the step while the module gets `spared` more blocks and then none. False if it ends with
/// std::bad_alloc.
bool survives_famine(const std::function<void()>& step, long spared = 0);

/// Repeats the step, sparing one more block each time, until it survives. Returns how often it did
/// not.
long starve_at_each_step(const std::function<void()>& step);

} // namespace weft::test

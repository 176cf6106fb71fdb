// Faults that the sanitizers must report. suites.sh expects each of these tests to fail.
#include "support/side.hpp"
#include "wireup/tcp_port.hpp"

#include <climits>

using namespace weft::test;

/// The library itself reads past the end, without a call that the runtime would intercept.
WEFT_TEST(overflow) {
    const auto too_few = std::make_unique<std::byte[]>(offsetof(weft::PackedAddress, worker));
    (void)weft::advertised_places(*reinterpret_cast<const weft::PackedAddress*>(too_few.get()));
}

WEFT_TEST(undefined) {
    const volatile int least = INT_MIN;
    CHECK(-least != 0);
}

WEFT_TEST(leak) {
    run_processes(1, [](Process& /*process*/) {
        // Several, since the stack may still point to one.
        for (int count = 0; count < 16; ++count) {
            [[maybe_unused]] const int* volatile lost = new int;
        }
    });
}

// kernels.hpp for a build without CUDA.
#include "perf/kernels.hpp"

#include <stdexcept>

namespace weft::perf::kernels {
namespace {

[[noreturn]] void refuse() {
    throw std::runtime_error("this test runs kernels, and weft-perf was built without CUDA");
}

} // namespace

void start(int /*device*/) {
    refuse();
}

void ping(const weft_device_channel& /*channel*/, std::uint64_t /*offset*/, std::uint64_t /*size*/,
          std::uint64_t /*earlier_rounds*/, std::uint64_t /*rounds*/) {
    refuse();
}

void put(const weft_device_channel& /*channel*/, const Slots& /*slots*/, std::uint64_t /*rounds*/) {
    refuse();
}

bool have_ended() {
    return true;
}

} // namespace weft::perf::kernels

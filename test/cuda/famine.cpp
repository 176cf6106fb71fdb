#include "cuda/famine.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <new>
#include <string_view>

namespace weft::test {
namespace {

std::atomic<bool> famine{false};
std::atomic<long> blocks_left{0};

bool is_refused(void* caller) {
    Dl_info code{};
    return famine && dladdr(caller, &code) != 0 &&
           std::string_view(code.dli_fname).ends_with("/libweft-cuda.so") && --blocks_left < 0;
}

} // namespace

bool survives_famine(const std::function<void()>& step, long spared) {
    blocks_left = spared;
    famine = true;
    bool survived = true;
    try {
        step();
    } catch (const std::bad_alloc&) {
        survived = false;
    }
    famine = false;
    return survived;
}

long starve_at_each_step(const std::function<void()>& step) {
    long spared = 0;
    while (!survives_famine(step, spared)) {
        ++spared;
    }
    return spared;
}

} // namespace weft::test

// All the forms that pair with each other, since a sanitizer brings its own for those that are
// left.
[[gnu::noinline]] void* operator new(std::size_t size) {
    void* block = weft::test::is_refused(__builtin_return_address(0)) ? nullptr : std::malloc(size);
    return block != nullptr ? block : throw std::bad_alloc();
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    return std::malloc(size);
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
    std::free(block);
}

void operator delete(void* block, std::size_t /*size*/) noexcept {
    operator delete(block);
}

void operator delete(void* block, const std::nothrow_t& /*tag*/) noexcept {
    operator delete(block);
}

#include "support/starvation.hpp"

#include <cstdlib>
#include <new>

using weft::test::Starvation;

// All the forms that the library uses, since a sanitizer brings its own for those that are left.
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    return Starvation::grants_one() ? std::malloc(size > 0 ? size : 1) : nullptr;
}
void* operator new(std::size_t size) {
    void* memory = operator new(size, std::nothrow);
    return memory != nullptr ? memory : throw std::bad_alloc();
}
void* operator new[](std::size_t size, const std::nothrow_t& tag) noexcept {
    return operator new(size, tag);
}
void* operator new[](std::size_t size) {
    return operator new(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
    std::free(memory);
}
void operator delete(void* memory, std::size_t /*size*/) noexcept {
    operator delete(memory);
}
void operator delete[](void* memory) noexcept {
    operator delete(memory);
}
void operator delete[](void* memory, std::size_t /*size*/) noexcept {
    operator delete(memory);
}

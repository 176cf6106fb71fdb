// Raw loops on the host. The one case, "memcpy", copies between two shared mappings.
#include "loop.hpp"

#include <sys/mman.h>

#include <cstring>

namespace {

/// Memory of the kind that another process could map, with all its pages present.
class SharedMemory {
public:
    explicit SharedMemory(std::size_t size)
        : size_(size),
          data_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) {
        if (data_ == MAP_FAILED) {
            throw std::runtime_error("cannot map " + std::to_string(size) + " bytes");
        }
        std::memset(data_, 0x5a, size);
    }
    SharedMemory(const SharedMemory&) = delete;
    SharedMemory& operator=(const SharedMemory&) = delete;
    ~SharedMemory() { munmap(data_, size_); }

    [[nodiscard]] void* data() const { return data_; }

private:
    std::size_t size_;
    void* data_;
};

double measure(const raw::Request& request) {
    if (request.name != "memcpy") {
        throw std::runtime_error("no case is named " + request.name);
    }
    const SharedMemory source(request.size);
    const SharedMemory destination(request.size);
    const auto copy = [&] {
        std::memcpy(destination.data(), source.data(), request.size);
        asm volatile("" ::: "memory"); // Or the compiler may drop all copies but one.
    };
    return raw::seconds_per_call(request, copy, [] {});
}

} // namespace

int main(int argc, char** argv) {
    return raw::serve(
        argc, argv, [] {}, measure);
}

#include "perf/buffer.hpp"

#include "common/units.hpp"

#include <unistd.h>

namespace weft::perf {

Buffer::Buffer(const Context& context, Placement placement, std::size_t length) : length_(length) {
    if (placement.kind != WEFT_MEMORY_HOST) {
        allocated_ = Memory(context, length, placement.kind, placement.device);
        return;
    }
    // With overcommit the allocation could succeed, and filling it would then get a process killed.
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const bool fits = length / page < static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES));
    void* address = nullptr;
    if (!fits || posix_memalign(&address, page, length) != 0) {
        throw std::runtime_error("cannot allocate " + tool::format_size(length) +
                                 " of host memory (try a smaller --size, --window or --rotate)");
    }
    own_.reset(static_cast<std::byte*>(address));
}

} // namespace weft::perf

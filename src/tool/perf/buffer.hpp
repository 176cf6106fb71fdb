// A buffer of any kind of memory, with its region if it has one.
#pragma once

#include "perf/plan.hpp"

#include <weft/weft.hpp>

#include <cstdlib>
#include <memory>

namespace weft::perf {

class Buffer {
public:
    Buffer() = default;
    /// Aligned to a page on the host. Host memory is the program's own, unknown to Weft.
    Buffer(const Context& context, Placement placement, std::size_t length);

    void register_region(const Context& context, std::uint32_t flags) {
        region_ = Region(context, data(), length_, flags);
    }

    [[nodiscard]] std::byte* data() const { return own_ ? own_.get() : allocated_.data(); }
    [[nodiscard]] std::size_t length() const { return length_; }
    explicit operator bool() const { return length_ != 0; }

    /// Null, and 0, unless it is registered.
    [[nodiscard]] weft_region* region() const { return region_.get(); }
    [[nodiscard]] weft_key key() const { return region_ ? region_.key() : 0; }

private:
    struct Free {
        void operator()(std::byte* address) const { std::free(address); }
    };

    std::size_t length_ = 0;
    std::unique_ptr<std::byte, Free> own_;
    Memory allocated_;
    Region region_;
};

} // namespace weft::perf

// Allocations and regions. Include <weft/weft.hpp>.
#pragma once

#include <weft/cpp/context.hpp>
#include <weft/cpp/operation.hpp>

namespace weft {
inline namespace api_v1 {

/// An allocation from weft_mem_alloc.
class Memory {
public:
    Memory() = default;
    Memory(const Context& context, std::size_t length, weft_memory_kind kind = WEFT_MEMORY_SHARED,
           std::int32_t device = 0) {
        auto params = wrap::sized<weft_mem_params>();
        params.memory = kind;
        params.device = device;
        void* address = nullptr;
        wrap::checked(weft_mem_alloc(context.get(), length, &params, &address));
        address_ = {address, Free{context.get(), length}};
    }

    [[nodiscard]] void* get() const noexcept { return address_.get(); }
    [[nodiscard]] std::byte* data() const noexcept { return static_cast<std::byte*>(get()); }
    [[nodiscard]] std::size_t size() const noexcept {
        return address_ ? address_.get_deleter().length : 0;
    }
    explicit operator bool() const noexcept { return address_ != nullptr; }
    void reset() noexcept { address_.reset(); }

private:
    struct Free {
        weft_context* context;
        std::size_t length;
        void operator()(void* address) const noexcept { weft_mem_free(context, address); }
    };
    std::unique_ptr<void, Free> address_{nullptr, Free{}};
};

/// Registered memory. Its destructor waits until no access through the key can land.
class Region : public wrap::Owner<weft_region, wrap::deregister> {
public:
    Region() = default;
    /// `flags`: WEFT_REGION_READ and the like.
    Region(const Context& context, void* address, std::size_t length, std::uint32_t flags = 0) {
        const auto params = wrap::sized<weft_region_params>(flags);
        create(weft_region_register, context.get(), address, length, &params);
    }
    Region(const Context& context, const Memory& memory, std::uint32_t flags = 0)
        : Region(context, memory.get(), memory.size(), flags) {}

    [[nodiscard]] weft_key key() const noexcept { return weft_region_key(get()); }

    /// Deregisters without waiting, if the options name a queue. Once accepted, this is empty.
    [[nodiscard]] bool deregister(const Options& options) {
        return wrap::accepted(weft_region_deregister(get(), options.get())) && release() != nullptr;
    }
};

} // namespace api_v1
} // namespace weft

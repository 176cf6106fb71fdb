// The stamp at the start of every object that the C API hands out, by which a pointer of the wrong
// type, or one that was inherited across fork, is refused instead of used.
#pragma once

#include "base/process.hpp"

#include <weft/transport/status.hpp>

#include <cstdint>

namespace weft {

enum class HandleType : std::uint32_t {
    context = 0x57f7c701,
    worker = 0x57f7c702,
    ep = 0x57f7c703,
    region = 0x57f7c704,
    cq = 0x57f7c705,
    explanation = 0x57f7c706,
    listener = 0x57f7c720,
    channel = 0x57f7c730,
    group = 0x57f7c740,
};

class Stamp : Immovable {
public:
    explicit Stamp(HandleType type) : value_(fresh(type)) {}
    ~Stamp() { erase(); }

    [[nodiscard]] bool is_live(HandleType type) const { return value_ == fresh(type); }
    /// True for a live one too.
    [[nodiscard]] bool is_inherited(HandleType type) const {
        return static_cast<std::uint32_t>(value_) == static_cast<std::uint32_t>(type);
    }

    /// Volatile, or the compiler would drop a store to an object that is about to be freed.
    void erase() { *static_cast<volatile std::uint64_t*>(&value_) = 0; }

private:
    static std::uint64_t fresh(HandleType type) {
        return std::uint64_t{fork_depth} << 32U | static_cast<std::uint32_t>(type);
    }

    std::uint64_t value_;
};

template <HandleType Type>
struct Handle {
    static constexpr HandleType type = Type;
    Stamp stamp{Type};
};

} // namespace weft

// The C API's opaque types. Weft's own classes derive from them.
struct weft_context : weft::Handle<weft::HandleType::context> {};
struct weft_worker : weft::Handle<weft::HandleType::worker> {};
struct weft_ep : weft::Handle<weft::HandleType::ep> {};
struct weft_region : weft::Handle<weft::HandleType::region> {};
struct weft_cq : weft::Handle<weft::HandleType::cq> {};
struct weft_listener : weft::Handle<weft::HandleType::listener> {};
struct weft_channel : weft::Handle<weft::HandleType::channel> {};
struct weft_group : weft::Handle<weft::HandleType::group> {};
struct weft_explanation : weft::Handle<weft::HandleType::explanation> {};

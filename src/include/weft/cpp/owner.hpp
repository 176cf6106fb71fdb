// Errors, and the ownership of a handle. Include <weft/weft.hpp>.
#pragma once

#include <weft/weft.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace weft {
inline namespace api_v1 {

class Error : public std::runtime_error {
public:
    Error(weft_status status, const std::string& text) : runtime_error(text), status_(status) {}
    [[nodiscard]] weft_status status() const noexcept { return status_; }

private:
    weft_status status_;
};

/// The steps that every wrapper below shares.
namespace wrap {

[[noreturn, gnu::cold, gnu::noinline]] inline void raise(int status) {
    throw Error(static_cast<weft_status>(status), weft_last_error());
}

inline bool accepted(weft_status status) {
    if (status < WEFT_AGAIN) {
        raise(status);
    }
    return status == WEFT_OK;
}

inline std::size_t checked(int count_or_status) {
    if (count_or_status < 0) {
        raise(count_or_status);
    }
    return static_cast<std::size_t>(count_or_status);
}

template <typename Params>
Params sized(std::uint32_t flags = 0) {
    Params params{};
    params.struct_size = sizeof(Params);
    params.flags = flags;
    return params;
}

template <typename Element, typename Handle>
std::vector<Element> list(int (*call)(Handle*, Element*, std::size_t, std::size_t),
                          Handle* handle) {
    std::vector<Element> elements;
    std::size_t room = 16;
    do {
        elements.resize(room);
        room = checked(call(handle, elements.data(), elements.size(), sizeof(Element)));
    } while (room > elements.size());
    elements.resize(room);
    return elements;
}

inline weft_status deregister(weft_region* region) {
    return weft_region_deregister(region, nullptr);
}

template <typename Handle, weft_status (*destroy)(Handle*)>
class Owner {
public:
    [[nodiscard]] Handle* get() const noexcept { return handle_.get(); }
    explicit operator bool() const noexcept { return handle_ != nullptr; }
    /// Leaves the handle to the caller.
    Handle* release() noexcept { return handle_.release(); }
    /// Destroys the handle now.
    void reset() noexcept { handle_.reset(); }

protected:
    template <typename Create, typename... Arguments>
    bool create(Create call, Arguments... arguments) {
        Handle* handle = nullptr;
        const bool made = accepted(call(arguments..., &handle));
        handle_.reset(handle);
        return made;
    }

private:
    struct Destroy {
        void operator()(Handle* handle) const noexcept { destroy(handle); }
    };
    std::unique_ptr<Handle, Destroy> handle_;
};

} // namespace wrap

} // namespace api_v1
} // namespace weft

// What every C entry point does before it calls down: it checks handles and structs, keeps
// exceptions in, and leaves the text of an error where weft_last_error finds it.
#pragma once

#include "base/handle.hpp"

#include <weft/transport/status.hpp>
#include <weft/weft.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <span>

namespace weft::api {

/// These keep the text for weft_last_error, and return the code.
weft_status keep_error(const char* call, const Status& status) noexcept;
weft_status keep_exception(const char* call) noexcept;

/// Runs the body of a call that returns a status.
template <typename Body>
[[gnu::always_inline]] inline weft_status enter(const char* call, const Body& body) noexcept {
    try {
        const Status status = body();
        return status.failed() ? keep_error(call, status) : status.code();
    } catch (...) {
        return keep_exception(call);
    }
}

/// Runs the body of a call that returns a count, which the body gets as `std::size_t&`.
template <typename Body>
[[gnu::always_inline]] inline int enter_counting(const char* call, const Body& body) noexcept {
    std::size_t count = 0;
    const weft_status status = enter(
        call, [&]() __attribute__((always_inline)) { return body(count); });
    return status == WEFT_OK ? static_cast<int>(std::min<std::size_t>(count, INT_MAX)) : status;
}

Status bad_handle(const Stamp* stamp, HandleType type);

/// After this, the handle may be cast to Weft's own class.
template <HandleType Type>
Status check(const Handle<Type>* handle) {
    if (handle != nullptr && handle->stamp.is_live(Type)) [[likely]] {
        return {};
    }
    return bad_handle(handle == nullptr ? nullptr : &handle->stamp, Type);
}

template <typename... Parts>
Status invalid(const Parts&... parts) {
    return Status::error(WEFT_ERR_INVALID_ARGUMENT, parts...);
}

inline Status require(const void* pointer, const char* name) {
    return pointer != nullptr ? Status() : invalid(name, " is null");
}

/// Copies a struct of any version into this one's. What this version does not know must be zero.
Status read_struct(const void* given, std::size_t given_size, void* known, std::size_t known_size);

Status unknown_flags(std::uint32_t flags);

/// `params` starts as zeroes, and stays so if `given` is null.
template <typename Params>
Status read_params(const Params* given, std::uint32_t known_flags, Params& params) {
    if (given == nullptr) {
        return {};
    }
    if (given->struct_size < 2 * sizeof(std::uint32_t)) {
        return invalid("params->struct_size is ", given->struct_size,
                       ": set it to the struct's size");
    }
    WEFT_TRY(read_struct(given, given->struct_size, &params, sizeof params));
    return (params.flags & ~known_flags) == 0 ? Status()
                                              : unknown_flags(params.flags & ~known_flags);
}

/// For an array that the caller passes with the size of its elements.
Status check_array(const void* array, std::size_t count, std::size_t element_size,
                   std::size_t least_size);

/// The body of a listing call: fills what fits, each element cut or padded, and counts all.
template <typename Item>
Status list(std::span<const Item> items, Item* out, std::size_t capacity, std::size_t element_size,
            std::size_t& count) {
    WEFT_TRY(check_array(out, capacity, element_size, 1));
    for (std::size_t index = 0; index < std::min(capacity, items.size()); ++index) {
        std::byte* element = reinterpret_cast<std::byte*>(out) + index * element_size;
        std::memset(element, 0, element_size);
        std::memcpy(element, &items[index], std::min(element_size, sizeof(Item)));
    }
    count = items.size();
    return {};
}

} // namespace weft::api

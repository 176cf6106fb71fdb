#include "api/entry.hpp"

#include "base/text.hpp"
#include "core/breakdown.hpp"

#include "config.h"

#include <array>
#include <cstdio>
#include <new>
#include <system_error>

namespace weft::api {
namespace {

/// Of a fixed size, so that reporting an error cannot itself fail.
thread_local std::array<char, 2048> last_error;

weft_status keep(const char* call, weft_status code, const char* text) {
    std::snprintf(last_error.data(), last_error.size(), "%s: %s", call, text);
    return code;
}

const char* name_of(HandleType type) {
    switch (type) {
    case HandleType::context:
        return "context";
    case HandleType::worker:
        return "worker";
    case HandleType::ep:
        return "endpoint";
    case HandleType::region:
        return "region";
    case HandleType::cq:
        return "completion queue";
    case HandleType::listener:
        return "listener";
    case HandleType::channel:
        return "channel";
    case HandleType::group:
        return "group";
    case HandleType::explanation:
        break;
    }
    return "explanation";
}

} // namespace

weft_status keep_error(const char* call, const Status& status) noexcept {
    return keep(call, status.code(), status.message());
}

weft_status keep_exception(const char* call) noexcept {
    try {
        throw;
    } catch (const Breakdown& breakdown) {
        return keep(call, WEFT_ERR_BROKEN, breakdown.what());
    } catch (const std::bad_alloc&) {
        return keep(call, WEFT_ERR_NO_MEMORY, "out of memory");
    } catch (const std::length_error& error) {
        return keep(call, WEFT_ERR_LIMIT, error.what());
    } catch (const std::system_error& error) {
        return keep(call, WEFT_ERR_SYSTEM, error.what());
    } catch (const std::exception& error) {
        return keep(call, WEFT_ERR_INTERNAL, error.what());
    } catch (...) {
        return keep(call, WEFT_ERR_INTERNAL, "a callback or module threw an exception");
    }
}

Status bad_handle(const Stamp* stamp, HandleType type) {
    if (stamp != nullptr && stamp->is_inherited(type)) {
        return Status::error(WEFT_ERR_FORKED, "the ", name_of(type),
                             " belongs to the parent process: after fork, create a new context");
    }
    return Status::error(WEFT_ERR_INVALID_HANDLE, "the ", name_of(type), " handle is ",
                         stamp == nullptr ? "null" : "of another type, or has been destroyed");
}

Status read_struct(const void* given, std::size_t given_size, void* known, std::size_t known_size) {
    constexpr std::size_t largest_believable = 1024;
    if (given_size > largest_believable) {
        return invalid("a struct's size is given as ", given_size, ": set it with sizeof");
    }
    const auto* bytes = static_cast<const unsigned char*>(given);
    if (given_size > known_size && std::any_of(bytes + known_size, bytes + given_size,
                                               [](unsigned char byte) { return byte != 0; })) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "a field is set that Weft " PACKAGE_VERSION
                                                   " does not have: the program needs a later one");
    }
    std::memcpy(known, given, std::min(given_size, known_size));
    return {};
}

Status unknown_flags(std::uint32_t flags) {
    return invalid("the flags ", format_hex(flags).erase(2, 8),
                   " are unknown, or not for this call");
}

Status check_array(const void* array, std::size_t count, std::size_t element_size,
                   std::size_t least_size) {
    if (count > 0 && array == nullptr) {
        return invalid("the array is null");
    }
    if (count > 0 && element_size < least_size) {
        return invalid("the size of an element is given as ", element_size, ": set it with sizeof");
    }
    return {};
}

} // namespace weft::api

const char* weft_version() {
    return PACKAGE_VERSION;
}

const char* weft_last_error() {
    return weft::api::last_error.data();
}

const char* weft_status_string(weft_status status) {
    constexpr std::array texts = {
        "success",        "no room just now",  "invalid argument",
        "invalid handle", "invalid address",   "invalid setting",
        "invalid key",    "out of range",      "access denied",
        "still in use",   "out of memory",     "a limit was reached",
        "not supported",  "no path",           "only a slow path",
        "peer lost",      "protocol error",    "device error",
        "system error",   "canceled",          "handle inherited across fork",
        "internal error", "message truncated", "not found",
        "timed out",      "members disagree",  "worker broken down",
    };
    const auto index = static_cast<std::size_t>(-static_cast<long>(status));
    return index < texts.size() ? texts[index] : "unknown status";
}

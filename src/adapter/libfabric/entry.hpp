// How libfabric's tables of C functions lead to the provider's objects.
#pragma once

#include <weft/weft.h>

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_tagged.h>

#include <cstdint>
#include <functional>
#include <type_traits>
#include <utility>

namespace weft::fi {

class Immovable {
public:
    Immovable() = default;
    Immovable(const Immovable&) = delete;
    Immovable& operator=(const Immovable&) = delete;
};

template <typename Result, typename... Arguments>
using FunctionPointer = Result (*)(Arguments...);

/// What a function of this result type returns for an error.
template <typename Result>
Result failure(int error) {
    if constexpr (std::is_pointer_v<Result>) {
        return nullptr;
    } else {
        return static_cast<Result>(-error);
    }
}

/// Becomes a function of any type that only fails.
template <int Error>
struct Refusal {
    template <typename Result, typename... Arguments>
    constexpr operator FunctionPointer<Result, Arguments...>() const {
        return [](Arguments...) { return failure<Result>(Error); };
    }
};

/// A table whose every entry fails, however many the headers of this build give it.
template <typename Table, int Error = FI_ENOSYS>
constexpr Table refusing() {
    constexpr std::size_t entries = (sizeof(Table) - sizeof(std::size_t)) / sizeof(void (*)());
    return []<std::size_t... Index>(std::index_sequence<Index...>) {
        return Table{sizeof(Table), (void(Index), Refusal<Error>())...};
    }
    (std::make_index_sequence<entries>());
}

/// Each object derives from its `Handle`, such as fid_cq, which begins with a fid.
template <typename Object>
Object& object_of(void* handle) {
    return static_cast<Object&>(*static_cast<std::add_pointer_t<typename Object::Handle>>(handle));
}

/// Null unless the handle is one of this provider's, and of this class.
template <typename Object>
Object* recognise(fid_t handle) {
    return handle != nullptr && handle->ops == &Object::base_ops ? &object_of<Object>(handle)
                                                                 : nullptr;
}

/// The base class that a member belongs to. GCC warns falsely if it has to find that itself.
template <typename Member, typename Owner>
Owner& as_owner_of(Member Owner::* /*member*/, std::type_identity_t<Owner>& object) {
    return object;
}

/// Becomes the table entry that calls `Function(Object&, ...)`, a member or not, and keeps
/// exceptions in. With `InTurn`, the call has the object's domain to itself.
template <typename Object, auto Function, bool InTurn>
struct Entry {
    /// Unlike std::invoke, it lets the compiler put the function in line.
    template <typename... Arguments>
    [[gnu::always_inline]] static auto run(Object& object, Arguments... arguments) {
        if constexpr (std::is_member_function_pointer_v<decltype(Function)>) {
            return (as_owner_of(Function, object).*Function)(arguments...);
        } else {
            return Function(object, arguments...);
        }
    }

    template <typename Result, typename Handle, typename... Arguments>
    static Result call(Handle* handle, Arguments... arguments) noexcept {
        auto& object = object_of<Object>(handle);
        try {
            if constexpr (InTurn) {
                const auto turn = object.turns().take();
                return run(object, arguments...);
            } else {
                return run(object, arguments...);
            }
        } catch (const std::bad_alloc&) {
            return failure<Result>(FI_ENOMEM);
        } catch (...) {
            return failure<Result>(FI_EOTHER);
        }
    }

    template <typename Result, typename Handle, typename... Arguments>
    constexpr operator FunctionPointer<Result, Handle*, Arguments...>() const {
        return &call<Result, Handle, Arguments...>;
    }
};

template <typename Object, auto Function>
constexpr Entry<Object, Function, true> in_turn;

template <typename Object, auto Function>
constexpr Entry<Object, Function, false> at_any_time;

/// fi_close, for an object that counts what is bound to it or was opened from it.
template <typename Object>
int close_unused(Object& object) {
    if (object.users > 0) {
        return -FI_EBUSY;
    }
    delete &object;
    return 0;
}

/// A struct of Weft's parameters, with all defaults.
template <typename Params>
Params defaults() {
    Params params{};
    params.struct_size = sizeof params;
    return params;
}

constexpr std::uint32_t flag_if(bool wanted, std::uint32_t flag) {
    return wanted ? flag : 0;
}

/// libfabric's positive error number for one of Weft's.
inline int error_for(weft_status status) {
    switch (status) {
    case WEFT_OK:
        return 0;
    case WEFT_AGAIN:
        return FI_EAGAIN;
    case WEFT_ERR_INVALID_ARGUMENT:
    case WEFT_ERR_INVALID_HANDLE:
    case WEFT_ERR_INVALID_ADDRESS:
    case WEFT_ERR_INVALID_SETTING:
        return FI_EINVAL;
    case WEFT_ERR_INVALID_KEY:
        return FI_EKEYREJECTED;
    case WEFT_ERR_OUT_OF_RANGE:
    case WEFT_ERR_ACCESS_DENIED:
        return FI_EACCES;
    case WEFT_ERR_BUSY:
        return FI_EBUSY;
    case WEFT_ERR_NO_MEMORY:
        return FI_ENOMEM;
    case WEFT_ERR_LIMIT:
        return FI_ENOSPC;
    case WEFT_ERR_UNSUPPORTED:
        return FI_EOPNOTSUPP;
    case WEFT_ERR_NO_PATH:
    case WEFT_ERR_SLOW_PATH:
        return FI_EHOSTUNREACH;
    case WEFT_ERR_PEER_LOST:
        return FI_ECONNRESET;
    case WEFT_ERR_CANCELED:
        return FI_ECANCELED;
    case WEFT_ERR_FORKED:
        return FI_EOPBADSTATE;
    case WEFT_ERR_TRUNCATED:
        return FI_ETRUNC;
    case WEFT_ERR_NOT_FOUND:
        return FI_ENOENT;
    case WEFT_ERR_TIMED_OUT:
        return FI_ETIMEDOUT;
    default:
        return FI_EIO;
    }
}

} // namespace weft::fi

// The border with NCCL. Within the plug-in a failure is a weft::Error; here it becomes a line in
// NCCL's log and one of its codes.
#pragma once

#include "abi.hpp"

#include <weft/weft.hpp>

namespace weft::nccl {

void set_logger(Logger logger);
void log(weft_log_level level, std::string_view line) noexcept;

/// For a handler: logs the current exception, and returns its code.
Result report_exception() noexcept;

/// `entry<f>` is `f` as NCCL calls it.
template <auto Function>
inline constexpr auto entry = nullptr;

template <typename... Arguments, void (*Function)(Arguments...)>
inline constexpr auto entry<Function> = +[](Arguments... arguments) noexcept {
    try {
        Function(arguments...);
        return Result::success;
    } catch (...) {
        return report_exception();
    }
};

inline void require(bool condition, const char* complaint) {
    if (!condition) [[unlikely]] {
        throw Error(WEFT_ERR_INVALID_ARGUMENT, complaint);
    }
}

/// What a pointer from NCCL leads to.
template <typename Object>
Object& given(void* pointer) {
    require(pointer != nullptr, "a pointer that must lead somewhere is null");
    return *static_cast<Object*>(pointer);
}

/// A place for a result, cleared.
template <typename Value>
Value& output(Value* place) {
    return given<Value>(place) = {};
}

} // namespace weft::nccl

// Errors as values, and how an operation that takes time reports its end.
#pragma once

#include <weft/types.h>

#include <chrono>
#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace weft {

/// Joins strings and integers into a message.
template <typename... Parts>
std::string concat(const Parts&... parts) {
    std::string text;
    [[maybe_unused]] const auto append = [&text]<typename Part>(const Part& part) {
        if constexpr (std::is_integral_v<Part>) {
            text += std::to_string(part);
        } else {
            text += part;
        }
    };
    (append(parts), ...);
    return text;
}

/// The outcome of a call. Only an error allocates.
class [[nodiscard]] Status {
public:
    /// Success: it is done.
    Status() = default;
    /// An error. The message says what failed, on which device or peer, why, and what to do.
    template <typename... Parts>
    [[gnu::cold, gnu::noinline]] static Status error(weft_status code, const Parts&... parts) {
        Status status(code);
        status.text_ = std::make_unique<std::string>(concat(parts...));
        return status;
    }
    /// An error that takes no memory to make or copy, for a destructor or when there is none. It
    /// has no message, unless it is WEFT_ERR_NO_MEMORY.
    static Status bare_error(weft_status code) { return Status(code); }
    /// No room just now, and nothing has happened.
    static Status again() { return Status(WEFT_AGAIN); }
    /// Started: its `Completion` will be called.
    static Status pending() { return Status(pending_code); }

    Status(const Status& other)
        : code_(other.code_),
          text_(other.text_ ? std::make_unique<std::string>(*other.text_) : nullptr) {}
    Status& operator=(const Status& other) { return *this = Status(other); }
    Status(Status&&) noexcept = default;
    Status& operator=(Status&&) noexcept = default;
    ~Status() = default;

    [[nodiscard]] bool ok() const { return code_ == WEFT_OK; }
    [[nodiscard]] bool is_again() const { return code_ == WEFT_AGAIN; }
    [[nodiscard]] bool is_pending() const { return code_ == pending_code; }
    [[nodiscard]] bool failed() const { return code_ < WEFT_AGAIN; }
    [[nodiscard]] weft_status code() const { return code_; }
    [[nodiscard]] const char* message() const {
        return text_ ? text_->c_str() : code_ == WEFT_ERR_NO_MEMORY ? "memory has run out" : "";
    }

private:
    static constexpr auto pending_code = static_cast<weft_status>(1);
    explicit Status(weft_status code) : code_(code) {}

    weft_status code_ = WEFT_OK;
    std::unique_ptr<std::string> text_;
};

/// A value, or the status that says why there is none.
template <typename Value>
class [[nodiscard]] Result {
public:
    Result(Status status) : status_(std::move(status)) {}
    template <std::convertible_to<Value> From = Value>
    Result(From&& value) : value_(std::in_place, std::forward<From>(value)) {}

    [[nodiscard]] bool ok() const { return value_.has_value(); }
    [[nodiscard]] const Status& status() const { return status_; }
    Value& operator*() {
        if (!value_) {
            __builtin_unreachable(); // Tells analysers that a good status comes with a value.
        }
        return *value_;
    }
    const Value& operator*() const { return *const_cast<Result&>(*this); }
    Value* operator->() { return &*value_; }
    const Value* operator->() const { return &*value_; }

private:
    Status status_;
    std::optional<Value> value_;
};

/// Returns from the calling function unless the `Status` is a success.
#define WEFT_TRY(expression)                                                           \
    do {                                                                               \
        if (::weft::Status weft_tried = (expression); !weft_tried.ok()) [[unlikely]] { \
            return weft_tried;                                                         \
        }                                                                              \
    } while (false)

/// Base of objects that stay where they were made, because others point to them.
class Immovable {
public:
    Immovable(const Immovable&) = delete;
    Immovable& operator=(const Immovable&) = delete;

protected:
    Immovable() = default;
    ~Immovable() = default;
};

/// Told exactly once of the end of a call that returned `Status::pending()`: from `progress` or
/// `abort`, never from a call that starts work, and only when nothing can touch the buffers any
/// more. It may start more work.
class Completion {
public:
    virtual void complete(Status status) = 0;

protected:
    ~Completion() = default;
};

using Duration = std::chrono::nanoseconds;
inline constexpr Duration forever = Duration::max();

} // namespace weft

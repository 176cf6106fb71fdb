// The operating system's objects, with owners, and its errors, with remedies.
#pragma once

#include "base/clock.hpp"

#include <weft/transport/parcel.hpp>
#include <weft/transport/status.hpp>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>

namespace weft {

/// "cannot `action`: why". Where a limit was hit, it names the limit and how to raise it.
Status system_error(std::string_view action, int error = errno);

std::size_t page_size();

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t step) {
    return (value + step - 1) / step * step;
}

/// Whether [offset, offset + length) lies within [0, limit), without overflow.
constexpr bool within(std::uint64_t offset, std::uint64_t length, std::uint64_t limit) {
    return offset <= limit && length <= limit - offset;
}

/// Fills with bytes that nobody can predict.
void fill_random(std::span<std::byte> bytes);

template <typename Plain>
Plain random_value() {
    Plain value;
    fill_random(std::as_writable_bytes(std::span(&value, 1)));
    return value;
}

Result<Descriptor> duplicate(int fd);

timespec to_timespec(Duration duration);

/// Sleeps until the descriptor is readable (true), or until the deadline or a signal (false).
bool wait_readable(int fd, Instant deadline);

/// A nameless file of zeroes whose pages are all reserved and whose size is sealed, so that
/// touching a mapping of it can never raise SIGBUS.
Result<Descriptor> create_shared_file(const char* purpose, std::size_t length);

/// Owns a mapping of a shared file.
class Mapping {
public:
    enum class Use {
        /// Weft's own structures: faulted in at once, and not inherited by a child.
        internal,
        user_read_only,
        user_writable,
    };

    /// The file may be a peer's: it must be sealed, and hold the range. Any offset will do.
    static Result<Mapping> map(const Descriptor& file, std::uint64_t offset, std::size_t length,
                               Use use);

    Mapping() = default;
    Mapping(Mapping&& other) noexcept { swap(other); }
    Mapping& operator=(Mapping&& other) noexcept {
        swap(other);
        return *this;
    }
    ~Mapping();

    [[nodiscard]] std::byte* data() const { return pages_ + skipped_; }

private:
    void swap(Mapping& other) noexcept {
        std::swap(pages_, other.pages_);
        std::swap(length_, other.length_);
        std::swap(skipped_, other.skipped_);
    }

    std::byte* pages_ = nullptr;
    std::size_t length_ = 0;
    std::size_t skipped_ = 0;
};

/// A descriptor that one thread makes readable to wake another.
class Wakeup {
public:
    static Result<Wakeup> create();

    void signal() const;
    void clear() const;
    [[nodiscard]] int fd() const { return event_.get(); }

private:
    explicit Wakeup(Descriptor event) : event_(std::move(event)) {}
    Descriptor event_;
};

} // namespace weft

// What travels on a stream, and the buffers in which it waits at either end.
//
//   Frame, the message's header, its payload; then the next, with no padding
#pragma once

#include "base/pool.hpp"

#include <weft/transport/iface.hpp>

#include <array>
#include <cstring>
#include <new>

namespace weft::tcp {

struct Frame {
    /// Far apart, so that a stream which has lost its place is soon noticed.
    enum Kind : std::uint16_t { message = 0x6d57, bulk = 0xb257 };

    Kind kind;
    std::uint8_t type;
    std::uint8_t header_length;
    std::uint32_t payload_length_low;
    std::uint32_t payload_length_high;

    static Frame of(Kind kind, const Message& message) {
        const std::uint64_t length = message.payload.size();
        return {kind, message.type, static_cast<std::uint8_t>(message.header.size()),
                static_cast<std::uint32_t>(length), static_cast<std::uint32_t>(length >> 32U)};
    }

    [[nodiscard]] std::uint64_t payload_length() const {
        return std::uint64_t{payload_length_high} << 32U | payload_length_low;
    }
};
static_assert(sizeof(Frame) == 12);

inline constexpr std::size_t max_payload = std::size_t{32} << 10;
inline constexpr std::size_t longest_frame = sizeof(Frame) + max_message_header + max_payload;

/// A queue of bytes. It belongs to the iface, and a peer has one only while it holds something.
class Buffer {
public:
    static constexpr std::size_t capacity = 2 * longest_frame;

    /// Leaves the bytes as they are, so that pages which are never used are never touched.
    Buffer() {} // NOLINT(modernize-use-equals-default)

    [[nodiscard]] std::size_t size() const { return end_ - begin_; }
    [[nodiscard]] Bytes held() const { return {bytes_.data() + begin_, size()}; }

    void consume(std::size_t length) {
        begin_ += length;
        if (begin_ == end_) {
            begin_ = end_ = 0;
        }
    }

    /// The room at the end: at least `wanted`, if the buffer has that much free.
    std::span<std::byte> room(std::size_t wanted) {
        if (capacity - end_ < wanted) {
            std::memmove(bytes_.data(), bytes_.data() + begin_, size());
            end_ -= std::exchange(begin_, 0);
        }
        return {bytes_.data() + end_, capacity - end_};
    }

    void extend(std::size_t length) { end_ += length; }
    void take_back(std::size_t length) { end_ -= length; }

private:
    std::size_t begin_ = 0;
    std::size_t end_ = 0;
    std::array<std::byte, capacity> bytes_;
};

/// One end's claim on a buffer of the pool.
class BufferLoan : Immovable {
public:
    explicit BufferLoan(Pool<Buffer>& pool) : pool_(pool) {}
    ~BufferLoan() { consume(size()); }

    [[nodiscard]] std::size_t size() const { return buffer_ == nullptr ? 0 : buffer_->size(); }
    [[nodiscard]] Bytes held() const { return buffer_ == nullptr ? Bytes() : buffer_->held(); }

    /// Null if there is no memory for one.
    [[nodiscard]] Buffer* take() {
        try {
            if (buffer_ == nullptr) {
                buffer_ = &pool_.take();
            }
        } catch (const std::bad_alloc&) {
            // It stays null.
        }
        return buffer_;
    }

    /// Drops the last bytes, of which it must hold that many.
    void take_back(std::size_t length) {
        buffer_->take_back(length);
        consume(0);
    }

    /// Gives the buffer back if that empties it.
    void consume(std::size_t length) {
        if (buffer_ != nullptr) {
            buffer_->consume(length);
            if (buffer_->size() == 0) {
                pool_.give_back(*std::exchange(buffer_, nullptr));
            }
        }
    }

private:
    Pool<Buffer>& pool_;
    Buffer* buffer_ = nullptr;
};

} // namespace weft::tcp

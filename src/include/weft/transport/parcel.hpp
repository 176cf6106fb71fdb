// What transports exchange over the wire-up channel: bytes and, on one host, file descriptors.
#pragma once

#include <weft/transport/status.hpp>

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace weft {

using Bytes = std::span<const std::byte>;

template <typename Plain>
Bytes bytes_of(const Plain& value) {
    static_assert(std::is_trivially_copyable_v<Plain>);
    return {reinterpret_cast<const std::byte*>(&value), sizeof value};
}

/// Copies a wire struct out of bytes that a peer sent, if there are exactly enough.
template <typename Plain>
[[nodiscard]] bool read_exactly(Bytes bytes, Plain& value) {
    static_assert(std::is_trivially_copyable_v<Plain>);
    if (bytes.size() != sizeof value) {
        return false;
    }
    std::memcpy(&value, bytes.data(), sizeof value);
    return true;
}

/// Owns a file descriptor.
class Descriptor {
public:
    Descriptor() = default;
    explicit Descriptor(int fd) : fd_(fd) {}
    Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Descriptor() {
        if (fd_ >= 0) {
            ::close(fd_);
        }
    }

    [[nodiscard]] int get() const { return fd_; }
    [[nodiscard]] bool valid() const { return fd_ >= 0; }
    [[nodiscard]] int release() { return std::exchange(fd_, -1); }

private:
    int fd_ = -1;
};

/// Values are taken in the order in which they were put. A parcel from a peer is untrusted: `take`
/// fails when it runs short, and every value needs checking.
class Parcel {
public:
    static constexpr std::size_t max_bytes = std::size_t{1} << 20;
    static constexpr std::size_t max_descriptors = 4096;

    std::vector<std::byte> bytes;
    /// One arrives invalid if the receiver has run out of descriptors.
    std::vector<Descriptor> descriptors;

    template <typename Plain>
    void put(const Plain& value) {
        append(bytes_of(value));
    }

    void put_text(std::string_view text) {
        put(static_cast<std::uint32_t>(text.size()));
        append(std::as_bytes(std::span(text)));
    }

    void put_parcel(Parcel inner) {
        put(static_cast<std::uint32_t>(inner.bytes.size()));
        put(static_cast<std::uint32_t>(inner.descriptors.size()));
        append(inner.bytes);
        for (Descriptor& descriptor : inner.descriptors) {
            descriptors.push_back(std::move(descriptor));
        }
    }

    template <typename Plain>
    [[nodiscard]] bool take(Plain& value) {
        Bytes taken;
        return take_bytes(sizeof value, taken) && read_exactly(taken, value);
    }

    [[nodiscard]] bool take_text(std::string& text) {
        std::uint32_t length = 0;
        Bytes taken;
        if (!take(length) || !take_bytes(length, taken)) {
            return false;
        }
        text.assign(reinterpret_cast<const char*>(taken.data()), taken.size());
        return true;
    }

    [[nodiscard]] bool take_parcel(Parcel& inner) {
        std::uint32_t length = 0;
        std::uint32_t count = 0;
        Bytes taken;
        if (!take(length) || !take(count) || !take_bytes(length, taken) ||
            count > descriptors.size() - descriptors_taken_) {
            return false;
        }
        inner = Parcel();
        inner.append(taken);
        while (inner.descriptors.size() < count) {
            inner.descriptors.push_back(std::move(descriptors[descriptors_taken_++]));
        }
        return true;
    }

private:
    void append(Bytes more) {
        const std::size_t end = bytes.size();
        bytes.resize(end + more.size());
        if (!more.empty()) {
            std::memcpy(&bytes[end], more.data(), more.size());
        }
    }

    bool take_bytes(std::size_t length, Bytes& taken) {
        if (length > bytes.size() - bytes_taken_) {
            return false;
        }
        taken = Bytes(bytes).subspan(bytes_taken_, length);
        bytes_taken_ += length;
        return true;
    }

    std::size_t bytes_taken_ = 0;
    std::size_t descriptors_taken_ = 0;
};

} // namespace weft

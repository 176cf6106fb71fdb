// Names of Unix sockets in the abstract namespace, which leave no file behind.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace weft {

class UnixName {
public:
    /// `name` followed by `id` in hexadecimal.
    UnixName(std::string name, std::span<const std::uint8_t, 16> id) {
        for (const std::uint8_t byte : id) {
            name += "0123456789abcdef"[byte >> 4U];
            name += "0123456789abcdef"[byte & 15U];
        }
        address_.sun_family = AF_UNIX;
        const std::size_t used = name.copy(&address_.sun_path[1], sizeof address_.sun_path - 1);
        length_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + used);
    }

    [[nodiscard]] const sockaddr* get() const {
        return reinterpret_cast<const sockaddr*>(&address_);
    }
    [[nodiscard]] socklen_t length() const { return length_; }

private:
    sockaddr_un address_{};
    socklen_t length_ = 0;
};

} // namespace weft

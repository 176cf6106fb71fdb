// A pair of connected Unix sockets, for the targets that read a stream.
#pragma once

#include "base/process.hpp"
#include "base/system.hpp"
#include "base/unix_name.hpp"
#include "fuzz/fuzz.hpp"

namespace weft::test::fuzz {

/// Through a listener, since only that makes a `Socket`.
struct SocketPair {
    SocketPair() {
        static const UnixName name("weft-fuzz-", random_value<ProcessToken>());
        static const Socket listener = [] {
            Socket made = Socket::open(AF_UNIX, SOCK_STREAM);
            CHECK(bind(made.get(), name.get(), name.length()) == 0 && listen(made.get(), 4) == 0);
            return made;
        }();
        CHECK(connect(ours.get(), name.get(), name.length()) == 0);
        tested = listener.accept();
        CHECK(tested.valid());
    }

    /// Some kibibytes, which the tested side has to read before there is room for many more.
    void write(Bytes bytes) const {
        CHECK(bytes.empty() || send(ours.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) ==
                                   static_cast<ssize_t>(bytes.size()));
    }

    [[nodiscard]] std::vector<std::byte> read() const {
        std::vector<std::byte> bytes(1024);
        bytes.resize(std::max<ssize_t>(recv(ours.get(), bytes.data(), bytes.size(), 0), 0));
        return bytes;
    }

    Socket ours = Socket::open(AF_UNIX, SOCK_STREAM);
    Socket tested;
};

} // namespace weft::test::fuzz

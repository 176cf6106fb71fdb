// Runs the two sides of a test in two processes, joined by a socket that carries parcels.
#pragma once

#include "cuda/rig.hpp"

#include <functional>

namespace weft::test {

class Link {
public:
    explicit Link(int socket) : socket_(socket) {}

    void send(const Parcel& parcel) const;
    [[nodiscard]] Parcel receive() const;

    /// Returns once the other side has called it too.
    void meet() const;

private:
    Descriptor socket_;
};

/// The caller has not started the driver.
void run_pair(const std::function<void(const Link&)>& owner,
              const std::function<void(const Link&)>& accessor);

} // namespace weft::test

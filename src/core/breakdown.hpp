// What a worker throws once an exception has cut its work short. Protocols are not written to be
// resumed from there, so operations could wait for ever. Instead the worker leaves its peers, and
// refuses every call but its destruction.
#pragma once

#include <exception>

namespace weft {

class Breakdown : public std::exception {
public:
    enum class Cause { none, memory, foreign_exception };

    explicit Breakdown(Cause cause) : cause_(cause) {}

    [[nodiscard]] const char* what() const noexcept override {
        return cause_ == Cause::memory
                   ? "the worker has broken down, since memory ran out in the middle of its work: "
                     "destroy it, which ends its pending operations"
                   : "the worker has broken down, since a handler or module threw an exception: "
                     "destroy it, which ends its pending operations";
    }

private:
    Cause cause_;
};

} // namespace weft

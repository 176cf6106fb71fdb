// Makes this thread's allocations fail. A program that lists starvation.cpp gets the operator new
// that heeds it.
#pragma once

#include <cstddef>
#include <optional>

namespace weft::test {

/// While it lives, the first `granted` allocations succeed and all later ones fail.
class Starvation {
public:
    explicit Starvation(std::size_t granted = 0) { left_ = granted; }
    Starvation(const Starvation&) = delete;
    Starvation& operator=(const Starvation&) = delete;
    ~Starvation() { left_.reset(); }

    /// How many allocations this thread has asked for, starved or not.
    static std::size_t requests() { return requests_; }

    static bool grants_one() {
        ++requests_;
        if (left_.value_or(1) == 0) {
            return false;
        }
        if (left_) {
            --*left_;
        }
        return true;
    }

private:
    static inline thread_local std::optional<std::size_t> left_;
    static inline thread_local std::size_t requests_ = 0;
};

/// Returns what `call()` does with so little memory.
template <typename Call>
auto starved(const Call& call, std::size_t granted = 0) {
    const Starvation starvation(granted);
    return call();
}

} // namespace weft::test

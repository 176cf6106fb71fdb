// The target's side of remote access: it registers and withdraws windows, and checks what signals
// and notifications say has landed. A withdrawn window is overwritten and watched for a while.
#pragma once

#include "chaos/actor.hpp"

#include <list>

namespace weft::test::chaos {

class Windows {
public:
    explicit Windows(Actor& actor);

    /// Registers a window in each place that has none.
    void replenish();
    void withdraw_one();
    void look_at_signals();
    /// Begins to withdraw those that are left.
    void withdraw_all();
    /// Checks and frees the withdrawn ones, but for the latest `kept`.
    void free_withdrawn(std::size_t kept = 0);

private:
    struct Own {
        Window& window;
        Buffer buffer;
        weft_region* region;
    };

    void withdraw(Own& own);
    void seal(Own& own);
    void look_at_signals(const Own& own);
    void check_landed(Parcel& parcel);

    Actor& actor_;
    std::list<Own> all_;
};

} // namespace weft::test::chaos

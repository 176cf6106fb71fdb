// A group of a round's first lives. The round's seed gives all of them the same series of
// collectives, which each posts at its own pace until the group fails.
#pragma once

#include "chaos/actor.hpp"

namespace weft::test::chaos {

class Collectives {
public:
    explicit Collectives(Actor& actor) : actor_(actor) {}

    void post_next();
    /// Posts what another member has posted. True if there is nothing left.
    bool catch_up();
    void leave();

private:
    [[nodiscard]] bool is_member() const;
    bool join();

    Actor& actor_;
    weft_group* group_ = nullptr;
    bool failed_ = false;
    std::size_t posted_ = 0;
    std::size_t pending_ = 0;
};

} // namespace weft::test::chaos

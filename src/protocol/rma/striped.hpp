// Puts and gets that several adapters share, each taking a stretch by its bandwidth.
#pragma once

#include "protocol/rma/direct.hpp"

namespace weft {

class StripedTransfers : Immovable {
public:
    explicit StripedTransfers(DirectTransfers& direct) : direct_(direct) {}

    /// Adds the run, of `length` bytes in all, to `whole` as a part. It counts on each rail.
    void start(const Run& run, std::uint64_t length, const Path& path, Joint& whole);

private:
    struct Stripe final : Joint {
        explicit Stripe(StripedTransfers& its_owner) : owner(its_owner) {}
        void finished(Status status) override;

        StripedTransfers& owner;
        std::vector<Segment> pieces;
        Completion* completion = nullptr;
    };

    DirectTransfers& direct_;
    Pool<Stripe> stripes_;
};

} // namespace weft

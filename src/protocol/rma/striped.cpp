#include "protocol/rma/striped.hpp"

#include "protocol/staging.hpp"
#include "select/striping.hpp"

namespace weft {

void StripedTransfers::start(const Run& run, std::uint64_t length, const Path& path, Joint& whole) {
    SegmentCursor cursor(run.segments);
    std::uint64_t done = 0;
    for (std::size_t rail = 0; rail < path.rails.size(); ++rail) {
        const std::uint64_t end = stripe_end(path.rails, rail, length);
        if (end == done) {
            continue;
        }
        Stripe& stripe = stripes_.take(*this);
        stripe.completion = &whole;
        stripe.pieces.clear();
        path.rail_counters[rail]->add(1, end - done);
        while (done < end) {
            const Segment& piece = stripe.pieces.emplace_back(cursor.peek(end - done));
            cursor.skip(piece.length);
            done += piece.length;
        }
        Run part = run;
        part.segments = stripe.pieces;
        part.slot = path.rails[rail].slot;
        whole.add_part();
        stripe.begin();
        direct_.start(part, stripe);
        stripe.complete({});
    }
}

void StripedTransfers::Stripe::finished(Status status) {
    owner.stripes_.give_back(*this);
    completion->complete(std::move(status));
}

} // namespace weft

#include "transport/shm/iface.hpp"

#include "transport/host_memory.hpp"

#include <algorithm>

namespace weft::shm {
namespace {

using namespace std::chrono_literals;

/// A store leaves its core within microseconds, and at once if its thread is descheduled.
constexpr Duration cooling_time = 1ms;
/// Some tens of microseconds of idle polling, which hides the cost of reading the clock.
constexpr std::uint32_t polls_between_reviews = 8192;
/// From one ring in one poll, so that a flood starves neither the others nor the caller.
constexpr unsigned burst = 64;

/// With it go the files of the offering side's inbound ring and bell.
struct Offer {
    BellName bell;
    std::uint32_t index;
    std::uint32_t ring_bytes;
};
static_assert(sizeof(Offer) == 24);

Ring& ring_in(const Mapping& mapping) {
    return *reinterpret_cast<Ring*>(mapping.data());
}

} // namespace

ShmEndpoint::ShmEndpoint(ShmIface& iface, std::uint32_t index, Mapping inbound)
    : iface_(iface), inbound_(std::move(inbound)), reader_(ring_in(inbound_)), index_(index) {}

ShmEndpoint::~ShmEndpoint() {
    if (sink_ != nullptr) {
        iface_.active_[index_] = nullptr;
    }
    iface_.release_index(index_);
}

Status ShmEndpoint::connect(Parcel& offer) {
    Offer facts{};
    if (!offer.take(facts) || facts.ring_bytes != sizeof(Ring) || offer.descriptors.size() != 2) {
        return malformed("offer");
    }
    Result<Mapping> ring =
        Mapping::map(offer.descriptors[0], 0, sizeof(Ring), Mapping::Use::internal);
    WEFT_TRY(ring.status());
    Result<BellRope> rope = BellRope::open(offer.descriptors[1], facts.bell, facts.index);
    WEFT_TRY(rope.status());
    outbound_ = std::move(*ring);
    writer_ = RingWriter(ring_in(outbound_));
    rope_ = std::move(*rope);
    return {};
}

void ShmEndpoint::activate(MessageSink& sink) {
    iface_.active_.resize(std::max<std::size_t>(iface_.active_.size(), index_ + 1));
    iface_.active_[index_] = this;
    sink_ = &sink;
    iface_.watch(*this); // The peer may have rung before there was anybody to answer.
}

Status ShmEndpoint::transfer(Direction direction, const Transfer& transfer,
                             Completion& /*completion*/) {
    copy_mapped(direction, transfer.remote->mapped, transfer.segments);
    return {};
}

Status ShmEndpoint::send(const Message& message) {
    if (!writer_.write(message.type, message.header, message.payload)) [[unlikely]] {
        return Status::again();
    }
    // In a ping-pong, claiming lines ahead added up to 100 ns to MPI's latency (AMD EPYC).
    if (std::exchange(spoke_last_, true)) {
        writer_.claim_ahead();
    }
    if (!writer_.is_watched()) [[unlikely]] {
        rope_->pull(iface_.bell_.socket());
    }
    return {};
}

bool ShmEndpoint::drain() {
    // Bounded, since a peer that has only been disconnected may be writing still.
    for (unsigned taken = 0; taken <= slot_count;) {
        if (state_ == State::broken || !reader_.has_message()) {
            return true;
        }
        const unsigned count = receive();
        if (count == 0) {
            return false;
        }
        taken += count;
    }
    return true;
}

unsigned ShmEndpoint::receive() {
    unsigned count = 0;
    RingReader::Outcome outcome{};
    // A look at the next slot would take its cache line from the writer, and delay the answer.
    const unsigned most = spoke_last_ ? 1 : burst;
    while (count < most && (outcome = reader_.read(*sink_)) == RingReader::Outcome::taken) {
        if (++count > 1) {
            reader_.fetch_ahead();
        }
        if (reader_.report()) {
            rope_->pull(iface_.bell_.socket());
        }
    }
    heard_lately_ = true;
    // In a conversation an answer is likely, and its cache line can travel while the caller makes
    // it. Claimed any sooner, the line would be back with the polling peer before it is written.
    if (std::exchange(spoke_last_, false)) {
        writer_.claim_next();
    }
    if (outcome == RingReader::Outcome::garbled) [[unlikely]] {
        state_ = State::broken;
        unlink();
        sink_->broken(malformed("ring"));
    } else if (state_ != State::watched) [[unlikely]] {
        iface_.watch(*this);
    }
    return count;
}

Result<std::unique_ptr<Endpoint>> ShmIface::accept_peer(const PeerInfo& peer, Parcel& offer) {
    if (!peer.neighbour) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "the peer is on another host");
    }
    Result<Descriptor> file = create_shared_file("weft-ring", sizeof(Ring));
    WEFT_TRY(file.status());
    Result<Mapping> ring = Mapping::map(*file, 0, sizeof(Ring), Mapping::Use::internal);
    WEFT_TRY(ring.status());
    Result<Descriptor> bell = duplicate(bell_.file().get());
    WEFT_TRY(bell.status());
    Result<std::unique_ptr<ShmEndpoint>> endpoint = make_endpoint(std::move(*ring));
    WEFT_TRY(endpoint.status());

    offer.put(Offer{bell_.name(), (*endpoint)->index_, sizeof(Ring)});
    offer.descriptors.push_back(std::move(*file));
    offer.descriptors.push_back(std::move(*bell));
    return std::move(*endpoint);
}

Estimate ShmIface::estimate(const PathQuery& /*query*/) {
    return Estimate::usable(capabilities_.transfer_cost);
}

unsigned ShmIface::progress() {
    unsigned work = 0;
    if (armed_) [[unlikely]] {
        armed_ = false;
        bell_.disarm();
    }
    if (bell_.has_rung()) [[unlikely]] {
        ++work; // It may have been rung for room, which lets the worker send again.
        bell_.answer([this](std::uint32_t index) {
            if (index < active_.size() && active_[index] != nullptr) {
                watch(*active_[index]);
            }
        });
    }
    for (ShmEndpoint* endpoint = polled_.front(); endpoint != nullptr;) {
        ShmEndpoint* next = polled_.next(*endpoint);
        if (endpoint->reader_.has_message()) {
            work += endpoint->receive();
        }
        endpoint = next;
    }
    if (++polls_ % polls_between_reviews == 0 && !polled_.empty()) [[unlikely]] {
        cool_down(Clock::now(), false);
    }
    return work;
}

Duration ShmIface::arm() {
    const Instant now = Clock::now();
    const Instant cooled = cool_down(now, true);
    for (ShmEndpoint* endpoint = polled_.front(); endpoint != nullptr;
         endpoint = polled_.next(*endpoint)) {
        if (endpoint->reader_.has_message()) {
            return Duration::zero();
        }
    }
    armed_ = true;
    if (!bell_.arm()) {
        return Duration::zero();
    }
    return polled_.empty() ? forever : cooled - now;
}

void ShmIface::watch(ShmEndpoint& endpoint) {
    if (endpoint.state_ == ShmEndpoint::State::broken) {
        return;
    }
    if (!endpoint.linked()) {
        polled_.push_back(endpoint);
    }
    endpoint.heard_lately_ = true;
    if (std::exchange(endpoint.state_, ShmEndpoint::State::watched) !=
        ShmEndpoint::State::watched) {
        endpoint.reader_.set_watched(true);
    }
}

Instant ShmIface::cool_down(Instant now, bool about_to_sleep) {
    // A lone ring costs a poll no more than the bell does, and is quicker to hear from.
    const bool lone = !about_to_sleep && polled_.front() == polled_.back();
    Instant last = now;
    for (ShmEndpoint* endpoint = polled_.front(); endpoint != nullptr;) {
        ShmEndpoint* next = polled_.next(*endpoint);
        const bool busy = std::exchange(endpoint->heard_lately_, false) || lone;
        if (endpoint->state_ == ShmEndpoint::State::watched) {
            if (about_to_sleep || !busy) {
                endpoint->state_ = ShmEndpoint::State::cooling;
                endpoint->reader_.set_watched(false);
                endpoint->cooled_at_ = Clock::now() + cooling_time;
            }
        } else if (now >= endpoint->cooled_at_ && !endpoint->reader_.has_message()) {
            endpoint->state_ = ShmEndpoint::State::parked;
            endpoint->unlink();
        }
        last = std::max(last, endpoint->cooled_at_);
        endpoint = next;
    }
    return last;
}

Result<std::unique_ptr<ShmEndpoint>> ShmIface::make_endpoint(Mapping inbound) {
    const std::lock_guard lock(index_mutex_);
    const auto index = static_cast<std::uint32_t>(
        std::find(index_used_.begin(), index_used_.end(), false) - index_used_.begin());
    if (index == BellPage::capacity) {
        return Status::error(WEFT_ERR_LIMIT, "the worker has reached the limit of ",
                             BellPage::capacity, " peers in shared memory");
    }
    index_used_.resize(std::max<std::size_t>(index_used_.size(), index + 1));
    auto endpoint = std::make_unique<ShmEndpoint>(*this, index, std::move(inbound));
    index_used_[index] = true;
    return endpoint;
}

void ShmIface::release_index(std::uint32_t index) {
    const std::lock_guard lock(index_mutex_);
    index_used_[index] = false;
}

} // namespace weft::shm

#include "transport/ofi/endpoint.hpp"

namespace weft::ofi {

using namespace std::chrono_literals;

OfiEndpoint::~OfiEndpoint() {
    const std::lock_guard lock(iface_.mutex);
    path_.abandon();
}

Status OfiEndpoint::connect(Parcel& parcel) {
    const OfiDomain& domain = iface_.domain;
    wire::Offer offer{};
    std::string protocol;
    if (!parcel.take(offer) || !parcel.take_text(protocol)) {
        return malformed("offer");
    }
    if (offer.identity.version != wire::version) {
        return Status::error(WEFT_ERR_PROTOCOL, "the peer has another release of the ofi module");
    }
    if (protocol != domain.protocol() || offer.frame_size != domain.frame_size()) {
        return Status::error(WEFT_ERR_DEVICE, "the peer uses ", protocol, " and frames of ",
                             offer.frame_size, " bytes, and this side ", domain.protocol(), " and ",
                             domain.frame_size(),
                             " (set WEFT_OFI_PROVIDER and WEFT_OFI_FABRIC alike on both)");
    }
    lacks_ = domain.capabilities().operations & ~offer.operations;

    // The proof takes one round trip, and depends on neither the peer's worker nor its service
    // thread.
    Lock lock(iface_.mutex);
    WEFT_TRY(path_.connect(offer.identity));
    while (path_.state() == Path::State::proving) {
        if (iface_.pump_for_worker() == 0) {
            lock.unlock();
            std::this_thread::sleep_for(20us);
            lock.lock();
        }
    }
    return path_.failure();
}

void OfiEndpoint::activate(MessageSink& sink) {
    const std::lock_guard lock(iface_.mutex);
    path_.activate(sink);
}

Status OfiEndpoint::transfer(Direction direction, const Transfer& transfer,
                             Completion& completion) {
    const Operations needed = direction == Direction::put ? can_put : can_get;
    if ((iface_.domain.capabilities().operations & needed) == 0) [[unlikely]] {
        return Endpoint::transfer(direction, transfer, completion);
    }
    const std::lock_guard lock(iface_.mutex);
    return path_.transfer(direction, transfer, completion);
}

Status OfiEndpoint::send(const Message& message) {
    const std::lock_guard lock(iface_.mutex);
    return path_.send(message);
}

Status OfiEndpoint::lend(const MemoryRange& range, Loan& loan) {
    if ((iface_.domain.capabilities().operations & can_lend) == 0) {
        return Endpoint::lend(range, loan);
    }
    const Registration* registration = loan.registration;
    if (registration == nullptr) {
        Result<std::unique_ptr<Registration>> made = iface_.domain.register_memory(range);
        WEFT_TRY(made.status());
        loan.hold = std::move(*made);
        registration = loan.hold.get();
    }
    const wire::Key key = static_cast<const Region*>(registration)->key(range.address);
    loan.length = sizeof key;
    std::memcpy(loan.bytes.data(), &key, sizeof key);
    return {};
}

Result<RemoteMemory*> OfiEndpoint::borrow(Bytes loan, const RemoteRange& /*range*/,
                                          MemoryInfo /*local*/) {
    wire::Key key{};
    if (!read_exactly(loan, key)) {
        return malformed("loan");
    }
    FarRange& remote = borrowed_.take();
    remote.key = key;
    return &remote;
}

void OfiEndpoint::give_back(RemoteMemory& borrowed) {
    borrowed_.give_back(static_cast<FarRange&>(borrowed));
}

bool OfiEndpoint::drain() {
    Lock lock(iface_.mutex);
    const bool more_may_wait = iface_.pump_for_worker() > 0;
    path_.hand_on_frames(lock);
    return path_.is_drained(more_may_wait);
}

bool OfiEndpoint::has_heard_nothing() {
    const std::lock_guard lock(iface_.mutex);
    return path_.has_heard_nothing();
}

void OfiEndpoint::abort(const Status& why) {
    const std::lock_guard lock(iface_.mutex);
    path_.close(why);
}

} // namespace weft::ofi

#include "protocol/message/active.hpp"

namespace weft::message {
namespace {

weft_am describe(weft_peer_id peer, const Label& label, const std::byte* header,
                 const std::byte* payload, std::uint64_t length) {
    return {sizeof(weft_am),
            static_cast<std::uint32_t>(label.tag),
            peer,
            header,
            label.header_length,
            payload,
            length,
            0};
}

class InHandler : Immovable {
public:
    explicit InHandler(Engine& engine) : engine_(engine) { engine_.in_handler = true; }
    ~InHandler() { engine_.in_handler = false; }

private:
    Engine& engine_;
};

} // namespace

void ActiveMessages::set_handler(std::uint32_t id, const Handler& handler) {
    handlers_[id] = handler;
    ready_.take_all(without_handler_);
    schedule();
}

bool ActiveMessages::handle_at_once(Source& source, const Label& label, Bytes bytes) {
    const Handler& handler = handlers_[label.tag];
    if (handler.function == nullptr || handler.claims || !source.active.empty() ||
        reinterpret_cast<std::uintptr_t>(bytes.data()) % 8 != 0) {
        return false;
    }
    const Bytes payload = bytes.subspan(label.header_room());
    call(handler, describe(source.id, label, bytes.data(), payload.data(), payload.size()), source,
         true);
    return true;
}

void ActiveMessages::call(Handler handler, weft_am message, const Source& source, bool eager) {
    if (message.claim == 0) {
        deliveries_.tools
            .counter(eager ? Tally::received_eager : Tally::received_rendezvous, source.slot)
            .add(1, message.length);
    }
    const InHandler scope(deliveries_.tools.engine);
    handler.function(handler.argument, &message);
}

void ActiveMessages::wake(Source& source) {
    ready_.remove(source);
    ready_.push_back(source);
    schedule();
}

void ActiveMessages::schedule() {
    if (!ready_.empty() && !linked()) {
        deliveries_.tools.engine.chores.push(*this);
    }
}

bool ActiveMessages::advance() {
    while (Source* source = ready_.pop_front()) {
        dispatch(*source);
    }
    return true;
}

void ActiveMessages::dispatch(Source& source) {
    Store::hold(source);
    while (!source.active.empty() && dispatch_first(source, *source.active.front())) {
    }
    deliveries_.store.let_go(source);
}

/// False if it has to wait.
bool ActiveMessages::dispatch_first(Source& source, Arrival& arrival) {
    const Handler handler = handlers_[arrival.tag];
    Log& log = deliveries_.tools.engine.log;
    if (arrival.delivery != nullptr) {
        return false;
    }
    if (!arrival.failure.ok()) {
        log.write(arrival.failure.code() == WEFT_ERR_PEER_LOST ? WEFT_LOG_INFO : WEFT_LOG_WARN,
                  "an active message for handler ", arrival.tag,
                  " is dropped: ", arrival.failure.message());
        source.active.remove(arrival);
        deliveries_.discard(arrival);
        return true;
    }
    if (handler.function == nullptr) {
        log.write(WEFT_LOG_DEBUG, "an active message waits for handler ", arrival.tag,
                  " to be set");
        without_handler_.remove(source);
        without_handler_.push_back(source);
        return false;
    }
    weft_am message =
        describe(source.id, arrival.label, arrival.header().data(), nullptr, arrival.length);
    if (handler.claims) {
        // The handler may end the message, and its header has to last all the same.
        source.active.remove(arrival);
        alignas(8) std::array<std::byte, WEFT_AM_HEADER_MAX> header;
        std::copy_n(arrival.header().data(), message.header_length, header.begin());
        message.header = header.data();
        message.claim = claims_.add(arrival);
        call(handler, message, source, true);
        return true;
    }
    if (arrival.arrived == arrival.length) {
        source.active.remove(arrival);
        message.payload = arrival.payload.bytes.get();
        call(handler, message, source, arrival.pushed == arrival.length);
        deliveries_.discard(arrival);
        return true;
    }
    if (arrival.pushed < arrival.length) {
        assemble(source, arrival);
        return true;
    }
    return false;
}

void ActiveMessages::assemble(Source& source, Arrival& arrival) {
    source.assembly = deliveries_.tools.blocks.take(arrival.length);
    Delivery& delivery = deliveries_.open(arrival, *this);
    delivery.target.assign(source.assembly.bytes.get(), source.assembly.capacity);
    delivery.start(source.assembly.capacity > 0
                       ? Status()
                       : Status::error(WEFT_ERR_NO_MEMORY, "there is no memory for a payload of ",
                                       arrival.length, " bytes (use WEFT_AM_CLAIM)"));
}

void ActiveMessages::delivered(Arrival& arrival, std::byte* /*buffer*/, std::uint64_t /*length*/,
                               Status status) {
    Source& source = *arrival.from;
    std::swap(arrival.payload, source.assembly);
    deliveries_.tools.blocks.give_back(source.assembly);
    arrival.arrived = arrival.length;
    arrival.failure = std::move(status);
    wake(source);
}

} // namespace weft::message

#include "protocol/rma/detour.hpp"

#include "protocol/rma/emulated_initiator.hpp"
#include "protocol/rma/epilogue.hpp"
#include "protocol/rma/remote_keys.hpp"

namespace weft {

bool has_detour(const Run& run, const Status& refusal) {
    return (refusal.code() == WEFT_ERR_ACCESS_DENIED || refusal.code() == WEFT_ERR_LIMIT) &&
           run.connection->is_ready() && run.connection->can_send();
}

void start_detour(EmulatedInitiator& emulated, const Run& run, const Status& refusal,
                  Joint& whole) {
    Connection& connection = *run.connection;
    Engine& engine = connection.engine;
    // A lost right concerns all later transfers, and a limit only this one's buffer.
    const bool lasts = refusal.code() == WEFT_ERR_ACCESS_DENIED;
    if (RemoteKey* key = connection.part<RemoteKeys>().find(run.region->key);
        lasts && key != nullptr) {
        key->forget_routes();
    }

    const char* operation = run.direction == Direction::put ? "put" : "get";
    const std::string& refuser = engine.transports.slots()[run.slot].transport;
    const TransportSlot& lane = engine.transports.slots()[connection.message_slot];
    const std::string fall = concat("a ", operation, " falls back to emulated over ",
                                    lane.transport, ", which works only while the target polls, ",
                                    "because ", refuser, " cannot be used: ", refusal.message());
    // The former is the cause by which `Routes::admit` knows the same fall.
    const std::string cause = refuser + (lasts ? refusal.message() : " is at a limit");
    if (Status allowed = engine.routes.allow_fall(cause, fall); !allowed.ok()) {
        whole.note(std::move(allowed));
        return;
    }

    Counter& counter = engine.counter(operation, "emulated", connection.message_slot);
    for (const Segment& segment : run.segments) {
        counter.add(1, segment.length);
    }
    if (run.immediate) {
        run.rider->dismount();
    }
    emulated.start(run, whole);
}

} // namespace weft

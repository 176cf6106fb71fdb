#include "collective/workshop.hpp"

#include "core/context.hpp"

namespace weft::collective {

Workshop::Workshop(Worker& its_worker)
    : worker(its_worker), engine(worker.engine()), courier(worker),
      reminders(worker.connections(), courier), instructions_(instruction_sets().front()),
      on_host_(engine.counters.find("reduce", "host", "none", instructions_.name)),
      on_gpu_(engine.counters.find("reduce", "gpu", "none", "kernel")) {}

Workshop::~Workshop() {
    for (const Scratch& scratch : scratch_) {
        try {
            worker.context().deregister(*scratch.bytes.region,
                                        [&memory = engine.memory, address = scratch.bytes.address] {
                                            static_cast<void>(memory.free(address));
                                        });
        } catch (const std::bad_alloc&) {
            // What is not freed here goes with the context.
        }
    }
}

Status Workshop::provide(Taken& held, MemoryInfo memory, std::uint64_t length) {
    const auto suits = [&](const Scratch& scratch) {
        return scratch.asked == memory && scratch.bytes.length >= length;
    };
    if (held != nullptr && suits(*held)) {
        return {};
    }
    held.reset();
    auto found = std::find_if(scratch_.begin(), scratch_.end(),
                              [&](const Scratch& kept) { return !kept.is_taken && suits(kept); });
    if (found == scratch_.end()) {
        // Few sizes, so that little is kept that nobody can use.
        const std::uint64_t rounded = std::bit_ceil(length);
        const Result<void*> address = engine.memory.allocate(memory, rounded);
        WEFT_TRY(address.status());
        const Result<Region*> region = engine.regions.add(*address, rounded, WEFT_REGION_POLLED);
        if (!region.ok()) {
            WEFT_TRY(engine.memory.free(*address));
            return region.status();
        }
        found = scratch_.insert(
            found, {{static_cast<std::byte*>(*address), rounded, (*region)->range.memory, *region},
                    memory,
                    false});
    }
    found->is_taken = true;
    held.reset(&*found);
    return {};
}

Status Workshop::copy(const Bytespan& to, const Bytespan& from, Segment& segment,
                      Completion& completion) {
    if (to.address == from.address || from.length == 0) {
        return {};
    }
    if (!to.memory.on_gpu() && !from.memory.on_gpu()) {
        std::memcpy(to.address, from.address, from.length);
        return {};
    }
    segment = {from.address, 0, from.length};
    return engine.copier->copy({.segments = {&segment, 1},
                                .local = from.memory,
                                .far_base = to.address,
                                .far = to.memory,
                                .avoid_switch = true},
                               completion);
}

Status Workshop::reduce(const Reduction& reduction, MemoryInfo memory, Completion& completion) {
    if (!memory.on_gpu()) {
        reduce_on_host(reduction);
        return {};
    }
    on_gpu_.add(1, reduction.count * describe(reduction.type).size);
    return engine.copier->reduce(reduction, memory.device, completion);
}

void Workshop::reduce_on_host(const Reduction& reduction) {
    on_host_.add(1, reduction.count * describe(reduction.type).size);
    instructions_.reduce(reduction);
}

Counter& Workshop::counter(const char* operation, const char* protocol, const Peer* peer) {
    const Connection* connection = peer == nullptr ? nullptr : Connection::of(*peer);
    if (connection == nullptr || connection->max_payload == 0) {
        return engine.counters.find(operation, protocol, "none", "none");
    }
    return engine.counter(operation, protocol, connection->message_slot);
}

} // namespace weft::collective

#include "protocol/engine.hpp"

#include "protocol/rma/remote_keys.hpp"

namespace weft {

Engine::Engine(const Commons& commons, std::uint32_t worker, std::shared_ptr<Mailbox> mailbox)
    : Commons(commons), worker_index(worker),
      copier(memory.gpu() == nullptr ? nullptr : memory.gpu()->open_copier()),
      routes(counters, log, settings["WEFT_STRICT"].number != 0), transit_buffers(memory.gpu()),
      outbound_buffers(memory.gpu()), inbound_buffers(memory.gpu()),
      pin_regions(settings["WEFT_PIN_REGIONS"].number != 0),
      max_operations(settings["WEFT_MAX_OPERATIONS"].number), mailbox_(std::move(mailbox)) {
    for (const TransportSlot& slot : transports.slots()) {
        OpenIface& opened = ifaces.emplace_back(OpenIface{nullptr, slot.missing});
        if (slot.domain == nullptr) {
            continue;
        }
        if (Result<std::unique_ptr<Iface>> iface = slot.domain->open_iface(copier.get());
            iface.ok()) {
            opened.iface = std::move(*iface);
        } else {
            opened.missing = iface.status().message();
            log.warn_once(
                slot.transport + opened.missing,
                concat("a worker has to do without ", slot.transport, ": ", opened.missing));
        }
    }
}

Engine::~Engine() {
    ifaces.clear();
    copier.reset();
    while (const RemoteKey* key = remote_keys.pop_front()) {
        delete key;
    }
}

Status Engine::locate_as_told(const weft_op_params& params, const void* buffer, std::size_t length,
                              Identified& result) const {
    if (length == 0) {
        result = {};
        return {};
    }
    if (buffer == nullptr) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT, "the buffer is null");
    }
    if (params.region == nullptr) {
        result = {.memory = {.kind = params.memory}, .begin = 0, .end = UINTPTR_MAX};
        if (result.memory.on_gpu()) {
            result.memory.device = static_cast<std::int16_t>(params.device);
        }
        return {};
    }
    const MemoryRange& range = static_cast<const Region*>(params.region)->range;
    const auto begin = reinterpret_cast<std::uintptr_t>(range.address);
    if (!within(reinterpret_cast<std::uintptr_t>(buffer) - begin, length, range.length)) {
        return Status::error(WEFT_ERR_OUT_OF_RANGE, "the local buffer of ", length,
                             " bytes does not lie in the region that was named for it");
    }
    result = {range.memory, begin, begin + range.length};
    return {};
}

void Engine::pin_if_registered(const std::byte* buffer, std::size_t length, int device,
                               MemoryInfo& kind) {
    if (memory.gpu() == nullptr || !pin_regions) {
        return;
    }
    // A region, or the caller, knows nothing of what has been pinned since.
    Identified now;
    if ((memory.identify(buffer, length, now).ok() && now.memory.kind == WEFT_MEMORY_PINNED) ||
        regions.pin_around(buffer, length, device)) {
        kind = StagingPool::memory;
    }
}

Counter& Engine::counter(const char* operation, const char* protocol, std::uint32_t slot) {
    const TransportSlot& used = transports.slots()[slot];
    return counters.find(operation, protocol, used.transport.c_str(), used.device.c_str());
}

Status Engine::retire(Region& region, Completion* waiter) const {
    RegionTable::Withdrawn withdrawn = regions.withdraw(region);
    if (!withdrawn.was_reached) {
        withdrawn.region->release();
        return {};
    }
    service.retire(std::move(withdrawn.region), GateWords::owner_lost,
                   [mailbox = mailbox_, waiter] {
                       if (waiter != nullptr) {
                           mailbox->post(mail::Retired{waiter});
                       }
                   });
    return Status::pending();
}

Status Engine::follow(const weft_op_params& params, Completion& completion) const {
    if (copier == nullptr) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "there is no stream or event to follow: ",
                             transports.no_gpu().message());
    }
    const bool stream = (params.flags & WEFT_AFTER_STREAM) != 0;
    return copier->follow(stream ? Copier::Marker::stream : Copier::Marker::event, params.after,
                          completion);
}

} // namespace weft

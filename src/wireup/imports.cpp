#include "wireup/imports.hpp"

#include "base/peer_status.hpp"
#include "wireup/address.hpp"

namespace weft {
namespace {

/// Of one owner at a time. It keeps the answers, and the descriptors in them, until they are read,
/// and drops a peer that leaves too many unread.
constexpr std::size_t most_asked = 256;

PackedAddress peer_of(const Imports::Request& request) {
    return worker_address(request.link->address, request.pair.remote);
}

void drop_imports(RemoteRegion& region) {
    region.pin.release();
    region.imports.clear();
}

} // namespace

Imports::~Imports() {
    // The workers have gone, and their accesses with them.
    for (auto& [name, held] : draining_) {
        drop_imports(*held.region);
    }
}

void Imports::look_up(Request request) {
    return_spent();
    switchboard_.attempt(*request.link, [&] {
        Window& window = windows_[request.pair.context];
        window.waiting.push_back(std::move(request));
        ask_more(window);
    });
}

void Imports::ask_more(Window& window) {
    for (; window.asked < most_asked && !window.waiting.empty(); ++window.asked) {
        const std::uint64_t ticket = next_ticket_++;
        const Request& request =
            asked_.emplace(ticket, std::move(window.waiting.front())).first->second;
        window.waiting.pop_front();
        wire::Frame frame = wire::frame(
            wire::Type::look_up,
            wire::LookUp{ticket, request.key, static_cast<std::uint32_t>(request.slots.size()), 0});
        for (const SlotPair slots : request.slots) {
            frame.parcel.put(slots.remote);
        }
        switchboard_.send(*request.link, std::move(frame));
    }
}

Result<Imports::Request> Imports::take_request(const Link& link, std::uint64_t ticket) {
    const auto found = asked_.find(ticket);
    if (found == asked_.end() || found->second.link != &link) {
        return wire::malformed("answer to a look-up");
    }
    Window& window = windows_.at(link.identity());
    --window.asked;
    ask_more(window);
    return std::move(asked_.extract(found).mapped());
}

Status Imports::denial_arrived(Link& link, Parcel& parcel) {
    std::uint64_t ticket = 0;
    Status why;
    if (!parcel.take(ticket) || !wire::take_failure(parcel, why)) {
        return wire::malformed("answer to a look-up");
    }
    why = Status::error(failure_from_peer(why.code()), why.message());
    const Result<Request> request = take_request(link, ticket);
    WEFT_TRY(request.status());
    if (request->mailbox != nullptr) {
        request->mailbox->post(mail::LookedUp{peer_of(*request), request->key, std::move(why)});
    }
    return {};
}

Status Imports::grant_arrived(Link& link, Parcel& parcel) {
    wire::Grant grant{};
    Parcel page;
    if (!parcel.take(grant) || !is_memory_kind(grant.memory_kind) ||
        grant.length > UINT64_MAX - grant.base || held_.contains({link.identity(), grant.lease}) ||
        (grant.page == wire::Grant::new_page &&
         (!parcel.take_parcel(page) || page.descriptors.size() != 1))) {
        return wire::malformed("grant");
    }
    Result<Request> request = take_request(link, grant.ticket);
    WEFT_TRY(request.status());
    if (grant.page == wire::Grant::new_page) {
        Result<Mapping> mapping =
            Mapping::map(page.descriptors[0], 0, wire::lease_page_bytes, Mapping::Use::internal);
        pages_.insert_or_assign({link.identity(), grant.lease / wire::leases_per_page},
                                mapping.ok() ? Result<std::shared_ptr<Mapping>>(
                                                   std::make_shared<Mapping>(std::move(*mapping)))
                                             : mapping.status());
    }

    Result<std::shared_ptr<GateWords>> words = shared_words(link, grant);
    const auto region = std::make_shared<RemoteRegion>(
        request->key, words.ok() ? *words : std::make_shared<GateWords>());
    if (!words.ok()) {
        region->words->open_for = request->key;
    }
    region->lease = grant.lease;
    region->bounds = {grant.base, grant.length, grant.flags};
    region->memory = {static_cast<weft_memory_kind>(grant.memory_kind), grant.device,
                      grant.driver_copies_only != 0};
    // A neighbour's memory is reached without its help, which is safe only behind a shared gate.
    WEFT_TRY(
        import_all(*request, link.info.neighbour ? words.status() : Status(), parcel, *region));

    const auto entry =
        held_.emplace(LeaseName(link.identity(), grant.lease), Held{std::move(*request), region})
            .first;
    const Request& held = entry->second.request;
    // An empty region guards lent buffers, which need no import. With a gate that its owner cannot
    // see, a copy could land after the owner has taken a buffer back.
    const bool is_unsafe = link.info.neighbour && !words.ok() && grant.length == 0;
    if (held.mailbox != nullptr) {
        held.mailbox->post(is_unsafe ? mail::LookedUp{peer_of(held), held.key, words.status()}
                                     : mail::LookedUp{peer_of(held), held.key, region});
    }
    if (held.mailbox == nullptr || is_unsafe) {
        release(entry, GateWords::owner_lost);
    }
    return {};
}

Result<std::shared_ptr<GateWords>> Imports::shared_words(const Link& link,
                                                         const wire::Grant& grant) {
    const auto page = pages_.find({link.identity(), grant.lease / wire::leases_per_page});
    if (grant.page == wire::Grant::unshared || page == pages_.end()) {
        return Status::error(WEFT_ERR_LIMIT, "the peer could not share a page of leases");
    }
    WEFT_TRY(page->second.status());
    const std::shared_ptr<Mapping>& mapping = *page->second;
    return std::shared_ptr<GateWords>(
        mapping, reinterpret_cast<GateWords*>(
                     mapping->data() + grant.lease % wire::leases_per_page * wire::lease_stride));
}

Status Imports::import_all(const Request& request, const Status& no_gate, Parcel& parcel,
                           RemoteRegion& region) const {
    region.imports.resize(transports_.slots().size());
    const RemoteRange range{region.bounds.length, region.memory,
                            (region.bounds.flags & WEFT_REGION_WRITE) != 0};
    for (const SlotPair slots : request.slots) {
        Status outcome;
        Parcel exported;
        if (!wire::take_outcome(parcel, outcome) || !parcel.take_parcel(exported)) {
            return wire::malformed("grant");
        }
        Domain& domain = *transports_.slots()[slots.local].domain;
        RemoteRegion::Import& import = region.imports[slots.local];
        if (outcome.ok() &&
            (domain.capabilities().remote_kinds & kind_bit(range.memory.kind)) == 0) {
            return wire::malformed("grant");
        }
        if (!outcome.ok() || !no_gate.ok()) {
            import.refusal = (outcome.ok() ? no_gate : outcome).message();
            continue;
        }
        Result<std::unique_ptr<RemoteMemory>> memory =
            domain.import_memory(request.peer, range, exported);
        if (memory.ok()) {
            // Atomics act on the mapping, and are checked against the alignment that was granted.
            const auto mapped = reinterpret_cast<std::uintptr_t>((*memory)->mapped);
            const std::uint64_t to_word = (0 - mapped) % RegionBounds::widest_word;
            if (mapped != 0 && !region.bounds.is_aligned(region.bounds.base + to_word,
                                                         RegionBounds::widest_word)) {
                return wire::malformed("grant");
            }
            import.memory = std::move(*memory);
        } else {
            import.refusal = memory.status().message();
        }
    }
    return {};
}

Status Imports::withdrawal_arrived(Link& link, Parcel& parcel) {
    std::uint32_t lease = 0;
    if (!parcel.take(lease)) {
        return wire::malformed("withdrawal");
    }
    // It may have crossed with our release.
    if (const auto entry = held_.find({link.identity(), lease}); entry != held_.end()) {
        const Request& request = entry->second.request;
        request.mailbox->post(mail::Withdrawn{peer_of(request), request.key});
        release(entry, GateWords::withdrawn);
    }
    return {};
}

void Imports::give_up(const Identity& owner, const RemoteRegion& region) {
    const auto entry = held_.find({owner, region.lease});
    if (entry != held_.end() && entry->second.region.get() == &region) {
        release(entry, GateWords::withdrawn);
    }
}

void Imports::release_all(const WorkerPair& pair) {
    if (const auto window = windows_.find(pair.context); window != windows_.end()) {
        window->second.waiting.remove_if([&](const Request& one) { return one.pair == pair; });
    }
    for (auto& [ticket, request] : asked_) {
        if (request.pair == pair) {
            request.mailbox = nullptr;
        }
    }
    auto entry = held_.lower_bound({pair.context, 0});
    while (entry != held_.end() && entry->first.first == pair.context) {
        entry = entry->second.request.pair == pair ? release(entry, GateWords::owner_lost)
                                                   : std::next(entry);
    }
}

Imports::HeldEntry Imports::release(HeldEntry entry, std::uint64_t why) {
    entry->second.region->gate.close(why);
    entry->second.request.mailbox = nullptr;
    draining_.insert(held_.extract(entry++));
    draining_since_ = Clock::now();
    return entry;
}

void Imports::return_spent() {
    // Only each time that the list has doubled, since an idle worker may hold on to many.
    if (spent_.size() < return_spent_at_) {
        return;
    }
    std::erase_if(spent_, [this](const auto& entry) {
        const Held& held = entry.second;
        if (held.region.use_count() > 1) {
            return false;
        }
        switchboard_.send(*held.request.link, wire::Type::returned, held.region->lease);
        return true;
    });
    return_spent_at_ = 2 * spent_.size();
}

void Imports::link_lost(Link& link) {
    // Its pairs of workers have parted, so nothing of it is held any more.
    windows_.erase(link.identity());
    std::erase_if(asked_, [&](const auto& entry) { return entry.second.link == &link; });
    std::erase_if(pages_, [&](const auto& entry) { return entry.first.first == link.identity(); });
    std::erase_if(spent_, [&](const auto& entry) { return entry.second.request.link == &link; });
    for (auto& [name, held] : draining_) {
        if (held.request.link == &link) {
            held.request.link = nullptr;
        }
    }
}

Instant Imports::tick() {
    for (auto next = draining_.begin(); next != draining_.end();) {
        const auto entry = next++;
        RemoteRegion& region = *entry->second.region;
        if (!region.gate.drained() || region.channels != 0 || !region.pin.try_release()) {
            continue;
        }
        drop_imports(region);
        if (Link* link = entry->second.request.link) {
            switchboard_.send(*link, wire::Type::released, region.lease);
            spent_.insert(draining_.extract(entry));
        } else {
            draining_.erase(entry);
        }
    }
    return draining_.empty() ? never : next_look(draining_since_);
}

} // namespace weft

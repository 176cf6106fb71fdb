#include "wireup/grants.hpp"

#include "wireup/imports.hpp"

#include <algorithm>

namespace weft {
namespace {

using namespace std::chrono_literals;

/// How long to wait, when no access is left, for a peer to drop an import that should go before the
/// memory does. Only a stopped peer takes this long.
constexpr Duration importer_grace = 1s;
constexpr std::size_t most_leases = std::size_t{1} << 22;
constexpr std::uint32_t most_slots = 256;

} // namespace

Grants::~Grants() {
    for (const Retirement& retirement : retirements_) {
        retirement.region->release();
    }
}

Status Grants::look_up_arrived(Link& link, Parcel& parcel) {
    wire::LookUp request{};
    if (!parcel.take(request) || request.slot_count > most_slots) {
        return wire::malformed("look-up");
    }
    std::vector<std::uint32_t> slots(request.slot_count);
    for (std::uint32_t& slot : slots) {
        if (!parcel.take(slot) || slot >= transports_.slots().size() ||
            transports_.slots()[slot].domain == nullptr) {
            return wire::malformed("look-up");
        }
    }
    Ledger& ledger = ledgers_[&link];
    const Result<std::shared_ptr<Region>> found = regions_.find(request.key);
    const Result<std::uint32_t> number = found.ok() ? claim_lease(ledger) : found.status();
    if (!number.ok()) {
        wire::Frame denial = wire::frame(wire::Type::denial, request.ticket);
        wire::put_outcome(denial.parcel, number.status());
        switchboard_.send(link, std::move(denial));
        return {};
    }

    Region& region = **found;
    const MemoryInfo& memory = region.range.memory;
    wire::Grant grant{request.ticket,
                      region.bounds.base,
                      region.bounds.length,
                      region.bounds.flags,
                      *number,
                      memory.kind,
                      memory.device,
                      memory.driver_copies_only,
                      wire::Grant::unshared};
    Lease& lease = ledger.leases[*number];
    holders_.emplace(request.key, Holder{&link, *number}); // First: a key implies a holder.
    lease = {.key = request.key};
    Parcel page;
    const Status shared = link.info.neighbour ? share_words(ledger, grant, page) : Status();

    wire::Frame frame = wire::frame(wire::Type::grant, grant);
    if (grant.page == wire::Grant::new_page) {
        frame.parcel.put_parcel(std::move(page));
    }
    for (const std::uint32_t slot : slots) {
        Parcel exported;
        const Status outcome = shared.ok() ? export_to(link, region, slot, exported) : shared;
        lease.importer_closes_first |=
            outcome.ok() && (*region.registrations.get(transports_, slot))->importers_close_first();
        wire::put_outcome(frame.parcel, outcome);
        frame.parcel.put_parcel(outcome.ok() ? std::move(exported) : Parcel());
    }
    switchboard_.send(link, std::move(frame));
    return {};
}

Result<std::uint32_t> Grants::claim_lease(Ledger& ledger) {
    if (!ledger.free.empty()) {
        const std::uint32_t number = ledger.free.back();
        ledger.free.pop_back();
        return number;
    }
    if (ledger.leases.size() == most_leases) {
        return Status::error(WEFT_ERR_LIMIT, "one context may hold no more than ", most_leases,
                             " keys of another");
    }
    ledger.leases.emplace_back();
    return static_cast<std::uint32_t>(ledger.leases.size() - 1);
}

Status Grants::share_words(Ledger& ledger, wire::Grant& grant, Parcel& page) {
    const std::uint32_t page_number = grant.lease / wire::leases_per_page;
    if (ledger.pages.contains(page_number)) {
        grant.page = wire::Grant::known_page;
    } else {
        Result<Descriptor> file = create_shared_file("weft-leases", wire::lease_page_bytes);
        WEFT_TRY(file.status());
        Result<Mapping> mapping =
            Mapping::map(*file, 0, wire::lease_page_bytes, Mapping::Use::internal);
        WEFT_TRY(mapping.status());
        ledger.pages.emplace(page_number, std::move(*mapping));
        page.descriptors.push_back(std::move(*file));
        grant.page = wire::Grant::new_page;
    }
    Lease& lease = ledger.leases[grant.lease];
    lease.words =
        reinterpret_cast<GateWords*>(ledger.pages[page_number].data() +
                                     grant.lease % wire::leases_per_page * wire::lease_stride);
    lease.words->open_for = lease.key;
    return {};
}

Status Grants::export_to(const Link& link, Region& region, std::uint32_t slot,
                         Parcel& parcel) const {
    Domain& domain = *transports_.slots()[slot].domain;
    if (region.range.length == 0 ||
        (domain.capabilities().remote_kinds & kind_bit(region.range.memory.kind)) == 0) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "it cannot export such a region");
    }
    const Result<Registration*> registration = region.registrations.get(transports_, slot);
    WEFT_TRY(registration.status());
    WEFT_TRY((*registration)->export_to(link.info, parcel));
    // Half, since a grant holds several exports, of which one at most is large.
    if (parcel.bytes.size() > Parcel::max_bytes / 2 ||
        parcel.descriptors.size() > Parcel::max_descriptors / 2) {
        return Status::error(WEFT_ERR_LIMIT, "the region is made of more than ",
                             Parcel::max_descriptors / 2, " allocations (register it in parts)");
    }
    return {};
}

Status Grants::release_arrived(Link& link, Parcel& parcel) {
    const std::vector<Lease>& leases = ledgers_[&link].leases;
    std::uint32_t number = 0;
    if (!parcel.take(number) || number >= leases.size() || leases[number].key == 0) {
        return wire::malformed("release");
    }
    release_lease(link, number);
    return {};
}

Status Grants::return_arrived(Link& link, Parcel& parcel) {
    Ledger& ledger = ledgers_[&link];
    std::uint32_t number = 0;
    if (!parcel.take(number) || number >= ledger.leases.size() ||
        !std::exchange(ledger.leases[number].awaits_return, false)) {
        return wire::malformed("return");
    }
    ledger.free.push_back(number);
    return {};
}

void Grants::Lease::close_gate() const {
    if (std::uint64_t open = key; words != nullptr) {
        words->open_for.compare_exchange_strong(open, GateWords::owner_lost);
    }
}

void Grants::release_lease(Link& link, std::uint32_t number) {
    const Lease lease = std::exchange(ledgers_[&link].leases[number], {.awaits_return = true});
    lease.close_gate();
    const auto [first, last] = holders_.equal_range(lease.key);
    holders_.erase(std::find_if(first, last, [&](const auto& entry) {
        return entry.second.link == &link && entry.second.lease == number;
    }));
}

bool Grants::close_gates(const Link& link) {
    bool quiet = true;
    for (const Lease& lease : ledgers_[&link].leases) {
        lease.close_gate();
        quiet = quiet && lease.is_quiet();
    }
    return quiet;
}

void Grants::link_lost(Link& link) {
    const std::vector<Lease>& leases = ledgers_[&link].leases;
    for (std::uint32_t number = 0; number < leases.size(); ++number) {
        if (leases[number].key != 0) {
            release_lease(link, number);
        }
    }
    ledgers_.erase(&link);
}

void Grants::retire(std::shared_ptr<Region> region, std::uint64_t why, std::function<void()> done) {
    const weft_key key = region->key;
    retirements_.push_back({std::move(region), std::move(done), Clock::now()});
    for (auto [entry, last] = holders_.equal_range(key); entry != last; ++entry) {
        const Holder& holder = entry->second;
        if (GateWords* words = ledgers_[holder.link].leases[holder.lease].words) {
            words->open_for = why; // Sequentially consistent: see Gate::enter.
        }
        switchboard_.send(*holder.link, wire::Type::withdraw, holder.lease);
    }
}

bool Grants::is_over(const Retirement& retirement, Instant now) const {
    const auto [first, last] = holders_.equal_range(retirement.region->key);
    return retirement.region->own_accesses_drained() &&
           std::all_of(first, last, [&](const auto& entry) {
               const Lease& lease = ledgers_.at(entry.second.link).leases[entry.second.lease];
               return lease.is_quiet() &&
                      (!lease.importer_closes_first || now - retirement.since > importer_grace);
           });
}

Instant Grants::tick() {
    retirements_.remove_if([this, now = Clock::now()](const Retirement& retirement) {
        if (!is_over(retirement, now) || !retirement.region->try_release()) {
            return false;
        }
        retirement.done();
        return true;
    });
    return retirements_.empty() ? never : next_look(retirements_.back().since);
}

} // namespace weft

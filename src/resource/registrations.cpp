#include "resource/registrations.hpp"

namespace weft {

Result<Registration*> Registrations::get(const Transports& transports, std::uint32_t slot) {
    const std::lock_guard lock(mutex_);
    if (const Entry* entry = find(slot); entry != nullptr && entry->registration != nullptr) {
        return entry->registration.get();
    }
    WEFT_TRY(transports.check_direct_access(slot, range_.memory));
    Result<std::unique_ptr<Registration>> made =
        transports.slots()[slot].domain->register_memory(range_);
    WEFT_TRY(made.status());
    return add(slot, std::move(*made));
}

Registration* Registrations::register_local(const Transports& transports, std::uint32_t slot) {
    if (transports.slots()[slot].domain->capabilities().is_adapter && range_.length > 0) {
        if (const Result<Registration*> made = get(transports, slot); made.ok()) {
            return *made;
        }
    }
    // The transport then registers what each transfer needs, and reports what fails.
    const std::lock_guard lock(mutex_);
    const Entry* entry = find(slot);
    return entry != nullptr ? entry->registration.get() : add(slot, nullptr);
}

Registration* Registrations::add(std::uint32_t slot, std::unique_ptr<Registration> registration) {
    auto* entry = new Entry{slot, std::move(registration), newest_.load()};
    newest_.store(entry, std::memory_order_release);
    return entry->registration.get();
}

void Registrations::clear() {
    for (Entry* entry = newest_.exchange(nullptr); entry != nullptr;) {
        delete std::exchange(entry, entry->older);
    }
}

} // namespace weft

#include "address_vector.hpp"

#include "endpoint.hpp"

#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <string_view>

namespace weft::fi {
namespace {

/// An address is a password and this goes to logs, so it shows only a hash.
const char* describe_address(fid_av* /*av*/, const void* address, char* buffer,
                             std::size_t* length) {
    const std::uint64_t hash = std::hash<std::string_view>()(
        std::string_view(static_cast<const char*>(address), sizeof(Address)));
    *length = static_cast<std::size_t>(std::snprintf(buffer, *length, "weft://%016" PRIx64, hash));
    ++*length;
    return buffer;
}

/// Only a worker can tell a good address. Making an endpoint to one dials nothing.
weft_status check(weft_worker* worker, const Address& address) {
    weft_ep* ep = nullptr;
    const weft_status status = weft_ep_create(worker, address.data(), address.size(), nullptr, &ep);
    return status == WEFT_OK ? weft_ep_destroy(ep) : status;
}

} // namespace

constinit fi_ops AddressVector::base_ops = [] {
    auto table = refusing<fi_ops>();
    table.close = in_turn<AddressVector, close_unused<AddressVector>>;
    return table;
}();

constinit fi_ops_av AddressVector::vector_ops = [] {
    auto table = refusing<fi_ops_av>();
    table.insert = in_turn<AddressVector, &AddressVector::insert>;
    table.remove = in_turn<AddressVector, &AddressVector::remove>;
    table.lookup = in_turn<AddressVector, &AddressVector::look_up>;
    table.straddr = describe_address;
    return table;
}();

AddressVector::AddressVector(Domain& domain, void* context)
    : fid_av{{FI_CLASS_AV, context, &base_ops}, &vector_ops}, DomainObject(domain) {}

int AddressVector::open(Domain& domain, fi_av_attr* attributes, fid_av** av, void* context) {
    if (attributes == nullptr || av == nullptr || attributes->type > FI_AV_TABLE) {
        return -FI_EINVAL;
    }
    // Vectors that processes share, and insertions that complete later.
    if (attributes->name != nullptr || (attributes->flags & (FI_EVENT | FI_READ)) != 0) {
        return -FI_ENOSYS;
    }
    if ((attributes->flags & ~FI_SYMMETRIC) != 0) {
        return -FI_EBADFLAGS;
    }
    if (attributes->type == FI_AV_UNSPEC) {
        attributes->type = domain.attributes.av_type == FI_AV_MAP ? FI_AV_MAP : FI_AV_TABLE;
    }
    *av = new AddressVector(domain, context);
    return 0;
}

int AddressVector::insert(const void* addresses, std::size_t count, fi_addr_t* indices,
                          std::uint64_t flags, void* context) {
    if ((flags & ~(FI_MORE | FI_SYNC_ERR)) != 0) {
        return -FI_EBADFLAGS;
    }
    auto* errors = (flags & FI_SYNC_ERR) != 0 ? static_cast<int*>(context) : nullptr;
    if (count > INT32_MAX || (count > 0 && addresses == nullptr) ||
        ((flags & FI_SYNC_ERR) != 0 && errors == nullptr)) {
        return -FI_EINVAL;
    }
    OwnedWorker spare;
    weft_worker* worker = domain().endpoints.empty() ? nullptr : domain().endpoints[0]->worker();
    if (worker == nullptr) {
        if (const weft_status status = weft_worker_create(domain().context(), nullptr, &worker);
            status != WEFT_OK) {
            return domain().result_of(status);
        }
        spare.reset(worker);
    }
    int inserted = 0;
    for (std::size_t position = 0; position < count; ++position) {
        Address address;
        std::memcpy(&address, static_cast<const std::byte*>(addresses) + position * sizeof address,
                    sizeof address);
        const int result = domain().result_of(check(worker, address));
        const fi_addr_t index = result == 0 ? add(address) : FI_ADDR_NOTAVAIL;
        inserted += result == 0 ? 1 : 0;
        if (indices != nullptr) {
            indices[position] = index;
        }
        if (errors != nullptr) {
            errors[position] = -result;
        }
    }
    for (Endpoint* endpoint : domain().endpoints) {
        endpoint->follow(*this);
    }
    return inserted;
}

/// A table promises the lowest index that is free.
fi_addr_t AddressVector::add(const Address& address) {
    ++changes_;
    if (free_.empty()) {
        addresses_.push_back(address);
        return addresses_.size() - 1;
    }
    const fi_addr_t index = free_.extract(free_.begin()).value();
    addresses_[index] = address;
    return index;
}

int AddressVector::remove(const fi_addr_t* indices, std::size_t count, std::uint64_t flags) {
    if (flags != 0) {
        return -FI_EBADFLAGS;
    }
    if (count > 0 && indices == nullptr) {
        return -FI_EINVAL;
    }
    const std::span all(indices, count);
    for (const fi_addr_t index : all) {
        if (find(index) == nullptr) {
            return -FI_EINVAL;
        }
    }
    for (const fi_addr_t index : all) {
        ++changes_;
        free_.insert(index);
        for (Endpoint* endpoint : domain().endpoints) {
            endpoint->forget_address(*this, index);
        }
    }
    return 0;
}

int AddressVector::look_up(fi_addr_t index, void* address, std::size_t* length) const {
    const Address* found = find(index);
    if (found == nullptr || length == nullptr || (*length > 0 && address == nullptr)) {
        return -FI_EINVAL;
    }
    std::copy_n(found->begin(), std::min(*length, sizeof *found), static_cast<std::byte*>(address));
    *length = sizeof *found;
    return 0;
}

} // namespace weft::fi

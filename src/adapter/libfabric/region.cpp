#include "region.hpp"

#include <cstring>

namespace weft::fi {
namespace {

constexpr std::uint64_t remote_access = FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr std::uint64_t known_access = remote_access | FI_READ | FI_WRITE | FI_SEND | FI_RECV;
constexpr std::uint64_t known_flags = FI_HMEM_HOST_ALLOC | FI_HMEM_DEVICE_ONLY;

/// A region may start at null, to cover all memory. Weft's may not, and nothing is mapped there.
constexpr std::uintptr_t first_page_end = 4096;
constexpr std::uintptr_t address_space_end = std::uintptr_t{1} << 56;

} // namespace

constinit fi_ops Region::base_ops = [] {
    auto table = refusing<fi_ops>();
    table.close = in_turn<Region, close_unused<Region>>;
    table.control = at_any_time<Region, &Region::control>;
    return table;
}();

constinit fi_ops_mr Region::domain_ops = [] {
    auto table = refusing<fi_ops_mr>();
    table.reg = in_turn<Domain, open_one>;
    table.regv = in_turn<Domain, open_list>;
    table.regattr = in_turn<Domain, open>;
    return table;
}();

Region::Region(Domain& domain, const iovec& memory, std::uint64_t access, void* context)
    : fid_mr{{FI_CLASS_MR, context, &base_ops}, this, 0}, DomainObject(domain),
      begin_(reinterpret_cast<std::uintptr_t>(memory.iov_base)), end_(begin_ + memory.iov_len),
      origin_(domain.has_virtual_addresses ? 0 : begin_), access_(access) {
    if (begin_ == 0 && end_ > first_page_end) {
        begin_ = first_page_end;
        end_ = std::min(end_, address_space_end);
    }
}

Region::~Region() {
    if (region_ != nullptr) {
        domain().regions.erase(key);
        weft_region_deregister(region_, nullptr);
    }
}

int Region::open_one(Domain& domain, const void* buffer, std::size_t length, std::uint64_t access,
                     std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** mr,
                     void* context) {
    const iovec piece{const_cast<void*>(buffer), length};
    return open_list(domain, &piece, 1, access, offset, key, flags, mr, context);
}

int Region::open_list(Domain& domain, const iovec* pieces, std::size_t count, std::uint64_t access,
                      std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** mr,
                      void* context) {
    fi_mr_attr attributes{};
    attributes.mr_iov = pieces;
    attributes.iov_count = count;
    attributes.access = access;
    attributes.offset = offset;
    attributes.requested_key = key;
    attributes.context = context;
    return open(domain, &attributes, flags, mr);
}

int Region::open(Domain& domain, const fi_mr_attr* attributes, std::uint64_t flags, fid_mr** mr) {
    if ((flags & ~known_flags) != 0) {
        return -FI_EBADFLAGS;
    }
    if (attributes == nullptr || mr == nullptr || attributes->iov_count != 1 ||
        attributes->mr_iov == nullptr || attributes->offset != 0 ||
        attributes->auth_key_size != 0 || (attributes->access & ~known_access) != 0 ||
        attributes->mr_iov->iov_len >
            UINTPTR_MAX - reinterpret_cast<std::uintptr_t>(attributes->mr_iov->iov_base)) {
        return -FI_EINVAL;
    }
    // Weft asks the driver what memory is, so CUDA's needs no more than the host's.
    if (domain.api_version() >= FI_VERSION(1, 10) && attributes->iface != FI_HMEM_SYSTEM &&
        attributes->iface != FI_HMEM_CUDA) {
        return -FI_ENOSYS;
    }
    std::unique_ptr<Region> region(
        new Region(domain, *attributes->mr_iov, attributes->access, attributes->context));
    if ((attributes->access & remote_access) != 0) {
        if (const int result = region->expose(attributes->requested_key); result != 0) {
            return result;
        }
    } else if (!domain.has_provider_keys) {
        region->key = attributes->requested_key;
    }
    *mr = region.release();
    return 0;
}

int Region::expose(std::uint64_t requested_key) {
    Domain& owner = domain();
    if (!owner.has_provider_keys) {
        if (requested_key == FI_KEY_NOTAVAIL) {
            return -FI_EKEYREJECTED;
        }
        if (owner.regions.contains(requested_key)) {
            return -FI_ENOKEY;
        }
    }
    auto params = defaults<weft_region_params>();
    params.flags = flag_if((access_ & FI_REMOTE_READ) != 0, WEFT_REGION_READ) |
                   flag_if((access_ & FI_REMOTE_WRITE) != 0, WEFT_REGION_WRITE) |
                   flag_if(origin_ == 0, WEFT_REGION_VIRTUAL_ADDRESSES);
    void* start = reinterpret_cast<void*>(begin_);
    const weft_status status =
        weft_region_register(owner.context(), start, end_ - begin_, &params, &region_);
    if (status != WEFT_OK) {
        return owner.result_of(status);
    }
    std::int32_t gpu = -1;
    is_on_gpu_ = end_ > begin_ &&
                 weft_mem_query(owner.context(), start, nullptr, &gpu) == WEFT_OK && gpu >= 0;
    key = owner.has_provider_keys ? key_in_weft() : requested_key;
    owner.regions.emplace(key, this);
    return 0;
}

std::byte* Region::find(std::uint64_t address, std::uint64_t length, std::uint64_t rights) const {
    std::uintptr_t start = 0;
    if (__builtin_add_overflow(origin_, address, &start) || start < begin_ || start > end_ ||
        length > end_ - start || (rights & ~access_) != 0) {
        return nullptr;
    }
    return reinterpret_cast<std::byte*>(start);
}

int Region::control(int command, void* argument) const {
    if (command == FI_ENABLE) {
        return 0;
    }
    if (command != FI_GET_RAW_MR) {
        return -FI_ENOSYS;
    }
    const auto& raw = *static_cast<struct fi_mr_raw_attr*>(argument);
    if (std::exchange(*raw.key_size, sizeof key) < sizeof key) {
        return -FI_ETOOSMALL;
    }
    *raw.base_addr = domain().has_virtual_addresses ? begin_ : 0;
    std::memcpy(raw.raw_key, &key, sizeof key);
    return 0;
}

int Region::control_keys(Domain& /*domain*/, int command, void* argument) {
    if (command == FI_UNMAP_KEY) {
        return 0;
    }
    if (command != FI_MAP_RAW_MR) {
        return -FI_ENOSYS;
    }
    const auto& raw = *static_cast<struct fi_mr_map_raw*>(argument);
    if (raw.key_size != sizeof *raw.key) {
        return -FI_EINVAL;
    }
    std::memcpy(raw.key, raw.raw_key, sizeof *raw.key);
    return 0;
}

} // namespace weft::fi

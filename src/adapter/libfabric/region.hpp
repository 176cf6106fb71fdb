// Registered memory. Only what peers may reach needs a region of Weft's.
#pragma once

#include "domain.hpp"

namespace weft::fi {

class Region : public fid_mr, public DomainObject {
public:
    using Handle = fid_mr;
    static fi_ops_mr domain_ops;

    /// The domain's fi_control: raw keys.
    static int control_keys(Domain& domain, int command, void* argument);

    ~Region();

    [[nodiscard]] weft_key key_in_weft() const { return weft_region_key(region_); }
    [[nodiscard]] bool is_on_gpu() const { return is_on_gpu_; }

    /// The bytes that a peer names so, if they lie inside and it has these rights; else null.
    [[nodiscard]] std::byte* find(std::uint64_t address, std::uint64_t length,
                                  std::uint64_t rights) const;

private:
    static fi_ops base_ops;

    static int open(Domain& domain, const fi_mr_attr* attributes, std::uint64_t flags, fid_mr** mr);
    static int open_list(Domain& domain, const iovec* pieces, std::size_t count,
                         std::uint64_t access, std::uint64_t offset, std::uint64_t key,
                         std::uint64_t flags, fid_mr** mr, void* context);
    static int open_one(Domain& domain, const void* buffer, std::size_t length,
                        std::uint64_t access, std::uint64_t offset, std::uint64_t key,
                        std::uint64_t flags, fid_mr** mr, void* context);

    Region(Domain& domain, const iovec& memory, std::uint64_t access, void* context);
    int expose(std::uint64_t requested_key);
    int control(int command, void* argument) const;

    std::uintptr_t begin_;
    std::uintptr_t end_;
    std::uintptr_t origin_; ///< What a peer's address counts from.
    std::uint64_t access_;
    bool is_on_gpu_ = false;
    weft_region* region_ = nullptr;
};

} // namespace weft::fi

// An address vector: a list of workers' addresses. Of either type, an fi_addr_t is an index into
// it.
#pragma once

#include "domain.hpp"

#include <array>
#include <set>

namespace weft::fi {

using Address = std::array<std::byte, WEFT_ADDRESS_SIZE>;

class AddressVector : public fid_av, public DomainObject {
public:
    using Handle = fid_av;
    static fi_ops base_ops;

    static int open(Domain& domain, fi_av_attr* attributes, fid_av** av, void* context);

    /// Null if there is none at this index.
    [[nodiscard]] const Address* find(fi_addr_t index) const {
        return index < addresses_.size() && !free_.contains(index) ? &addresses_[index] : nullptr;
    }

    /// All indices are below this.
    [[nodiscard]] std::size_t size() const { return addresses_.size(); }
    /// Grows with each insertion and removal.
    [[nodiscard]] std::uint64_t changes() const { return changes_; }

private:
    static fi_ops_av vector_ops;

    AddressVector(Domain& domain, void* context);
    int insert(const void* addresses, std::size_t count, fi_addr_t* indices, std::uint64_t flags,
               void* context);
    fi_addr_t add(const Address& address);
    int remove(const fi_addr_t* indices, std::size_t count, std::uint64_t flags);
    int look_up(fi_addr_t index, void* address, std::size_t* length) const;

    std::vector<Address> addresses_;
    std::set<fi_addr_t> free_;
    std::uint64_t changes_ = 0;
};

} // namespace weft::fi

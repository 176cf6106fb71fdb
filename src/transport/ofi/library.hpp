// libfabric, loaded only when it is needed, and owners for its objects.
//
// The module links to none of it and touches only what release 1.17 declares. libfabric allocates
// every fi_info, and the two structs that have grown since are passed with zeroed room to spare. So
// one binary serves 1.17 to 2.x.
#pragma once

#include <weft/transport.hpp>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

namespace weft::ofi {

/// What releases after 1.17 have added to the ABI.
namespace later {

inline constexpr int cuda_api_permitted = 10;
inline constexpr int shared_memory_permitted = 11;
inline constexpr int max_message_size = 12;
inline constexpr int max_rma_size = 14;

inline constexpr int efa_options = -(0xefa << 16);
inline constexpr int efa_emulated_read = efa_options + 1;
inline constexpr int efa_emulated_write = efa_options + 2;
inline constexpr int efa_unsolicited_write_receive = efa_options + 8;

inline constexpr std::uint32_t dmabuf_version = FI_VERSION(1, 20);
inline constexpr std::uint64_t mr_dmabuf = std::uint64_t{1} << 40U;

struct Dmabuf {
    int fd;
    std::uint64_t offset;
    std::size_t length;
    void* base;
};

template <typename Plain>
struct WithRoom {
    Plain value{};
    std::array<std::uint64_t, 16> room{};
};

} // namespace later

struct CloseFid {
    template <typename Object>
    void operator()(Object* object) const {
        fi_close(&object->fid);
    }
};

template <typename Object>
using Fid = std::unique_ptr<Object, CloseFid>;

using Info = std::unique_ptr<fi_info, void (*)(fi_info*)>;

/// Once loaded it stays, since its providers leave threads and hooks behind.
class Library {
public:
    static Result<Library> load(const std::string& file);

    /// A null `info` gives a blank one.
    [[nodiscard]] Info copy(const fi_info* info) const { return {dupinfo_(info), freeinfo_}; }
    /// Null if nothing matches.
    [[nodiscard]] Info find(const fi_info& hints) const;
    int open_fabric(const fi_info& info, fid_fabric*& fabric) const {
        return fabric_(info.fabric_attr, &fabric, nullptr);
    }

    /// For an error number of either sign.
    [[nodiscard]] std::string explain(long error) const;
    [[nodiscard]] std::string release() const;
    /// The version of the API that Weft asks for.
    [[nodiscard]] std::uint32_t api() const;
    /// The efa provider ends a process that forks, unless libibverbs is safe from that.
    [[nodiscard]] bool verbs_survive_fork() const;

private:
    void* handle_ = nullptr;
    std::uint32_t version_ = 0;
    decltype(&fi_getinfo) getinfo_ = nullptr;
    decltype(&fi_dupinfo) dupinfo_ = nullptr;
    decltype(&fi_freeinfo) freeinfo_ = nullptr;
    decltype(&fi_fabric) fabric_ = nullptr;
    decltype(&fi_strerror) strerror_ = nullptr;
};

template <typename Value>
bool set_option(fid_ep& ep, int name, Value value) {
    return fi_setopt(&ep.fid, FI_OPT_ENDPOINT, name, &value, sizeof value) == 0;
}

/// `otherwise` stands for an option that the provider does not have.
template <typename Value>
Value get_option(fid_ep& ep, int name, Value otherwise) {
    Value value{};
    std::size_t length = sizeof value;
    return fi_getopt(&ep.fid, FI_OPT_ENDPOINT, name, &value, &length) == 0 ? value : otherwise;
}

} // namespace weft::ofi

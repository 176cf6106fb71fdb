#include "info.hpp"

#include "domain.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

namespace weft::fi {
namespace {

constexpr std::uint64_t message_caps = FI_MSG | FI_TAGGED;
constexpr std::uint64_t one_sided_caps = FI_RMA | FI_ATOMIC;
constexpr std::uint64_t message_modifiers = FI_SEND | FI_RECV;
constexpr std::uint64_t one_sided_modifiers = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr std::uint64_t domain_caps = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr std::uint64_t common_caps = message_caps | one_sided_caps | FI_HMEM;
constexpr std::uint64_t transmit_caps = common_caps | FI_SEND | FI_READ | FI_WRITE | FI_FENCE;
constexpr std::uint64_t receive_caps = common_caps | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE |
                                       FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE;
constexpr std::uint64_t all_caps = transmit_caps | receive_caps | domain_caps;

constexpr std::uint64_t orders = FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |
                                 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;

/// Taken where they are offered. Weft's own keys save asking the owner for them.
constexpr int preferred_mr_modes = FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;

constexpr std::size_t max_objects = 65536;
constexpr std::size_t max_regions = std::size_t{1} << 24;
constexpr std::uint64_t any_tag_format = 0xaaaaaaaaaaaaaaaa;

/// Set by rxm and rxd when they look for a provider to lie on top of. This one needs no layer.
constexpr std::uint64_t asked_by_a_layer = std::uint64_t{1} << 59;

/// A program takes FI_HMEM for a promise about whatever GPU it has, so it is made only for CUDA's.
bool has_cuda() {
#ifdef WEFT_PROVIDER_HAS_CUDA
    static const bool found = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr;
    return found;
#else
    return false;
#endif
}

bool within(std::uint64_t asked, std::uint64_t offered) {
    return (asked & ~offered) == 0;
}

bool caps_within(std::uint64_t asked, std::uint64_t offered) {
    return within(asked, offered) && ((asked & FI_HMEM) == 0 || has_cuda());
}

bool is_ours(const char* name) {
    return name == nullptr || std::strcmp(name, provider_name) == 0;
}

bool can_honour(const fi_tx_attr& asked) {
    // Programs often copy the endpoint's capabilities here, those for receiving included.
    return caps_within(asked.caps, all_caps) && within(asked.op_flags, transmit_op_flags) &&
           within(asked.msg_order, orders) && asked.comp_order == 0 &&
           asked.inject_size <= inject_size && asked.size <= queue_size &&
           asked.iov_limit <= iov_limit && asked.rma_iov_limit <= iov_limit &&
           (asked.tclass == FI_TC_UNSPEC || asked.tclass == FI_TC_BEST_EFFORT);
}

bool can_honour(const fi_rx_attr& asked) {
    return caps_within(asked.caps, all_caps) && within(asked.op_flags, receive_op_flags) &&
           within(asked.msg_order, orders) && asked.comp_order == 0 && asked.size <= queue_size &&
           asked.iov_limit <= iov_limit;
}

bool can_honour(const fi_ep_attr& asked) {
    return (asked.type == FI_EP_UNSPEC || asked.type == FI_EP_RDM) &&
           asked.protocol == FI_PROTO_UNSPEC && asked.protocol_version <= 1 &&
           asked.max_msg_size <= max_message_size && asked.max_order_raw_size <= max_atomic_size &&
           asked.max_order_war_size <= max_atomic_size &&
           asked.max_order_waw_size <= max_atomic_size && asked.tx_ctx_cnt <= 1 &&
           asked.rx_ctx_cnt <= 1 && asked.auth_key_size == 0;
}

/// Hints may name a domain that is open, as Open MPI's do for its second endpoint. Then the answer
/// has to describe that one.
bool fits_open_domain(const fi_domain_attr& asked) {
    const Domain* domain = recognise<Domain>(&asked.domain->fid);
    if (domain == nullptr) {
        return false;
    }
    const fi_domain_attr& has = domain->attributes;
    const int needed_modes = has.mr_mode == mr_scalable ? 0 : has.mr_mode;
    return (needed_modes & ~asked.mr_mode) == 0 &&
           (has.threading != FI_THREAD_DOMAIN || asked.threading == FI_THREAD_DOMAIN ||
            asked.threading == FI_THREAD_UNSPEC) &&
           (has.data_progress == FI_PROGRESS_AUTO || asked.data_progress != FI_PROGRESS_AUTO);
}

bool can_honour(const fi_domain_attr& asked) {
    return is_ours(asked.name) && (asked.domain == nullptr || fits_open_domain(asked)) &&
           asked.threading <= FI_THREAD_ENDPOINT && asked.data_progress <= FI_PROGRESS_MANUAL &&
           asked.av_type <= FI_AV_TABLE && asked.mr_key_size <= sizeof(weft_key) &&
           asked.cq_data_size <= sizeof(std::uint64_t) && asked.cq_cnt <= max_objects &&
           asked.ep_cnt <= max_objects && asked.tx_ctx_cnt <= max_objects &&
           asked.rx_ctx_cnt <= max_objects && asked.cntr_cnt <= max_objects &&
           asked.max_ep_tx_ctx <= 1 && asked.max_ep_rx_ctx <= 1 && asked.max_ep_stx_ctx == 0 &&
           asked.max_ep_srx_ctx == 0 && asked.mr_iov_limit <= 1 && asked.mr_cnt <= max_regions &&
           within(asked.caps, domain_caps) && asked.auth_key_size == 0 &&
           asked.max_err_data <= max_error_text &&
           (asked.tclass == FI_TC_UNSPEC || asked.tclass == FI_TC_BEST_EFFORT);
}

bool can_honour(const fi_fabric_attr& asked) {
    return is_ours(asked.name);
}

template <typename Attributes>
bool can_honour_if_given(const Attributes* asked) {
    return asked == nullptr || can_honour(*asked);
}

/// The parts of an answer, which fi_freeinfo gives to `free` one by one.
class Parts : Immovable {
public:
    ~Parts() {
        for (void* part : parts_) {
            std::free(part);
        }
    }

    /// A later libfabric reads a longer struct, to which zero means "not offered". The longest has
    /// grown by 40 bytes from 1.17 to 2.6.
    template <typename Struct>
    Struct* make() {
        constexpr std::size_t room_to_grow = 512;
        return static_cast<Struct*>(allocate(sizeof(Struct) + room_to_grow));
    }

    void* copy(const void* bytes, std::size_t length) {
        return std::memcpy(allocate(length), bytes, length);
    }

    char* copy(const char* text) { return static_cast<char*>(copy(text, std::strlen(text) + 1)); }

    void release() { parts_.clear(); }

private:
    void* allocate(std::size_t length) {
        void*& part = parts_.emplace_back();
        part = std::calloc(1, length);
        return part != nullptr ? part : throw std::bad_alloc();
    }

    std::vector<void*> parts_;
};

template <typename Attributes>
Attributes given_or_empty(const Attributes* attributes) {
    return attributes != nullptr ? *attributes : Attributes{};
}

template <typename Value>
Value given_or(Value given, Value otherwise) {
    return given != Value{} ? given : otherwise;
}

/// A side keeps to the modifiers that its own hints name.
std::uint64_t caps_of_side(std::uint64_t caps, std::uint64_t asked) {
    return asked == 0 ? caps : caps & complete_caps(asked);
}

void answer(const fi_tx_attr& asked, std::uint64_t caps, fi_tx_attr& given) {
    given.caps = caps_of_side(caps, asked.caps) & transmit_caps;
    given.op_flags = asked.op_flags;
    if ((asked.op_flags & completion_levels) == 0) {
        given.op_flags |= FI_INJECT_COMPLETE;
    }
    given.msg_order = orders;
    given.inject_size = inject_size;
    given.size = queue_size;
    given.iov_limit = given.rma_iov_limit = iov_limit;
    given.tclass = asked.tclass;
}

void answer(const fi_rx_attr& asked, std::uint64_t caps, fi_rx_attr& given) {
    given.caps = caps_of_side(caps, asked.caps) & receive_caps;
    given.op_flags = asked.op_flags;
    given.msg_order = orders;
    given.size = queue_size;
    given.iov_limit = iov_limit;
}

void answer(const fi_ep_attr& asked, fi_ep_attr& given) {
    given.type = FI_EP_RDM;
    given.protocol_version = 1;
    given.max_msg_size = max_message_size;
    given.max_order_raw_size = given.max_order_war_size = given.max_order_waw_size =
        max_atomic_size;
    given.mem_tag_format = given_or(asked.mem_tag_format, any_tag_format);
    given.tx_ctx_cnt = given.rx_ctx_cnt = 1;
}

void answer(const fi_domain_attr& asked, fi_domain_attr& given) {
    given.domain = asked.domain;
    given.threading = given_or(asked.threading, FI_THREAD_SAFE);
    given.control_progress = given_or(asked.control_progress, FI_PROGRESS_AUTO);
    given.data_progress = given_or(asked.data_progress, FI_PROGRESS_MANUAL);
    given.resource_mgmt = given_or(asked.resource_mgmt, FI_RM_ENABLED);
    given.av_type = asked.av_type;
    given.mr_mode = asked.mr_mode == mr_basic || asked.mr_mode == mr_scalable
                        ? asked.mr_mode
                        : asked.mr_mode & preferred_mr_modes;
    given.mr_key_size = sizeof(weft_key);
    given.cq_data_size = sizeof(std::uint64_t);
    given.cq_cnt = given.ep_cnt = given.tx_ctx_cnt = given.rx_ctx_cnt = given.cntr_cnt =
        max_objects;
    given.max_ep_tx_ctx = given.max_ep_rx_ctx = given.mr_iov_limit = 1;
    given.caps = domain_caps;
    given.max_err_data = max_error_text;
    given.mr_cnt = max_regions;
    given.tclass = asked.tclass;
}

fi_info* answer(const fi_info* hints) {
    const fi_info asked = given_or_empty(hints);
    const fi_tx_attr transmit = given_or_empty(asked.tx_attr);
    const fi_rx_attr receive = given_or_empty(asked.rx_attr);
    fi_domain_attr domain = given_or_empty(asked.domain_attr);
    if (hints == nullptr) {
        domain.mr_mode = preferred_mr_modes;
    } else if (domain.domain != nullptr) {
        const fi_domain_attr& has = object_of<Domain>(domain.domain).attributes;
        domain.mr_mode = has.mr_mode;
        domain.threading = given_or(domain.threading, has.threading);
        domain.data_progress = given_or(domain.data_progress, has.data_progress);
    }

    Parts parts;
    auto* info = parts.make<fi_info>();
    const std::uint64_t caps = asked.caps | transmit.caps | receive.caps;
    info->caps = complete_caps(caps != 0 || has_cuda() ? caps : all_caps & ~FI_HMEM);
    answer(transmit, info->caps, *(info->tx_attr = parts.make<fi_tx_attr>()));
    answer(receive, info->caps, *(info->rx_attr = parts.make<fi_rx_attr>()));
    answer(given_or_empty(asked.ep_attr), *(info->ep_attr = parts.make<fi_ep_attr>()));
    answer(domain, *(info->domain_attr = parts.make<fi_domain_attr>()));
    info->domain_attr->name = parts.copy(provider_name);
    info->fabric_attr = parts.make<fi_fabric_attr>();
    info->fabric_attr->fabric = given_or_empty(asked.fabric_attr).fabric;
    info->fabric_attr->name = parts.copy(provider_name);
    if (asked.dest_addr != nullptr) {
        info->dest_addr = parts.copy(asked.dest_addr, asked.dest_addrlen);
        info->dest_addrlen = asked.dest_addrlen;
    }
    parts.release();
    return info;
}

} // namespace

bool can_honour(const fi_info& hints) {
    // An address holds a secret that is made with its endpoint, so nobody can choose one.
    return caps_within(hints.caps, all_caps) && hints.addr_format == FI_FORMAT_UNSPEC &&
           hints.src_addr == nullptr && hints.handle == nullptr &&
           (hints.dest_addr == nullptr || hints.dest_addrlen == WEFT_ADDRESS_SIZE) &&
           can_honour_if_given(hints.tx_attr) && can_honour_if_given(hints.rx_attr) &&
           can_honour_if_given(hints.ep_attr) && can_honour_if_given(hints.domain_attr) &&
           can_honour_if_given(hints.fabric_attr);
}

std::uint64_t complete_caps(std::uint64_t caps) {
    if (caps == 0) {
        return all_caps;
    }
    if ((caps & (message_caps | one_sided_caps)) == 0) {
        caps |= message_caps | one_sided_caps;
    }
    if ((caps & message_caps) != 0 && (caps & message_modifiers) == 0) {
        caps |= message_modifiers;
    }
    if ((caps & one_sided_caps) != 0 && (caps & one_sided_modifiers) == 0) {
        caps |= one_sided_modifiers;
    }
    if ((caps & FI_MSG) != 0 && (caps & FI_RECV) != 0) {
        caps |= FI_MULTI_RECV;
    }
    return caps | domain_caps;
}

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
             const fi_info* hints, fi_info** info) {
    // Before 1.5 the structs were shorter. A host's name does not lead to an address of Weft's.
    if (version < FI_VERSION(1, 5) || (flags & asked_by_a_layer) != 0 || node != nullptr ||
        service != nullptr || (hints != nullptr && !can_honour(*hints))) {
        return -FI_ENODATA;
    }
    try {
        *info = answer(hints);
        return 0;
    } catch (const std::bad_alloc&) {
        return -FI_ENOMEM;
    }
}

} // namespace weft::fi

#include "fuzz/ofi_double.hpp"

#include "fuzz/fuzz.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <deque>
#include <mutex>

namespace weft::test::fuzz::ofi_double {
namespace {

constexpr std::size_t address_length = 16;

struct Posted {
    void* context;
    iovec local;
};

struct Provider {
    std::mutex mutex;
    Answerer answerer;
    std::deque<Posted> receives;
    std::deque<Posted> accesses;
    std::deque<std::vector<std::byte>> arrivals;
    std::deque<fi_cq_err_entry> entries;
};

/// It is never destroyed, since the keeper's thread outlasts `main`.
Provider& provider = *new Provider;

struct Description : fi_info {
    fi_tx_attr tx;
    fi_rx_attr rx;
    fi_ep_attr ep;
    fi_domain_attr domain;
    fi_fabric_attr fabric;
};

/// Stands in for any call that has nothing to do.
template <int Outcome, typename... Arguments>
int just(Arguments... /*arguments*/) {
    return Outcome;
}

template <typename Object>
int close_object(fid* object) {
    if constexpr (std::is_same_v<Object, fid_ep>) {
        const std::lock_guard lock(provider.mutex);
        provider.receives.clear();
        provider.accesses.clear();
        provider.arrivals.clear();
        provider.entries.clear();
    }
    delete reinterpret_cast<Object*>(object);
    return 0;
}

template <typename Object>
Object& make(Object** made) {
    static fi_ops ops{
        .size = sizeof ops, .close = close_object<Object>, .bind = just<0>, .control = just<0>};
    *made = new Object{.fid = {.ops = &ops}};
    return **made;
}

ssize_t post_receive(fid_ep* /*ep*/, const fi_msg* message, std::uint64_t /*flags*/) {
    const std::lock_guard lock(provider.mutex);
    provider.receives.push_back({message->context, *message->msg_iov});
    return 0;
}

ssize_t post_send(fid_ep* /*ep*/, const fi_msg* message, std::uint64_t /*flags*/) {
    const std::lock_guard lock(provider.mutex);
    const iovec& local = *message->msg_iov;
    std::vector<std::byte> answer =
        provider.answerer({static_cast<const std::byte*>(local.iov_base), local.iov_len});
    if (!answer.empty()) {
        provider.arrivals.push_back(std::move(answer));
    }
    provider.entries.push_back({.op_context = message->context});
    return 0;
}

ssize_t post_access(fid_ep* /*ep*/, const fi_msg_rma* message, std::uint64_t /*flags*/) {
    const std::lock_guard lock(provider.mutex);
    CHECK(*message->desc != nullptr);
    provider.accesses.push_back({message->context, *message->msg_iov});
    return 0;
}

ssize_t read_queue(fid_cq* /*cq*/, void* room, std::size_t most) {
    const std::lock_guard lock(provider.mutex);
    for (; !provider.arrivals.empty() && !provider.receives.empty();
         provider.arrivals.pop_front(), provider.receives.pop_front()) {
        const auto& [context, local] = provider.receives.front();
        const std::size_t length = std::min(provider.arrivals.front().size(), local.iov_len);
        std::copy_n(provider.arrivals.front().begin(), length,
                    static_cast<std::byte*>(local.iov_base));
        provider.entries.push_back({.op_context = context, .len = length});
    }
    std::size_t count = 0;
    for (; count < most && !provider.entries.empty() && provider.entries.front().err == 0;
         provider.entries.pop_front()) {
        const fi_cq_err_entry& entry = provider.entries.front();
        static_cast<fi_cq_data_entry*>(room)[count++] = {entry.op_context, entry.flags, entry.len,
                                                         nullptr, entry.data};
    }
    if (count == 0) {
        return provider.entries.empty() ? -FI_EAGAIN : -FI_EAVAIL;
    }
    return static_cast<ssize_t>(count);
}

ssize_t read_error(fid_cq* /*cq*/, fi_cq_err_entry* entry, std::uint64_t /*flags*/) {
    const std::lock_guard lock(provider.mutex);
    *entry = provider.entries.front();
    provider.entries.pop_front();
    return 1;
}

int get_name(fid_t /*ep*/, void* address, std::size_t* length) {
    std::memset(address, 1, *length = address_length);
    return 0;
}

int insert(fid_av* /*av*/, const void* /*address*/, std::size_t /*count*/, fi_addr_t* handle,
           std::uint64_t /*flags*/, void* /*context*/) {
    *handle = 0;
    return 1;
}

int open_endpoint(fid_domain* /*domain*/, fi_info* /*info*/, fid_ep** made, void* /*context*/) {
    static fi_ops_cm names{.size = sizeof names, .getname = get_name};
    static fi_ops_msg messages{
        .size = sizeof messages, .recvmsg = post_receive, .sendmsg = post_send};
    static fi_ops_rma rma{.size = sizeof rma, .readmsg = post_access, .writemsg = post_access};
    fid_ep& ep = make(made);
    ep.cm = &names;
    ep.msg = &messages;
    ep.rma = &rma;
    return 0;
}

int open_queue(fid_domain* /*domain*/, fi_cq_attr* attr, fid_cq** made, void* /*context*/) {
    static fi_ops_cq ops{.size = sizeof ops, .read = read_queue, .readerr = read_error};
    if (attr->wait_obj != FI_WAIT_NONE) {
        return -FI_ENOSYS;
    }
    make(made).ops = &ops;
    return 0;
}

int open_table(fid_domain* /*domain*/, fi_av_attr* /*attr*/, fid_av** made, void* /*context*/) {
    static fi_ops_av ops{.size = sizeof ops, .insert = insert, .remove = just<0>};
    make(made).ops = &ops;
    return 0;
}

int register_region(fid* /*domain*/, const fi_mr_attr* /*attr*/, std::uint64_t /*flags*/,
                    fid_mr** made) {
    fid_mr& region = make(made);
    region.mem_desc = &region;
    return 0;
}

int open_domain(fid_fabric* /*fabric*/, fi_info* /*info*/, fid_domain** made, void* /*context*/) {
    static fi_ops_domain ops{.size = sizeof ops,
                             .av_open = open_table,
                             .cq_open = open_queue,
                             .endpoint = open_endpoint};
    static fi_ops_mr regions{.size = sizeof regions, .regattr = register_region};
    fid_domain& domain = make(made);
    domain.ops = &ops;
    domain.mr = &regions;
    return 0;
}

} // namespace

void answer_with(Answerer answerer) {
    const std::lock_guard lock(provider.mutex);
    provider.answerer = std::move(answerer);
}

void deliver(Bytes frame) {
    const std::lock_guard lock(provider.mutex);
    provider.arrivals.push_back(copy_of(frame));
}

void deliver_mark(std::uint32_t mark) {
    const std::lock_guard lock(provider.mutex);
    provider.entries.push_back({.flags = FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, .data = mark});
}

bool end_access(std::size_t index, int error) {
    const std::lock_guard lock(provider.mutex);
    if (index >= provider.accesses.size()) {
        return false;
    }
    const auto access = provider.accesses.begin() + static_cast<std::ptrdiff_t>(index);
    std::memset(access->local.iov_base, 0,
                access->local.iov_len); // The sanitizer sees if it has gone.
    provider.entries.push_back({.op_context = access->context, .err = error});
    provider.accesses.erase(access);
    return true;
}

// What the module looks for.
extern "C" {

std::uint32_t fi_version() {
    return FI_VERSION(1, 17);
}

const char* fi_strerror(int /*error*/) {
    return "the double was told to fail";
}

/// Whatever is copied is the one description that there is.
fi_info* fi_dupinfo(const fi_info* original) {
    auto* info = new Description{};
    info->tx_attr = &info->tx;
    info->rx_attr = &info->rx;
    info->ep_attr = &info->ep;
    info->domain_attr = &info->domain;
    info->fabric_attr = &info->fabric;
    if (original != nullptr) {
        info->caps = FI_MSG | FI_RMA;
        info->tx.size = info->rx.size = 16;
        info->ep.max_msg_size = 9'000;
        info->domain.mr_mode = FI_MR_LOCAL;
        info->domain.cq_data_size = 4;
        info->domain.name = strdup(name);
        info->fabric.name = strdup(name);
        info->fabric.prov_name = strdup(name);
    }
    return info;
}

void fi_freeinfo(fi_info* info) {
    for (char* text :
         {info->domain_attr->name, info->fabric_attr->name, info->fabric_attr->prov_name}) {
        std::free(text);
    }
    delete static_cast<Description*>(info);
}

int fi_getinfo(std::uint32_t /*version*/, const char* /*node*/, const char* /*service*/,
               std::uint64_t /*flags*/, const fi_info* hints, fi_info** found) {
    *found = fi_dupinfo(hints);
    return 0;
}

int fi_fabric(fi_fabric_attr* /*attr*/, fid_fabric** made, void* /*context*/) {
    static fi_ops_fabric ops{.size = sizeof ops, .domain = open_domain};
    make(made).ops = &ops;
    return 0;
}

} // extern "C"

} // namespace weft::test::fuzz::ofi_double

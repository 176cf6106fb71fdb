// The checking provider's face to libfabric: what it offers, and its objects other than endpoints.
#include "ofi/checker/checker.hpp"

#include <rdma/providers/fi_prov.h>

#include <dlfcn.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace checker {
namespace {

// Numbers from libfabric 2.6's headers, stated here apart from the transport's own.
enum Option : int {
    cuda_api_permitted = 10,
    shared_memory_permitted,
    max_msg_size,
    max_rma_size = 14,
    emulated_read = -(0xefa << 16) + 1,
    emulated_write,
    unsolicited_write_recv = -(0xefa << 16) + 8,
};
constexpr std::uint64_t mr_dmabuf = 1ULL << 40;

struct Dmabuf {
    int fd;
    std::uint64_t offset;
    std::size_t length;
    char* base;
};

std::uint64_t number(const char* variable, std::uint64_t otherwise) {
    const char* text = getenv(variable);
    return text == nullptr ? otherwise : std::stoull(text);
}

/// From the copy of a library that the process has loaded already, if any.
template <typename Function>
Function* loaded(const char* library, const char* name) {
    void* handle = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
    return handle == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(handle, name));
}

template <typename Object, typename Fid>
Object& as(Fid* fid) {
    return *reinterpret_cast<Object*>(fid);
}

template <typename Object>
Object& make_child(fid_domain* parent, fi_ops& ops) {
    auto* object = new Object{};
    object->fid.ops = &ops;
    object->domain = &as<Domain>(parent);
    ++object->domain->children;
    return *object;
}

template <typename Object>
void destroy_child(Object& object) {
    --object.domain->children;
    delete &object;
}

// ---- Registrations ------------------------------------------------------------------------------

int close_region(fid* fid) {
    auto& region = as<Region>(fid);
    const std::lock_guard lock(region.domain->mutex);
    region.domain->regions.erase(region.key);
    destroy_child(region);
    return 0;
}

/// Whether the kernel could pin it.
bool is_mapped(char* address, std::size_t length, bool writable) {
    const std::size_t skew = reinterpret_cast<std::uintptr_t>(address) % 4096;
    // Only a little is touched, to keep long tests quick.
    constexpr int populate_write = 23;
    return msync(address - skew, skew + length, MS_ASYNC) == 0 &&
           (!writable || madvise(address - skew, 1, populate_write) == 0);
}

int register_region(fid* fid, const fi_mr_attr* attr, std::uint64_t flags, fid_mr** made) {
    static fi_ops ops{.size = sizeof ops, .close = close_region};
    auto& domain = as<Domain>(fid);
    require(attr->iov_count == 1, "a registration has one range");
    if ((flags & ~(domain.api >= FI_VERSION(1, 20) ? mr_dmabuf : 0)) != 0) {
        return -FI_EBADFLAGS;
    }
    iovec span = *attr->mr_iov;
    if (flags == mr_dmabuf) {
        const auto& dmabuf = *reinterpret_cast<const Dmabuf*>(attr->mr_iov);
        require(reinterpret_cast<std::uintptr_t>(dmabuf.base) % 4096 == 0 &&
                    static_cast<off_t>(dmabuf.offset + dmabuf.length) <=
                        lseek(dmabuf.fd, 0, SEEK_END),
                "a dmabuf must be open, begin at a page and hold its range");
        span = {dmabuf.base + dmabuf.offset, dmabuf.length};
    }
    // The double of the CUDA driver keeps a GPU's bytes at other addresses.
    auto* translate = loaded<char*(void*)>("libcuda.so.1", "cuda_double_bytes_at");
    char* bytes =
        translate == nullptr ? static_cast<char*>(span.iov_base) : translate(span.iov_base);
    const bool on_gpu = bytes != span.iov_base;
    require(on_gpu == (attr->iface == FI_HMEM_CUDA) && (!on_gpu || domain.hmem),
            "GPU memory, and no other, needs FI_HMEM and FI_HMEM_CUDA");
    if (span.iov_len > domain.options.max_locked) {
        return -FI_ENOMEM;
    }
    if (span.iov_len == 0 ||
        !is_mapped(bytes, span.iov_len,
                   (attr->access & (FI_RECV | FI_READ | FI_REMOTE_WRITE)) != 0)) {
        return -FI_EFAULT;
    }
    const std::lock_guard lock(domain.mutex);
    if (domain.registrations++ >= domain.options.max_regions) {
        return -FI_ENOMEM;
    }
    auto& region = make_child<Region>(&domain, ops);
    region.key = ++domain.last_key;
    region.mem_desc = reinterpret_cast<void*>(region.key);
    region.address = reinterpret_cast<std::uint64_t>(span.iov_base);
    region.length = span.iov_len;
    region.access = attr->access;
    region.bytes = bytes;
    *made = domain.regions[region.key] = &region;
    return 0;
}

// ---- Address vectors ----------------------------------------------------------------------------

int close_table(fid* fid) {
    const std::lock_guard lock(as<Table>(fid).domain->mutex);
    destroy_child(as<Table>(fid));
    return 0;
}

/// As on EFA, an address that is there already gets the same handle, and is not counted.
int insert(fid_av* av, const void* address, std::size_t count, fi_addr_t* handle, std::uint64_t,
           void*) {
    auto& table = as<Table>(av);
    require(count == 1, "this provider inserts one address at a time");
    Name name;
    std::memcpy(name.data(), address, sizeof name);
    const std::lock_guard lock(table.domain->mutex);
    const auto known = std::find_if(table.names.begin(), table.names.end(),
                                    [&](const auto& entry) { return entry.second == name; });
    *handle = known != table.names.end() ? known->first : table.next++;
    table.names[*handle] = name;
    return 1;
}

int remove(fid_av* av, fi_addr_t* handle, std::size_t, std::uint64_t) {
    auto& table = as<Table>(av);
    const std::lock_guard lock(table.domain->mutex);
    require(table.domain->direct,
            "the efa fabric's peers remember the numbers of an entry's messages");
    require(table.names.contains(*handle), "only an address that is there can be removed");
    require(table.adapter == nullptr || !table.adapter->is_sending_to(table.names[*handle]),
            "an address must outlast the operations to it");
    if (table.adapter != nullptr) {
        table.adapter->forget(table.names[*handle]);
    }
    table.names.erase(*handle);
    return 0;
}

int open_table(fid_domain* domain, fi_av_attr*, fid_av** made, void*) {
    static fi_ops base{.size = sizeof base, .close = close_table};
    static fi_ops_av ops{.size = sizeof ops, .insert = insert, .remove = remove};
    const std::lock_guard lock(as<Domain>(domain).mutex);
    *made = &make_child<Table>(domain, base);
    (*made)->ops = &ops;
    return 0;
}

// ---- Completion queues --------------------------------------------------------------------------

int close_queue(fid* fid) {
    auto& queue = as<Queue>(fid);
    const std::lock_guard lock(queue.domain->mutex);
    require(queue.adapter == nullptr, "a queue must outlast its endpoint");
    close(queue.bell);
    destroy_child(queue);
    return 0;
}

int control_queue(fid* fid, int command, void* result) {
    if (command != FI_GETWAIT || as<Queue>(fid).bell < 0) {
        return -FI_ENOSYS;
    }
    *static_cast<int*>(result) = as<Queue>(fid).bell;
    return 0;
}

ssize_t read_queue(fid_cq* cq, void* into, std::size_t most) {
    auto& queue = as<Queue>(cq);
    const std::lock_guard lock(queue.domain->mutex);
    if (queue.adapter != nullptr) {
        queue.adapter->progress();
    }
    std::size_t count = 0;
    for (; count < most && !queue.entries.empty() && queue.entries.front().err == 0; ++count) {
        std::memcpy(static_cast<fi_cq_data_entry*>(into) + count, &queue.entries.front(),
                    sizeof(fi_cq_data_entry));
        queue.entries.pop_front();
    }
    return count > 0               ? static_cast<ssize_t>(count)
           : queue.entries.empty() ? -FI_EAGAIN
                                   : -FI_EAVAIL;
}

ssize_t read_error(fid_cq* cq, fi_cq_err_entry* entry, std::uint64_t) {
    auto& queue = as<Queue>(cq);
    const std::lock_guard lock(queue.domain->mutex);
    if (queue.entries.empty() || queue.entries.front().err == 0) {
        return -FI_EAGAIN;
    }
    *entry = queue.entries.front();
    entry->prov_errno = 1;
    queue.entries.pop_front();
    return 1;
}

const char* explain_error(fid_cq*, int, const void*, char*, std::size_t) {
    return "says the checking provider";
}

int open_queue(fid_domain* parent, fi_cq_attr* attr, fid_cq** made, void*) {
    static fi_ops base{.size = sizeof base, .close = close_queue, .control = control_queue};
    static fi_ops_cq ops{
        .size = sizeof ops, .read = read_queue, .readerr = read_error, .strerror = explain_error};
    auto& domain = as<Domain>(parent);
    require(attr->format == FI_CQ_FORMAT_DATA, "this provider has one format of entries");
    if (attr->wait_obj == FI_WAIT_FD && !domain.options.wait_fd) {
        return -FI_ENOSYS;
    }
    const std::lock_guard lock(domain.mutex);
    auto& queue = make_child<Queue>(parent, base);
    queue.ops = &ops;
    queue.size = attr->size;
    queue.bell = attr->wait_obj == FI_WAIT_FD ? eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) : -1;
    *made = &queue;
    return 0;
}

int try_wait(fid_fabric*, fid** fids, int) {
    auto& queue = as<Queue>(*fids);
    const std::lock_guard lock(queue.domain->mutex);
    eventfd_t count = 0;
    eventfd_read(queue.bell, &count);
    queue.armed = queue.entries.empty() && !queue.adapter->needs_progress();
    return queue.armed ? 0 : -FI_EAGAIN;
}

// ---- Endpoints ----------------------------------------------------------------------------------

int close_endpoint(fid* fid) {
    delete &as<Adapter>(fid);
    return 0;
}

int bind_endpoint(fid* endpoint, fid* other, std::uint64_t flags) {
    auto& adapter = as<Adapter>(endpoint);
    if (other->fclass == FI_CLASS_EQ) {
        adapter.has_event_queue = true;
    } else if (flags == 0) {
        adapter.table = &as<Table>(other);
        adapter.table->adapter = &adapter;
    } else {
        adapter.queue = &as<Queue>(other);
        adapter.queue->adapter = &adapter;
    }
    return 0;
}

int control_endpoint(fid* fid, int command, void*) {
    const std::lock_guard lock(as<Adapter>(fid).domain.mutex);
    require(as<Adapter>(fid).has_event_queue, "without an event queue, an error ends the process");
    return command == FI_ENABLE ? as<Adapter>(fid).enable() : -FI_ENOSYS;
}

int get_option(fid* fid, int, int name, void* value, std::size_t* length) {
    const Domain& domain = as<Adapter>(fid).domain;
    const auto give = [&](auto result) {
        require(*length == sizeof result, "an option has a type");
        std::memcpy(value, &result, sizeof result);
        return 0;
    };
    switch (name) {
    case max_msg_size:
        return give(domain.direct ? mtu : SIZE_MAX);
    case max_rma_size:
        return give(domain.options.max_rma);
    case emulated_read:
        return give(!domain.options.device_reads);
    case emulated_write:
        return give(!domain.options.device_writes);
    default:
        return -FI_ENOPROTOOPT;
    }
}

int set_option(fid* fid, int, int name, const void*, std::size_t length) {
    require(!as<Adapter>(fid).is_enabled(), "options are set before the endpoint is enabled");
    const bool is_flag = name == cuda_api_permitted || name == shared_memory_permitted ||
                         name == unsolicited_write_recv;
    if (!is_flag && name != FI_OPT_FI_HMEM_P2P) {
        return -FI_ENOPROTOOPT;
    }
    require(length == (is_flag ? sizeof(bool) : sizeof(int)), "an option has a type");
    return 0;
}

int get_name(fid* fid, void* address, std::size_t* length) {
    require(as<Adapter>(fid).is_enabled() && *length >= sizeof(Name), "a name needs room");
    *length = sizeof(Name);
    std::memcpy(address, as<Adapter>(fid).name.data(), sizeof(Name));
    return 0;
}

ssize_t post_receive(fid_ep* ep, const fi_msg* message, std::uint64_t) {
    const std::lock_guard lock(as<Adapter>(ep).domain.mutex);
    return as<Adapter>(ep).receive(*message);
}

ssize_t post_send(fid_ep* ep, const fi_msg* message, std::uint64_t flags) {
    const std::lock_guard lock(as<Adapter>(ep).domain.mutex);
    return as<Adapter>(ep).send(*message, flags);
}

template <bool is_write>
ssize_t post_access(fid_ep* ep, const fi_msg_rma* message, std::uint64_t flags) {
    const std::lock_guard lock(as<Adapter>(ep).domain.mutex);
    return as<Adapter>(ep).access(*message, flags, is_write);
}

int open_endpoint(fid_domain* parent, fi_info* info, fid_ep** made, void*) {
    static fi_ops base{.size = sizeof base,
                       .close = close_endpoint,
                       .bind = bind_endpoint,
                       .control = control_endpoint};
    static fi_ops_ep ops{.size = sizeof ops, .getopt = get_option, .setopt = set_option};
    static fi_ops_cm names{.size = sizeof names, .getname = get_name};
    static fi_ops_msg messages{
        .size = sizeof messages, .recvmsg = post_receive, .sendmsg = post_send};
    static fi_ops_rma rma{
        .size = sizeof rma, .readmsg = post_access<false>, .writemsg = post_access<true>};
    auto& domain = as<Domain>(parent);
    const std::lock_guard lock(domain.mutex);
    ++domain.children;
    fid_ep& ep = *(*made = new Adapter(domain, *info));
    ep.fid.ops = &base;
    ep.ops = &ops;
    ep.cm = &names;
    ep.msg = &messages;
    ep.rma = &rma;
    return 0;
}

// ---- Domains and fabrics ------------------------------------------------------------------------

int close_domain(fid* fid) {
    require(as<Domain>(fid).children == 0, "a domain must outlast its objects");
    delete &as<Domain>(fid);
    return 0;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** made, void*) {
    static fi_ops base{.size = sizeof base, .close = close_domain};
    static fi_ops_domain ops{.size = sizeof ops,
                             .av_open = open_table,
                             .cq_open = open_queue,
                             .endpoint = open_endpoint};
    static fi_ops_mr regions{.size = sizeof regions, .regattr = register_region};
    auto* domain = new Domain{};
    domain->fid.ops = &base;
    domain->ops = &ops;
    domain->mr = &regions;
    domain->direct = std::string_view(info->fabric_attr->name) == "efa-direct";
    domain->hmem = (info->caps & FI_HMEM) != 0;
    domain->api = fabric->api_version;
    *made = domain;
    return 0;
}

int close_fabric(fid* fid) {
    delete &as<fid_fabric>(fid);
    return 0;
}

int close_events(fid* fid) {
    delete &as<fid_eq>(fid);
    return 0;
}

/// It never has an event.
int open_events(fid_fabric*, fi_eq_attr*, fid_eq** made, void*) {
    static fi_ops base{.size = sizeof base, .close = close_events};
    *made = new fid_eq{.fid = {.fclass = FI_CLASS_EQ, .ops = &base}};
    return 0;
}

int open_fabric(fi_fabric_attr*, fid_fabric** made, void*) {
    static fi_ops base{.size = sizeof base, .close = close_fabric};
    static fi_ops_fabric ops{
        .size = sizeof ops, .domain = open_domain, .eq_open = open_events, .trywait = try_wait};
    *made = new fid_fabric{.fid = {.fclass = FI_CLASS_FABRIC, .ops = &base}, .ops = &ops};
    return 0;
}

/// One for all offers: libfabric's copies of it are itself.
fid_nic* the_nic() {
    static fi_ops ops{.size = sizeof ops,
                      .close = [](fid*) { return 0; },
                      .control =
                          [](fid* nic, int, void* copy) {
                              *static_cast<fid**>(copy) = nic;
                              return 0;
                          }};
    static fi_bus_attr bus{.bus_type = FI_BUS_PCI, .attr = {.pci = {0, 0xef, 0x0a, 0}}};
    static fi_link_attr link{.speed = 100'000'000'000};
    link.state = getenv("CHECKER_LINK_DOWN") != nullptr ? FI_LINK_DOWN : FI_LINK_UP;
    static fid_nic nic{
        .fid = {.fclass = FI_CLASS_NIC, .ops = &ops}, .bus_attr = &bus, .link_attr = &link};
    return &nic;
}

/// Null if the fabric cannot meet the hints.
fi_info* offer(const fi_info& hints, bool direct) {
    const Options options;
    const char* fabric = direct ? "efa-direct" : "efa";
    const bool rma = (hints.caps & FI_RMA) != 0;
    const int mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_LOCAL |
                        ((hints.caps & FI_HMEM) != 0 ? FI_MR_HMEM : 0);
    const std::uint64_t mode = direct ? FI_CONTEXT2 | (rma ? FI_RX_CQ_DATA : 0) : 0;
    if (hints.ep_attr->type != FI_EP_RDM || (hints.mode & mode) != mode ||
        (hints.domain_attr->mr_mode & mr_mode) != mr_mode ||
        (hints.caps & ~(FI_MSG | FI_RMA | FI_HMEM | FI_REMOTE_COMM)) != 0 ||
        (hints.fabric_attr->name != nullptr && std::strcmp(hints.fabric_attr->name, fabric) != 0) ||
        (direct && (hints.tx_attr->msg_order != 0 || (rma && !options.device_writes)))) {
        return nullptr;
    }
    fi_info* info = loaded<decltype(fi_dupinfo)>("libfabric.so.1", "fi_dupinfo")(nullptr);
    info->caps = hints.caps;
    info->mode = mode;
    info->addr_format = FI_ADDR_EFA;
    info->nic = the_nic();
    info->tx_attr->size = info->rx_attr->size = queue_depth;
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->max_msg_size = !direct ? SIZE_MAX : rma ? options.max_rma : mtu;
    info->domain_attr->name = strdup("checker0-rdm");
    info->domain_attr->av_type = FI_AV_TABLE;
    info->domain_attr->mr_mode = mr_mode;
    info->domain_attr->mr_key_size = info->domain_attr->cq_data_size = 4;
    info->fabric_attr->name = strdup(fabric);
    return info;
}

int get_info(std::uint32_t, const char*, const char*, std::uint64_t, const fi_info* hints,
             fi_info** offers) {
    fi_info** last = offers;
    *last = nullptr;
    for (const bool direct : {true, false}) {
        if (hints != nullptr && (*last = offer(*hints, direct)) != nullptr) {
            last = &(*last)->next;
        }
    }
    return *offers == nullptr ? -FI_ENODATA : 0;
}

} // namespace

void violation(const char* rule) {
    dprintf(STDERR_FILENO, "# a rule of EFA is broken: %s\n", rule);
    abort();
}

Options::Options()
    : seed(number("CHECKER_SEED", 1)), delay_us(number("CHECKER_DELAY", 60)),
      max_rma(number("CHECKER_MAX_RMA", 1 << 30)),
      max_locked(number("CHECKER_MAX_LOCKED", SIZE_MAX)),
      max_regions(number("CHECKER_MAX_REGIONS", SIZE_MAX)),
      unreachable(number("CHECKER_UNREACHABLE", 0)), drop_first(number("CHECKER_DROP_FIRST", 0)),
      wait_fd(getenv("CHECKER_NO_WAIT_FD") == nullptr) {
    const char* rdma = getenv("CHECKER_RDMA");
    device_reads = rdma == nullptr || std::strstr(rdma, "read") != nullptr;
    device_writes = rdma == nullptr || std::strstr(rdma, "write") != nullptr;
}

bool Table::knows(const Name& name) const {
    return std::any_of(names.begin(), names.end(),
                       [&](const auto& entry) { return entry.second == name; });
}

void Queue::add(const fi_cq_err_entry& entry) {
    require(entries.size() < size, "nothing protects a completion queue from overrunning");
    const std::size_t overtaken = domain->random() % (std::min<std::size_t>(entries.size(), 8) + 1);
    entries.insert(entries.end() - static_cast<std::ptrdiff_t>(overtaken), entry);
    ring();
}

void Queue::ring() {
    if (std::exchange(armed, false)) {
        eventfd_write(bell, 1);
    }
}

} // namespace checker

extern "C" __attribute__((visibility("default"))) fi_provider* fi_prov_ini() {
    // Of two providers with one name, libfabric keeps the later version.
    static fi_provider provider{.version = FI_VERSION(9999, 0),
                                .name = "efa",
                                .getinfo = checker::get_info,
                                .fabric = checker::open_fabric};
    provider.fi_version = checker::loaded<decltype(fi_version)>("libfabric.so.1", "fi_version")();
    return &provider;
}

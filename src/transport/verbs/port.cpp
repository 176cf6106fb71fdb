#include "transport/verbs/port.hpp"

#include "transport/adapter_memory.hpp"
#include "transport/adapter_sysfs.hpp"
#include "transport/verbs/errors.hpp"

#include <endian.h>
#include <fcntl.h>
#include <sys/mman.h>

namespace weft::verbs {
namespace {

/// Deeper queues of reads cost the adapter memory for each peer, and 16 fill the links of today.
constexpr int most_reads = 16;
constexpr std::uint32_t packet_number_mask = 0xffffff;

Result<DeviceContext> open_device(const std::string& name) {
    const DeviceList list(ibv_get_device_list(nullptr));
    for (ibv_device** device = list.get(); device != nullptr && *device != nullptr; ++device) {
        if (name != ibv_get_device_name(*device)) {
            continue;
        }
        if (DeviceContext context{ibv_open_device(*device)}) {
            return context;
        }
        return Status::error(WEFT_ERR_DEVICE, "cannot open ", name, ": ",
                             adapter::error_text(errno),
                             " (this process must be able to read and write /dev/infiniband/*)");
    }
    return Status::error(WEFT_ERR_DEVICE, "the device ", name, " has gone");
}

Status query_port(ibv_context* context, const PortName& name, ibv_port_attr& attributes) {
    if (const int error = ibv_query_port(context, name.number, &attributes); error != 0) {
        return Status::error(WEFT_ERR_DEVICE, "cannot query ", name.text(), ": ",
                             adapter::error_text(error));
    }
    return port_error(attributes, name.text());
}

Result<std::vector<GidEntry>> read_gids(ibv_context* context, const PortName& name,
                                        std::size_t capacity) {
    std::vector<ibv_gid_entry> all(capacity);
    const ssize_t count = ibv_query_gid_table(context, all.data(), all.size(), 0);
    if (count < 0) {
        return Status::error(WEFT_ERR_DEVICE, "cannot read the GIDs of ", name.text(), ": ",
                             adapter::error_text(static_cast<int>(-count)));
    }
    std::vector<GidEntry> table;
    for (const ibv_gid_entry& entry : std::span(all).first(static_cast<std::size_t>(count))) {
        if (entry.port_num == name.number) {
            table.push_back({entry.gid_index, static_cast<ibv_gid_type>(entry.gid_type), {}});
            std::memcpy(table.back().gid.data(), entry.gid.raw, sizeof(Gid));
        }
    }
    return table;
}

bool exists(const char* path) {
    return access(path, F_OK) == 0;
}

} // namespace

void Pages::Unmapper::operator()(std::byte* address) const {
    munmap(address, length);
}

Result<std::vector<PortName>> Port::list() {
    std::error_code absent;
    if (std::filesystem::is_empty(adapter::device_folder(""), absent) || absent) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "this host has no RDMA device (if it has an "
                                                   "adapter, load its driver and ib_uverbs)");
    }
    // Only on kernels that do not copy registered pages at fork. It fails, harmlessly, if the
    // program has registered memory already.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) {
        ibv_fork_init();
    }
    const DeviceList list(ibv_get_device_list(nullptr));
    if (list == nullptr || *list == nullptr) {
        return Status::error(WEFT_ERR_DEVICE,
                             "libibverbs cannot use this host's RDMA devices (load ib_uverbs, "
                             "install ibverbs-providers, and give a container /dev/infiniband)");
    }
    std::vector<PortName> ports;
    for (ibv_device** device = list.get(); *device != nullptr; ++device) {
        if ((*device)->transport_type != IBV_TRANSPORT_IB) {
            continue;
        }
        const std::string name = ibv_get_device_name(*device);
        for (std::uint8_t number = 1;
             number != 0 &&
             exists((adapter::device_folder(name) / "ports" / std::to_string(number)).c_str());
             ++number) {
            ports.push_back({name, number});
        }
    }
    if (ports.empty()) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "no device here is InfiniBand or RoCE");
    }
    // The order of discovery differs between hosts that are otherwise alike.
    std::stable_sort(ports.begin(), ports.end(), [](const PortName& one, const PortName& other) {
        return strverscmp(one.device.c_str(), other.device.c_str()) < 0;
    });
    return ports;
}

Status Port::check(const PortName& name) {
    const Result<DeviceContext> context = open_device(name.device);
    WEFT_TRY(context.status());
    ibv_port_attr attributes{};
    return query_port(context->get(), name, attributes);
}

Result<std::unique_ptr<Port>> Port::open(Services& services, const PortName& name) {
    std::unique_ptr<Port> port(new Port(services, name));
    Result<DeviceContext> context = open_device(name.device);
    WEFT_TRY(context.status());
    port->context_ = std::move(*context);
    if (const int error = ibv_query_device(port->context(), &port->device); error != 0) {
        return port->error("query the device", error);
    }
    if (port->device.max_srq == 0) {
        return Status::error(WEFT_ERR_UNSUPPORTED, port->name, " has no shared receive queues");
    }
    WEFT_TRY(query_port(port->context(), name, port->attributes));
    WEFT_TRY(port->choose_address());
    port->pd_.reset(ibv_alloc_pd(port->context()));
    if (port->pd_ == nullptr) {
        return port->error("make a protection domain", errno);
    }
    const std::filesystem::path folder = adapter::device_folder(name.device);
    port->bus_id = adapter::bus_id(folder);
    // The kernel knows speeds that the attributes of older libraries cannot hold.
    if (!(std::ifstream(folder / "ports" / std::to_string(name.number) / "rate") >>
          port->gigabits)) {
        port->gigabits =
            link_gigabits(port->attributes.active_width, port->attributes.active_speed);
    }
    return port;
}

Status Port::choose_address() {
    const Result<std::vector<GidEntry>> table = read_gids(
        context(), id, static_cast<std::size_t>(attributes.gid_tbl_len) * device.phys_port_cnt);
    WEFT_TRY(table.status());
    Result<GidChoice> chosen = choose_gid(id, *table, settings.gid);
    WEFT_TRY(chosen.status());
    gid = std::move(*chosen);
    address = {gid.entry.gid, attributes.lid, gid.fabric,
               static_cast<std::uint8_t>(attributes.active_mtu)};

    // Each entry takes a read of sysfs, and the default needs none.
    std::vector<std::uint16_t> pkeys(settings.pkey == "auto" ? 0 : attributes.pkey_tbl_len);
    for (std::size_t index = 0; index < pkeys.size(); ++index) {
        if (__be16 key = 0;
            ibv_query_pkey(context(), id.number, static_cast<int>(index), &key) == 0) {
            pkeys[index] = be16toh(key);
        }
    }
    const Result<std::uint16_t> index = choose_pkey(id, pkeys, settings.pkey);
    WEFT_TRY(index.status());
    pkey_index = *index;
    return {};
}

std::uint8_t Port::responder_depth() const {
    return static_cast<std::uint8_t>(std::min(device.max_qp_rd_atom, most_reads));
}

Status Port::state() const {
    ibv_port_attr now{};
    return query_port(context(), id, now);
}

Status Port::reaches_gpus() const {
    if (exists("/sys/module/nvidia_peermem") || exists("/sys/kernel/mm/memory_peers/nv_mem")) {
        return {};
    }
    // A driver that knows dmabuf complains of the descriptor, and any other of the call.
    const MemoryRegion none(ibv_reg_dmabuf_mr(pd(), 0, 0, 0, -1, 0));
    if (errno != EOPNOTSUPP && errno != EPROTONOSUPPORT) {
        return {};
    }
    return Status::error(WEFT_ERR_UNSUPPORTED, name,
                         " cannot register GPU memory: its driver lacks dmabuf (Linux 5.12 and "
                         "later), and nvidia-peermem is not loaded");
}

std::string Port::describe() const {
    const auto tenths = static_cast<unsigned>(gigabits * 10);
    const char* atomics = device.atomic_cap == IBV_ATOMIC_GLOB ? "global atomics"
                          : has_atomics()                      ? "atomics within the adapter"
                                                               : "no atomics";
    return concat(fabric_name(gid.fabric), bus_id.empty() ? " in software" : " at " + bus_id, ", ",
                  tenths / 10, tenths % 10 == 0 ? "" : concat(".", tenths % 10), " Gb/s, MTU ",
                  128U << address.mtu, ", messages up to ",
                  adapter::size_text(attributes.max_msg_sz), ", ", atomics, "; GID ",
                  gid.entry.index, " is ", gid_text(address.gid), " (", gid.reason, ")");
}

Result<MemoryRegion> Port::register_range(const MemoryRange& range) const {
    unsigned rights = range.writable ? IBV_ACCESS_LOCAL_WRITE : 0;
    if (range.readable) {
        rights |= IBV_ACCESS_REMOTE_READ | (range.writable ? IBV_ACCESS_REMOTE_WRITE : 0);
        if (range.writable && has_atomics() && !range.memory.on_gpu()) {
            rights |= IBV_ACCESS_REMOTE_ATOMIC;
        }
    }
    const auto start = reinterpret_cast<std::uintptr_t>(range.address);
    MemoryRegion region;
    const auto keep = [&](ibv_mr* made) {
        region.reset(made);
        return made != nullptr ? 0 : errno;
    };
    const auto by_address = [&] {
        return keep(ibv_reg_mr_iova2(pd(), range.address, range.length, start, rights));
    };
    const auto by_dmabuf = [&](int file, std::size_t offset) {
        return keep(
            ibv_reg_dmabuf_mr(pd(), offset, range.length, start, file, static_cast<int>(rights)));
    };
    if (range.memory.on_gpu()) {
        WEFT_TRY(adapter::register_gpu_memory(services.gpu(), range, name, by_dmabuf, by_address));
    } else if (const int code = by_address(); code != 0) {
        return error("register " + adapter::size_text(range.length), code);
    }
    return region;
}

Result<Pages> Port::allocate(std::size_t length) const {
    void* mapped =
        mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) {
        return Status::error(WEFT_ERR_NO_MEMORY, "no memory for ", adapter::size_text(length),
                             " of buffers on ", name);
    }
    Pages pages{{static_cast<std::byte*>(mapped), {length}}, nullptr};
    madvise(mapped, length, MADV_DONTFORK);
    Result<MemoryRegion> region = register_range(
        {.address = pages.bytes.get(), .length = length, .memory = {}, .readable = false});
    WEFT_TRY(region.status());
    pages.region = std::move(*region);
    return pages;
}

Result<CompletionChannel> Port::create_channel() const {
    CompletionChannel channel(ibv_create_comp_channel(context()));
    if (channel == nullptr || fcntl(channel->fd, F_SETFL, O_NONBLOCK) != 0) {
        return error("make a completion channel", errno);
    }
    return channel;
}

Result<Cq> Port::create_cq(std::uint32_t entries, ibv_comp_channel* channel) const {
    Cq cq(ibv_create_cq(context(), static_cast<int>(entries), nullptr, channel, 0));
    if (cq == nullptr) {
        const int code = errno;
        return error(concat("make a completion queue of ", entries, " entries"), code);
    }
    return cq;
}

Result<Qp> Port::create_qp(ibv_cq* cq, ibv_srq* srq, std::uint32_t depth,
                           std::uint32_t& inline_size) const {
    // No call says how much may be inline, so ask for less until it is granted.
    for (;; inline_size /= 2) {
        ibv_qp_init_attr wanted{};
        wanted.send_cq = wanted.recv_cq = cq;
        wanted.srq = srq;
        wanted.cap = {depth, srq == nullptr ? 1U : 0U, 1, srq == nullptr ? 1U : 0U, inline_size};
        wanted.qp_type = IBV_QPT_RC;
        if (Qp qp{ibv_create_qp(pd(), &wanted)}) {
            inline_size = std::min(inline_size, wanted.cap.max_inline_data);
            return qp;
        }
        if (errno != EINVAL || inline_size == 0) {
            return error("make a queue pair", errno);
        }
    }
}

ibv_ah_attr Port::address_vector(const PortAddress& peer) const {
    constexpr std::ptrdiff_t subnet_prefix = 8;
    ibv_ah_attr vector{};
    vector.dlid = peer.lid;
    vector.sl = settings.service_level;
    vector.port_num = id.number;
    if (address.fabric != Fabric::infiniband || (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0 ||
        !std::equal(peer.gid.begin(), peer.gid.begin() + subnet_prefix, address.gid.begin())) {
        vector.is_global = 1;
        std::memcpy(vector.grh.dgid.raw, peer.gid.data(), sizeof(Gid));
        vector.grh.sgid_index = static_cast<std::uint8_t>(gid.entry.index);
        vector.grh.hop_limit = UINT8_MAX;
        vector.grh.traffic_class = settings.traffic_class;
    }
    return vector;
}

Status Port::connect(ibv_qp* qp, const Route& route) const {
    ibv_qp_attr wanted{};
    wanted.pkey_index = pkey_index;
    wanted.port_num = id.number;
    wanted.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                             (has_atomics() ? IBV_ACCESS_REMOTE_ATOMIC : 0);
    wanted.ah_attr = address_vector(route.port);
    wanted.path_mtu = static_cast<ibv_mtu>(std::min(address.mtu, route.port.mtu));
    wanted.dest_qp_num = route.qp;
    wanted.rq_psn = wanted.sq_psn = route.first_packet & packet_number_mask;
    wanted.max_dest_rd_atomic = responder_depth();
    wanted.max_rd_atomic = static_cast<std::uint8_t>(
        std::min({device.max_qp_init_rd_atom, most_reads, int{route.responder_depth}}));
    wanted.timeout = timeout_exponent(settings.ack_timeout);
    wanted.retry_cnt = 6; // Soft-RoCE takes 7 to mean for ever.
    // Credits keep a sender from meeting an empty receive queue, unless more peers than the buffers
    // cover send at once. Then it tries again every 0.64 ms, for ever.
    wanted.min_rnr_timer = 12;
    wanted.rnr_retry = 7;

    const std::pair<ibv_qp_state, int> steps[] = {
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
        {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC}};
    for (const auto& [state, fields] : steps) {
        wanted.qp_state = state;
        if (const int code = ibv_modify_qp(qp, &wanted, IBV_QP_STATE | fields); code != 0) {
            return Status::error(WEFT_ERR_DEVICE, "cannot connect ", name, " to ",
                                 address_text(route.port), ": ", adapter::error_text(code),
                                 " (check the route, or choose another address with "
                                 "WEFT_VERBS_GID)");
        }
    }
    return {};
}

void Port::stop(ibv_qp* qp, ibv_qp_state state) {
    ibv_qp_attr wanted{};
    wanted.qp_state = state;
    ibv_modify_qp(qp, &wanted, IBV_QP_STATE); // It fails only on a device that has stopped.
}

Status Port::error(std::string_view action, int code) const {
    return adapter::locking_error(concat(action, " on ", name), code);
}

std::string address_text(const PortAddress& address) {
    return address.fabric == Fabric::infiniband ? concat("LID ", address.lid)
                                                : gid_text(address.gid);
}

} // namespace weft::verbs

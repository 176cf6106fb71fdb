#include "transport/ofi/domain.hpp"

#include "transport/adapter_memory.hpp"
#include "transport/ofi/iface.hpp"

#include <bit>
#include <random>

namespace weft::ofi {
namespace {

constexpr std::size_t frame_overhead = wire::payload_offset(max_message_header);
/// Fits one packet of EFA, and the eager limit of the rxm layer.
constexpr std::size_t wanted_payload = 8192;
constexpr std::size_t least_payload = 1024;
/// Keeps one access from holding a registration, or the path, for long.
constexpr std::size_t longest_segment = std::size_t{1} << 30U;

std::uint64_t access_for(const MemoryRange& range) {
    std::uint64_t access = FI_SEND | FI_WRITE | (range.writable ? FI_RECV | FI_READ : 0);
    if (range.readable) {
        access |= FI_REMOTE_READ | (range.writable ? FI_REMOTE_WRITE : 0);
    }
    return access;
}

} // namespace

std::uint64_t random_word() {
    std::random_device source("/dev/urandom");
    return std::uint64_t{source()} << 32U | source();
}

Region::~Region() {
    mr_.reset();
    // A software provider checks a key as an access begins. The rest of one from a peer that has
    // died may wait in a socket, and must land now or never.
    if (open_to_peers_ && !domain_.device.is_hardware) {
        domain_.keeper.visit_all();
    }
}

wire::Key Region::key(const std::byte* address) const {
    return {domain_.has_mr_mode(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uintptr_t>(address)
                                                 : static_cast<std::uint64_t>(address - start_),
            fi_mr_key(mr_.get())};
}

Status Region::export_to(const PeerInfo& /*peer*/, Parcel& parcel) {
    parcel.put(key(start_));
    return {};
}

OfiDomain::OfiDomain(Services& its_services, const Library& its_library, const Device& its_device,
                     Keeper& its_keeper, std::atomic<std::uint64_t>& written_gpus)
    : services(its_services), library(its_library), device(its_device), keeper(its_keeper),
      next_key_(random_word()), written_gpus_(written_gpus) {}

Status OfiDomain::open() {
    if (has_mr_mode(FI_MR_LOCAL | FI_MR_ENDPOINT)) {
        return Status::error(WEFT_ERR_UNSUPPORTED, device.provider,
                             " ties even local buffers to one endpoint, which Weft does not");
    }
    fid_fabric* fabric = nullptr;
    if (const int error = library.open_fabric(*device.info, fabric); error != 0) {
        return failure("open the fabric", error);
    }
    fabric_.reset(fabric);
    fid_domain* domain = nullptr;
    if (const int error = fi_domain(fabric, device.info.get(), &domain, nullptr); error != 0) {
        return failure("open the domain", error);
    }
    domain_.reset(domain);
    WEFT_TRY(learn_limits());
    estimate_costs();
    if (!device.bus_id.empty()) {
        (void)services.machine().load(); // For placing buffers, which can do without it.
    }
    return {};
}

Status OfiDomain::learn_limits() {
    const fi_info& info = *device.info;
    std::size_t longest_message = info.ep_attr->max_msg_size;
    std::size_t longest_access = longest_message;
    bool reads = (info.caps & FI_RMA) != 0;
    bool writes = reads;
    bool gpus = (info.caps & FI_HMEM) != 0;
    if (device.is_efa()) {
        // Only an endpoint can tell. efa-direct's max_msg_size is its limit for RMA alone.
        const Result<Fid<fid_ep>> probe = make_endpoint();
        WEFT_TRY(probe.status());
        fid_ep& ep = **probe;
        longest_message = get_option(ep, later::max_message_size, longest_message);
        longest_access = get_option(ep, later::max_rma_size, longest_access);
        // What the provider emulates never ends if the peer dies, and Weft can emulate it too.
        reads = reads && !get_option(ep, later::efa_emulated_read, !device.is_direct());
        writes = writes && !get_option(ep, later::efa_emulated_write, !device.is_direct());
        gpus = gpus && set_option<int>(ep, FI_OPT_FI_HMEM_P2P, FI_HMEM_P2P_REQUIRED);
    }
    if (longest_message < frame_overhead + least_payload) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "the messages of ", device.name, " hold only ",
                             longest_message, " bytes");
    }
    frame_size_ = std::min(longest_message, frame_overhead + wanted_payload);

    // Before libfabric 2.4, a mark on efa-direct takes no receive, and so could overrun the queue.
    const bool bounded =
        !device.is_direct() || ((info.mode | info.rx_attr->mode) & FI_RX_CQ_DATA) != 0;
    const bool marks = writes && bounded && info.domain_attr->cq_data_size >= sizeof(wire::Mark);
    capabilities_.operations = can_message | (reads ? can_get : 0) | (writes ? can_put : 0) |
                               (reads || writes ? can_lend : 0) | (marks ? can_notify : 0);
    if (reads || writes) {
        capabilities_.local_kinds = capabilities_.remote_kinds =
            host_kinds | (gpus ? gpu_kinds & ~kind_bit(WEFT_MEMORY_CUDA_MANAGED) : 0);
    }
    // An access has one remote range, so a call is accepted whole or not at all.
    capabilities_.max_segments = 1;
    capabilities_.max_segment_length = std::min(longest_access, longest_segment);
    capabilities_.max_payload = frame_size_ - frame_overhead;
    // Whatever handshake or connection an adapter needs comes with the proof of the path.
    capabilities_.target_polls = !device.is_hardware;
    capabilities_.is_adapter = true;
    capabilities_.bus_id = device.bus_id;
    return {};
}

/// Guesses by the kind of provider, but for the link's speed.
void OfiDomain::estimate_costs() {
    constexpr double copy_gb_s = 8;
    const bool hardware = device.is_hardware;
    const double latency_ns = hardware && !device.is_efa() ? 2'500 : 12'000;
    const double overhead_ns = hardware ? 300 : 5'000;
    const double link_gb_s = device.link_gb_s > 0 ? device.link_gb_s : 12.5;
    const double bandwidth = hardware ? link_gb_s : std::min(link_gb_s, 3.0);
    // A put or get ends with an answer from the target.
    capabilities_.transfer_cost = {{{0, 2 * latency_ns, overhead_ns, bandwidth}},
                                   hardware ? 60'000.0 : 2'000.0};
    capabilities_.message_cost = {
        {{0, latency_ns, overhead_ns, hardware ? std::min(bandwidth, copy_gb_s) : bandwidth / 3}}};
}

Result<Fid<fid_ep>> OfiDomain::make_endpoint() {
    fid_ep* ep = nullptr;
    if (const int error = fi_endpoint(domain(), device.info.get(), &ep, nullptr); error != 0) {
        return failure("open an endpoint", error);
    }
    // A provider or release that refuses one of these has nothing to turn off.
    if ((device.info->caps & FI_HMEM) != 0) {
        // A driver call from inside the provider could wait for the program's kernels.
        set_option(*ep, later::cuda_api_permitted, false);
        set_option<int>(*ep, FI_OPT_FI_HMEM_P2P, FI_HMEM_P2P_REQUIRED);
    }
    if (device.is_efa()) {
        set_option(*ep, later::shared_memory_permitted, false);
        // Then a peer's write adds an entry only by taking a receive, so the queue cannot overrun.
        set_option(*ep, later::efa_unsolicited_write_receive, false);
    }
    return Fid<fid_ep>(ep);
}

void OfiDomain::sweep() {
    if (!device.ports_are_down()) {
        link_down_since_.reset();
        return;
    }
    const auto now = std::chrono::steady_clock::now();
    link_down_since_ = link_down_since_.value_or(now);
    if (static_cast<std::uint64_t>(Duration(now - *link_down_since_).count()) >=
        services.setting("WEFT_PEER_TIMEOUT").number) {
        keeper.lose_link(*this, Status::error(WEFT_ERR_PEER_LOST, "ofi: the link of ", device.name,
                                              " has been down for WEFT_PEER_TIMEOUT"));
    }
}

Result<std::unique_ptr<Iface>> OfiDomain::open_iface(Copier* /*copier*/) {
    auto iface = std::make_unique<OfiIface>(*this);
    WEFT_TRY(iface->open());
    return iface;
}

Result<std::unique_ptr<Registration>> OfiDomain::register_memory(const MemoryRange& range) {
    Result<std::unique_ptr<Region>> region = make_region(range);
    WEFT_TRY(region.status());
    return std::move(*region);
}

Result<std::unique_ptr<Region>> OfiDomain::make_region(const MemoryRange& range) {
    Fid<fid_mr> mr;
    if (range.memory.on_gpu()) {
        WEFT_TRY(register_gpu_memory(range, mr));
    } else if (const int error = register_range(range, nullptr, mr); error != 0) {
        return failure("register " + adapter::size_text(range.length), -error);
    }
    return std::make_unique<Region>(*this, std::move(mr), range.address, range.readable);
}

Status OfiDomain::register_gpu_memory(const MemoryRange& range, Fid<fid_mr>& mr) {
    if ((capabilities_.local_kinds & kind_bit(range.memory.kind)) == 0) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "ofi: ", device.name, " cannot reach ",
                             kind_name(range.memory.kind), " memory");
    }
    const auto by_dmabuf = [&](int file, std::size_t offset) {
        const later::Dmabuf dmabuf{file, offset, range.length, range.address - offset};
        return library.api() >= later::dmabuf_version ? register_range(range, &dmabuf, mr)
                                                      : EOPNOTSUPP;
    };
    WEFT_TRY(adapter::register_gpu_memory(services.gpu(), range, device.name, by_dmabuf,
                                          [&] { return register_range(range, nullptr, mr); }));
    if (range.readable && range.writable) {
        written_gpus_ |= std::uint64_t{1} << static_cast<unsigned>(range.memory.device) % 64;
    }
    return {};
}

/// Returns 0, or a positive error number.
int OfiDomain::register_range(const MemoryRange& range, const later::Dmabuf* dmabuf,
                              Fid<fid_mr>& mr) {
    const iovec span{range.address, range.length};
    later::WithRoom<fi_mr_attr> padded;
    fi_mr_attr& attr = padded.value;
    attr.mr_iov = dmabuf == nullptr ? &span : reinterpret_cast<const iovec*>(dmabuf); // A union.
    attr.iov_count = 1;
    attr.access = access_for(range);
    if ((device.info->caps & FI_RMA) == 0) {
        attr.access &= FI_SEND | FI_RECV; // efa-direct refuses rights that its adapter lacks.
    }
    if (range.memory.on_gpu()) {
        attr.iface = FI_HMEM_CUDA;
        attr.device.cuda = range.memory.device;
    }
    // For the providers that leave the key to us. The odd step visits every key before any repeats.
    constexpr std::uint64_t step = 0x9e3779b97f4a7c15;
    const std::size_t key_size = device.info->domain_attr->mr_key_size;
    attr.requested_key = next_key_.fetch_add(step, std::memory_order_relaxed);
    if (key_size < sizeof attr.requested_key) {
        attr.requested_key &= (std::uint64_t{1} << 8 * key_size) - 1;
    }
    fid_mr* made = nullptr;
    const int error =
        fi_mr_regattr(domain(), &attr, dmabuf == nullptr ? 0 : later::mr_dmabuf, &made);
    mr.reset(error == 0 ? made : nullptr);
    return -error;
}

Result<std::unique_ptr<RemoteMemory>>
OfiDomain::import_memory(const PeerInfo& /*peer*/, const RemoteRange& /*range*/, Parcel& parcel) {
    auto remote = std::make_unique<FarRange>();
    if (!parcel.take(remote->key)) {
        return malformed("key");
    }
    return remote;
}

void OfiDomain::flush_gpu_writes() {
    for (std::uint64_t left = written_gpus_.load(std::memory_order_relaxed); left != 0;
         left &= left - 1) {
        if (const Status flushed = services.gpu()->flush_adapter_writes(std::countr_zero(left));
            !flushed.ok()) {
            services.log(WEFT_LOG_ERROR, concat("ofi: ", flushed.message()));
        }
    }
}

ProgressCounter& OfiDomain::take_counter() {
    const std::lock_guard lock(counters_mutex_);
    return counters_.take();
}

void OfiDomain::give_back(ProgressCounter& counter) {
    const std::lock_guard lock(counters_mutex_);
    counters_.give_back(counter);
}

std::string OfiDomain::protocol() const {
    return concat(device.is_efa() ? device.fabric : device.provider, " with address format ",
                  device.info->addr_format);
}

Status OfiDomain::failure(const std::string& what, long error) const {
    const std::string action =
        concat(what, " on ", device.name, " of libfabric's ", device.provider);
    if (device.is_hardware && (error == -FI_ENOMEM || error == -EPERM || error == -EFAULT)) {
        return adapter::locking_error(action, static_cast<int>(-error));
    }
    const bool lacks_descriptors = error == -FI_EMFILE;
    return Status::error(lacks_descriptors ? WEFT_ERR_LIMIT : WEFT_ERR_DEVICE, "cannot ", action,
                         ": ", library.explain(error),
                         lacks_descriptors ? " (raise the limit with ulimit -n)" : "");
}

} // namespace weft::ofi

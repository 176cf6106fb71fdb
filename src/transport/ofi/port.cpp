#include "transport/ofi/port.hpp"

#include <sys/mman.h>

namespace weft::ofi {
namespace {

/// Two whole windows. Beyond them a sender's adapter or provider tries again.
constexpr std::size_t receives = std::size_t{2} * wire::window;
constexpr std::size_t requests = 1024;

} // namespace

void Buffers::Unmap::operator()(std::byte* memory) const {
    munmap(memory, length);
}

Status Buffers::grow() {
    constexpr std::size_t cache_line = 64;
    auto slab = std::make_unique<Slab>();
    const std::size_t stride = (domain_.frame_size() + cache_line - 1) / cache_line * cache_line;
    const std::size_t length = stride * slab->buffers.size();
    // Pages of its own, so that what libibverbs does about fork touches nobody else's.
    void* memory =
        mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return Status::error(WEFT_ERR_NO_MEMORY, "ofi: cannot map ", length, " bytes of buffers");
    }
    slab->memory = {static_cast<std::byte*>(memory), Unmap{length}};
    if (!domain_.device.bus_id.empty()) {
        domain_.services.machine().place_memory_near(domain_.device.bus_id, memory, length);
    }
    std::byte* next = slab->memory.get();
    if (domain_.needs_descriptors()) {
        Result<std::unique_ptr<Region>> region = domain_.make_region(
            {.address = next, .length = length, .memory = {}, .readable = false});
        WEFT_TRY(region.status());
        slab->region = std::move(*region);
    }
    for (Buffer& buffer : slab->buffers) {
        buffer.data = std::exchange(next, next + stride);
        buffer.descriptor = slab->region == nullptr ? nullptr : slab->region->descriptor();
        free_.push_back(buffer);
    }
    slabs_.push_back(std::move(slab));
    return {};
}

Port::~Port() {
    drain();
    ep_.reset();
    while (Buffer* buffer = lent_.front()) {
        buffers_.give_back(*buffer);
    }
}

/// Over verbs, the rxm layer handles the arrivals that it has not read only after it has closed
/// their connection, and crashes as it posts their buffers there again. Its own credit messages
/// count among them, and make no entry here, so an empty read proves little.
void Port::drain() {
    if (address_.length == 0 || domain_.device.provider != "verbs;ofi_rxm") {
        return;
    }
    constexpr unsigned enough_empty_reads = 32;
    unsigned empty_reads = 0;
    std::array<fi_cq_data_entry, burst> entries;
    for (std::size_t reads = 0; reads < receives + requests && empty_reads < enough_empty_reads;
         ++reads) {
        ssize_t count = fi_cq_read(cq_.get(), entries.data(), entries.size());
        if (count == -FI_EAVAIL) {
            later::WithRoom<fi_cq_err_entry> failed;
            count = fi_cq_readerr(cq_.get(), &failed.value, 0);
        }
        empty_reads = count > 0 ? 0 : empty_reads + 1;
    }
}

Status Port::open() {
    const fi_info& info = *domain_.device.info;
    wanted_receives_ = std::min(receives, info.rx_attr->size);
    most_in_flight_ = std::min(requests, info.tx_attr->size);
    WEFT_TRY(open_queue());

    fi_av_attr table{};
    table.type = info.domain_attr->av_type;
    fid_av* av = nullptr;
    if (const int error = fi_av_open(domain_.domain(), &table, &av, nullptr); error != 0) {
        return domain_.failure("open an address vector", error);
    }
    av_.reset(av);
    Result<Fid<fid_ep>> ep = domain_.make_endpoint();
    WEFT_TRY(ep.status());
    ep_ = std::move(*ep);

    std::size_t length = address_.bytes.size() - 1;
    int error = fi_ep_bind(ep_.get(), &av_->fid, 0);
    error = error != 0 ? error : fi_ep_bind(ep_.get(), &cq_->fid, FI_TRANSMIT | FI_RECV);
    error = error != 0 ? error : bind_events();
    error = error != 0 ? error : fi_enable(ep_.get());
    error = error != 0 ? error : fi_getname(&ep_->fid, address_.bytes.data(), &length);
    if (error != 0) {
        return domain_.failure("enable an endpoint", error);
    }
    address_.length = static_cast<std::uint32_t>(length);
    if (const ssize_t refused = replenish(); refused != 0 && refused != -FI_EAGAIN) {
        return buffers_.shortage.ok() ? domain_.failure("post a receive", refused)
                                      : buffers_.shortage;
    }
    // Without one beside the receives, no greeting could ever leave.
    Buffer* spare = buffers_.take();
    if (spare == nullptr) {
        return buffers_.shortage;
    }
    buffers_.give_back(*spare);
    return {};
}

/// Without a queue for them, efa ends the process at an error that belongs to no operation. Nobody
/// reads it: a path that suffers from such an error learns of it by its own.
int Port::bind_events() {
    if (!domain_.device.is_efa()) {
        return 0;
    }
    fi_eq_attr attr{};
    fid_eq* eq = nullptr;
    const int error = fi_eq_open(domain_.fabric(), &attr, &eq, nullptr);
    eq_.reset(error == 0 ? eq : nullptr);
    return error != 0 ? error : fi_ep_bind(ep_.get(), &eq_->fid, 0);
}

Status Port::open_queue() {
    int error = 0;
    for (const fi_wait_obj waiting : {FI_WAIT_FD, FI_WAIT_NONE}) {
        // Over sockets, the rxm layer gives a descriptor that does not tell of arrivals.
        if (waiting == FI_WAIT_FD && !domain_.device.is_hardware &&
            domain_.device.provider.ends_with(";ofi_rxm")) {
            continue;
        }
        fi_cq_attr attr{};
        attr.size = wanted_receives_ + most_in_flight_;
        attr.format = FI_CQ_FORMAT_DATA;
        attr.wait_obj = waiting;
        fid_cq* cq = nullptr;
        error = fi_cq_open(domain_.domain(), &attr, &cq, nullptr);
        if (error == 0) {
            cq_.reset(cq);
            if (waiting == FI_WAIT_FD && fi_control(&cq->fid, FI_GETWAIT, &wait_descriptor_) != 0) {
                wait_descriptor_ = -1;
            }
            return {};
        }
    }
    return domain_.failure("open a completion queue", error);
}

Result<fi_addr_t> Port::insert(const wire::Address& address) {
    if (const auto known = known_.find(address); known != known_.end()) {
        ++known->second.users;
        return known->second.handle;
    }
    const bool is_text = domain_.device.info->addr_format == FI_ADDR_STR;
    if (address.bytes.back() != std::byte{} || (!is_text && address.length != address_.length)) {
        return malformed("address");
    }
    fi_addr_t handle = FI_ADDR_NOTAVAIL;
    const int inserted = fi_av_insert(av_.get(), address.bytes.data(), 1, &handle, 0, nullptr);
    if (inserted != 1) {
        return domain_.failure("reach the peer's address",
                               inserted < 0 ? inserted : -FI_EADDRNOTAVAIL);
    }
    known_.emplace(address, Known{handle, 1});
    return handle;
}

void Port::remove(const wire::Address& address) {
    const auto known = known_.find(address);
    // The efa fabric numbers the messages for each entry. A fresh one would start again at zero,
    // which a peer that has kept its own takes for an error.
    if (--known->second.users == 0 && domain_.device.fabric != "efa") {
        fi_av_remove(av_.get(), &known->second.handle, 1, 0);
        known_.erase(known);
    }
}

ssize_t Port::send(fi_addr_t to, Buffer& buffer) {
    if (!has_room()) {
        return -FI_EAGAIN;
    }
    const iovec span{buffer.data, buffer.length};
    const fi_msg message{&span, &buffer.descriptor, 1, to, static_cast<Request*>(&buffer), 0};
    const ssize_t result = fi_sendmsg(ep_.get(), &message, FI_COMPLETION);
    if (result == 0) [[likely]] {
        ++in_flight_;
        buffer.unlink();
        lent_.push_back(buffer);
    }
    return result;
}

ssize_t Port::access(fi_addr_t to, Rma rma, Request& request) {
    const fi_msg_rma message{&rma.local,  &rma.descriptor,
                             1,           to,
                             &rma.remote, 1,
                             &request,    rma.mark ? rma.mark->bits : 0};
    const ssize_t result = rma.direction == Direction::get
                               ? fi_readmsg(ep_.get(), &message, FI_COMPLETION)
                               : fi_writemsg(ep_.get(), &message,
                                             FI_COMPLETION | FI_DELIVERY_COMPLETE |
                                                 (rma.mark ? FI_REMOTE_CQ_DATA : 0));
    in_flight_ += result == 0 ? 1 : 0;
    return result;
}

ssize_t Port::replenish() {
    while (receives_ < wanted_receives_) {
        Buffer* buffer = buffers_.take();
        if (buffer == nullptr) [[unlikely]] {
            return -FI_ENOMEM;
        }
        buffer->role = Request::Role::receive;
        const iovec span{buffer->data, domain_.frame_size()};
        const fi_msg message{&span,          &buffer->descriptor,           1,
                             FI_ADDR_UNSPEC, static_cast<Request*>(buffer), 0};
        if (const ssize_t result = fi_recvmsg(ep_.get(), &message, FI_COMPLETION); result != 0) {
            buffers_.give_back(*buffer);
            return result;
        }
        lent_.push_back(*buffer);
        ++receives_;
    }
    return 0;
}

std::span<const Event> Port::read() {
    std::array<fi_cq_data_entry, burst> entries;
    const ssize_t count = fi_cq_read(cq_.get(), entries.data(), entries.size());
    if (count <= 0) {
        return count == -FI_EAVAIL ? read_error() : std::span<const Event>();
    }
    for (std::size_t index = 0; index < static_cast<std::size_t>(count); ++index) {
        const fi_cq_data_entry& entry = entries[index];
        events_[index] = settle(entry.op_context, entry.flags, entry.data);
        events_[index].length = entry.len;
    }
    return std::span(events_).first(static_cast<std::size_t>(count));
}

std::span<const Event> Port::read_error() {
    later::WithRoom<fi_cq_err_entry> failed;
    fi_cq_err_entry& entry = failed.value;
    if (fi_cq_readerr(cq_.get(), &entry, 0) != 1) {
        return {};
    }
    events_[0] = settle(entry.op_context, entry.flags, entry.data);
    events_[0].error = entry.err != 0 ? std::abs(entry.err) : FI_EOTHER;
    error_text_ = domain_.library.explain(events_[0].error);
    if (entry.prov_errno != 0) {
        std::array<char, 512> room{};
        const char* detail =
            fi_cq_strerror(cq_.get(), entry.prov_errno, entry.err_data, room.data(), room.size());
        if (detail != nullptr && detail != error_text_) {
            error_text_ += concat(" (", detail, ")");
        }
    }
    return std::span(events_).first(1);
}

Event Port::settle(void* context, std::uint64_t flags, std::uint64_t data) {
    Event event;
    event.request = static_cast<Request*>(context);
    if ((flags & FI_REMOTE_WRITE) != 0) {
        if ((flags & FI_REMOTE_CQ_DATA) != 0) {
            event.mark = wire::Mark{static_cast<std::uint32_t>(data)};
        }
        const fi_info& info = *domain_.device.info;
        if (((info.mode | info.rx_attr->mode) & FI_RX_CQ_DATA) == 0) {
            event.request = nullptr;
        }
    }
    if (event.request != nullptr) {
        --(event.request->role == Request::Role::receive ? receives_ : in_flight_);
        if (event.request->role != Request::Role::access) {
            static_cast<Buffer*>(event.request)->unlink();
        }
    }
    return event;
}

int Port::arm() {
    fid* queue = &cq_->fid;
    return wait_descriptor_ < 0 ? -FI_ENOSYS : fi_trywait(domain_.fabric(), &queue, 1);
}

} // namespace weft::ofi

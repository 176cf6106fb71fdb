// The self transport: plain copies between workers of one process, and a worker's messages to
// itself.
#include "base/system.hpp"
#include "transport/host_memory.hpp"
#include "transport/single_device.hpp"

#include <vector>

namespace weft::self {
namespace {

constexpr std::size_t max_payload = std::size_t{32} << 10;

struct OwnMemory final : RemoteMemory {
    void point_to(std::byte* address) { mapped = address; }
};

/// Messages wait here until the worker polls, since a handler may itself be sending.
class Loopback {
public:
    [[nodiscard]] bool empty() const { return next_ == reading_.size() && writing_.empty(); }

    Status push(std::uint8_t type, Bytes header, Bytes payload) {
        if (writing_.size() >= capacity) {
            return Status::again();
        }
        const Record record{static_cast<std::uint32_t>(payload.size()),
                            static_cast<std::uint16_t>(header.size()), type};
        const std::size_t before = writing_.size();
        try {
            for (const Bytes part : {bytes_of(record), header, payload}) {
                writing_.insert(writing_.end(), part.begin(), part.end());
            }
        } catch (const std::bad_alloc&) {
            writing_.resize(before);
            return Status::error(WEFT_ERR_NO_MEMORY, "self: there is no memory for a message");
        }
        return {};
    }

    unsigned deliver(MessageSink& sink) {
        if (next_ == reading_.size()) {
            reading_.swap(writing_);
            writing_.clear();
            next_ = 0;
        }
        unsigned delivered = 0;
        for (; next_ < reading_.size(); ++delivered) {
            Record record{};
            std::memcpy(&record, &reading_[next_], sizeof record);
            const Bytes rest = Bytes(reading_).subspan(next_ + sizeof record);
            if (!sink.receive(static_cast<std::uint8_t>(record.type), rest.first(record.header),
                              rest.subspan(record.header, record.payload))) {
                break;
            }
            next_ += sizeof record + record.header + record.payload;
        }
        return delivered;
    }

private:
    static constexpr std::size_t capacity = std::size_t{128} << 10;

    struct Record {
        std::uint32_t payload;
        std::uint16_t header;
        std::uint16_t type;
    };

    std::vector<std::byte> writing_;
    std::vector<std::byte> reading_;
    std::size_t next_ = 0;
};

class SelfEndpoint final : public AddressEndpoint<OwnMemory> {
public:
    /// `active` is where the iface keeps the endpoint to its own worker; null for other workers.
    SelfEndpoint(Iface& iface, SelfEndpoint** active) : iface_(iface), active_(active) {}
    ~SelfEndpoint() override {
        if (sink_ != nullptr && *active_ == this) {
            *active_ = nullptr;
        }
    }

    Status connect(Parcel& /*offer*/) override { return {}; }

    void activate(MessageSink& sink) override {
        if (active_ != nullptr) {
            sink_ = &sink;
            *active_ = this;
            iface_.is_dormant = false;
        }
    }

    [[nodiscard]] Operations lacks() const override { return active_ == nullptr ? can_message : 0; }

    Status transfer(Direction direction, const Transfer& transfer,
                    Completion& /*completion*/) override {
        copy_mapped(direction, transfer.remote->mapped, transfer.segments);
        return {};
    }

    Status send(const Message& message) override {
        return messages_.push(message.type, message.header, message.payload);
    }

    bool has_heard_nothing() override { return !has_messages(); }
    [[nodiscard]] bool has_messages() const { return !messages_.empty(); }
    unsigned deliver() { return has_messages() ? messages_.deliver(*sink_) : 0; }

private:
    Iface& iface_;
    SelfEndpoint** active_;
    MessageSink* sink_ = nullptr;
    Loopback messages_;
};

class SelfIface final : public Iface {
public:
    explicit SelfIface(const Capabilities& capabilities) : capabilities_(capabilities) {
        is_dormant = true;
    }

    Result<std::unique_ptr<Endpoint>> accept_peer(const PeerInfo& peer,
                                                  Parcel& /*offer*/) override {
        if (!peer.same_process) {
            return Status::error(WEFT_ERR_UNSUPPORTED, "the peer is another process");
        }
        return std::make_unique<SelfEndpoint>(*this, peer.same_worker ? &own_ : nullptr);
    }

    Estimate estimate(const PathQuery& /*query*/) override {
        return Estimate::usable(capabilities_.transfer_cost);
    }

    [[nodiscard]] bool needs_progress() const override { return true; }
    unsigned progress() override { return own_ == nullptr ? 0 : own_->deliver(); }
    Duration arm() override {
        return own_ != nullptr && own_->has_messages() ? Duration::zero() : forever;
    }

private:
    const Capabilities& capabilities_;
    SelfEndpoint* own_ = nullptr;
};

class SelfDomain final : public Domain {
public:
    static constexpr const char* transport = "self";
    static constexpr const char* summary = "host memory within one process";
    static constexpr const char* device = "memory";
    static Result<std::string> describe(Services& /*services*/) { return std::string("memcpy"); }

    explicit SelfDomain(Services& services) {
        const HostCosts costs(services.machine().cpu_kind());
        capabilities_.operations = can_put | can_get | can_message | can_map | can_lend;
        capabilities_.local_kinds = host_kinds;
        capabilities_.remote_kinds = host_kinds;
        capabilities_.max_payload = max_payload;
        capabilities_.transfer_cost = costs.copy(0, 10);
        capabilities_.message_cost = costs.copy(0, 20, 0.7);
    }

    [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

    Result<std::unique_ptr<Iface>> open_iface(Copier* /*copier*/) override {
        return std::make_unique<SelfIface>(capabilities_);
    }

    Result<std::unique_ptr<Registration>> register_memory(const MemoryRange& range) override {
        return std::make_unique<AddressRegistration>(range);
    }

    Result<std::unique_ptr<RemoteMemory>>
    import_memory(const PeerInfo& /*peer*/, const RemoteRange& /*range*/, Parcel& parcel) override {
        return SelfEndpoint::import(parcel);
    }

private:
    Capabilities capabilities_;
};

} // namespace

const ModuleInfo* module_info() {
    static const ModuleInfo info{.settings = {}, .open = SingleDevice<SelfDomain>::open_module};
    return &info;
}

} // namespace weft::self

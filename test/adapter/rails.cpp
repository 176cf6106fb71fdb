// A double of three network adapters, for testing the layers above them. It reaches only its own
// process, on one thread; ends its work on a later poll, newest first; counts what it does; and can
// be told to fail.
#include "base/system.hpp"
#include "transport/host_memory.hpp"

#include <functional>
#include <map>
#include <mutex>

namespace weft::test {
namespace {

struct Model {
    const char* name;
    const char* bus_id; ///< As in topology/machines/pci-8gpu.xml.
    double gb_s;
};
constexpr Model models[] = {
    {"rail0", "0000:15:00.0", 25}, {"rail1", "0000:85:00.0", 12.5}, {"rail2", "0000:90:00.0", 25}};

constexpr std::array settings = std::to_array<SettingSpec>({
    {"WEFT_RAILS_GLOBAL_ATOMICS", SettingType::flag, "no", "Atomic with the processor's."},
    {"WEFT_RAILS_FAIL_EVERY", SettingType::number, "0",
     "Each request with this number, or a multiple, breaks its path. With 0 none does."},
});

std::recursive_mutex mutex;
std::map<std::string, std::map<std::string, std::uint64_t>> counters;
/// Of the endpoints that are active, by their numbers.
std::map<std::uint64_t, MessageSink*> sinks;
std::atomic<std::uint64_t> last_endpoint{0};

void count(const std::string& device, const char* what, std::uint64_t amount = 1) {
    const std::lock_guard lock(mutex);
    counters[device][what] += amount;
}

struct Far final : RemoteMemory {
    MemoryRange range;
};

class Pinned final : public Registration {
public:
    Pinned(std::string device, const MemoryRange& its_range)
        : range(its_range), device_(std::move(device)) {
        count(device_, "registered");
    }
    ~Pinned() override { count(device_, "deregistered"); }

    Status export_to(const PeerInfo& /*peer*/, Parcel& parcel) override {
        parcel.put(range);
        return {};
    }

    const MemoryRange range;

private:
    std::string device_;
};

class RailEndpoint;

class RailIface final : public Iface {
public:
    struct Request {
        RailEndpoint* endpoint;
        Completion* completion;
        std::function<Status()> carry_out;
    };

    RailIface(const Model& its_model, const Capabilities& its_capabilities, Services& services)
        : model(its_model), capabilities(its_capabilities), gpu(services.gpu()),
          fail_every_(services.setting(settings[1].name).number) {}

    Result<std::unique_ptr<Endpoint>> accept_peer(const PeerInfo& peer, Parcel& offer) override;
    Estimate estimate(const PathQuery& /*query*/) override {
        return Estimate::usable(capabilities.transfer_cost);
    }
    [[nodiscard]] bool needs_progress() const override { return true; }
    Duration arm() override { return work.empty() ? forever : Duration::zero(); }
    unsigned progress() override;

    const Model& model;
    const Capabilities& capabilities;
    MemoryProvider* gpu;
    std::vector<Request> work;

private:
    const std::uint64_t fail_every_;
    std::uint64_t requests_ = 0;
};

class RailEndpoint final : public Endpoint {
public:
    explicit RailEndpoint(RailIface& iface) : iface_(iface) {}
    ~RailEndpoint() override { go_deaf(); }

    Status connect(Parcel& offer) override {
        return offer.take(peer_) ? Status() : malformed("offer");
    }
    void activate(MessageSink& its_sink) override {
        const std::lock_guard lock(mutex);
        sinks[number] = sink = &its_sink;
    }

    Status transfer(Direction direction, const Transfer& transfer,
                    Completion& completion) override {
        WEFT_TRY(failure);
        if (iface_.work.size() >= depth) {
            return Status::again();
        }
        const MemoryRange far = static_cast<Far*>(transfer.remote)->range;
        for (const Segment& segment : transfer.segments) {
            const auto* pinned = static_cast<const Pinned*>(transfer.registration);
            if (!within(segment.offset, segment.length, far.length) ||
                (pinned != nullptr &&
                 !within(static_cast<std::uint64_t>(segment.local - pinned->range.address),
                         segment.length, pinned->range.length))) {
                return Status::error(WEFT_ERR_DEVICE, "rails: a protection error");
            }
            count(iface_.model.name, "bytes", segment.length);
            count(iface_.model.name, "unregistered", pinned == nullptr ? 1 : 0);
        }
        return start(completion, [=, this] {
            Status status = copy(direction, transfer, far);
            const std::lock_guard lock(mutex);
            if (transfer.immediate && sinks.contains(peer_)) {
                sinks[peer_]->notified(*transfer.immediate, transfer.segments.front().length);
            }
            return status;
        });
    }

    Status atomic(RemoteMemory& remote, std::uint64_t offset, const Atomic& atomic,
                  std::uint64_t& old_value, Completion& completion) override {
        WEFT_TRY(failure);
        const MemoryRange& far = static_cast<Far&>(remote).range;
        if (offset % 8 != 0 || !within(offset, 8, far.length) || atomic.width() != 8 ||
            (atomic.op != WEFT_ATOMIC_ADD && atomic.op != WEFT_ATOMIC_COMPARE_SWAP)) {
            return Status::error(WEFT_ERR_DEVICE, "rails: an invalid atomic");
        }
        count(iface_.model.name, "atomics");
        auto* word = reinterpret_cast<std::uint64_t*>(far.address + offset);
        return start(completion, [=, &old_value] {
            old_value = *word;
            *word = atomic.op == WEFT_ATOMIC_ADD  ? old_value + atomic.operand
                    : old_value == atomic.compare ? atomic.operand
                                                  : old_value;
            return Status();
        });
    }

    /// Like verbs, it ends its work within the call.
    void abort(const Status& why) override {
        go_deaf();
        failure = why;
        std::vector<RailIface::Request> all = std::exchange(iface_.work, {});
        std::ranges::copy_if(all, std::back_inserter(iface_.work),
                             [&](const auto& request) { return request.endpoint != this; });
        for (const RailIface::Request& request : all) {
            if (request.endpoint == this) {
                request.completion->complete(why);
            }
        }
    }

    Status lend(const MemoryRange& range, Loan& loan) override {
        if (loan.registration == nullptr) {
            loan.hold = std::make_unique<Pinned>(iface_.model.name, range);
        }
        loan.length = sizeof range;
        std::memcpy(loan.bytes.data(), &range, sizeof range);
        return {};
    }

    Result<RemoteMemory*> borrow(Bytes loan, const RemoteRange& /*range*/,
                                 MemoryInfo /*local*/) override {
        Far& far = borrowed_.take();
        return read_exactly(loan, far.range) ? Result<RemoteMemory*>(&far) : malformed("loan");
    }
    void give_back(RemoteMemory& borrowed) override {
        borrowed_.give_back(static_cast<Far&>(borrowed));
    }

    const std::uint64_t number = ++last_endpoint;
    MessageSink* sink = nullptr;
    Status failure;

private:
    static constexpr std::size_t depth = 4;

    Status start(Completion& completion, std::function<Status()> carry_out) {
        iface_.work.push_back({this, &completion, std::move(carry_out)});
        return Status::pending();
    }

    void go_deaf() const {
        const std::lock_guard lock(mutex);
        sinks.erase(number);
    }

    Status copy(Direction direction, const Transfer& transfer, const MemoryRange& far) const {
        if (!far.memory.on_gpu() && !transfer.local.on_gpu()) {
            copy_mapped(direction, far.address, transfer.segments);
            return {};
        }
        for (const Segment& segment : transfer.segments) {
            std::byte* there = far.address + segment.offset;
            WEFT_TRY(direction == Direction::put
                         ? iface_.gpu->copy_now(there, far.memory, segment.local, transfer.local,
                                                segment.length)
                         : iface_.gpu->copy_now(segment.local, transfer.local, there, far.memory,
                                                segment.length));
        }
        return {};
    }

    RailIface& iface_;
    std::uint64_t peer_ = 0;
    Pool<Far> borrowed_;
};

Result<std::unique_ptr<Endpoint>> RailIface::accept_peer(const PeerInfo& /*peer*/, Parcel& offer) {
    auto endpoint = std::make_unique<RailEndpoint>(*this);
    offer.put(endpoint->number);
    return endpoint;
}

unsigned RailIface::progress() {
    const std::vector<Request> due = std::exchange(work, {});
    std::vector<RailEndpoint*> broken;
    for (auto next = due.rbegin(); next != due.rend(); ++next) {
        Status& failure = next->endpoint->failure;
        if (failure.ok() && fail_every_ != 0 && ++requests_ % fail_every_ == 0) {
            failure = Status::error(WEFT_ERR_PEER_LOST, "rails: the link has failed");
            broken.push_back(next->endpoint);
        }
        next->completion->complete(failure.ok() ? next->carry_out() : failure);
    }
    // Like verbs, it ends the work before it tells of the path.
    for (RailEndpoint* endpoint : broken) {
        endpoint->sink->broken(endpoint->failure);
    }
    return static_cast<unsigned>(due.size());
}

class RailDomain final : public Domain {
public:
    RailDomain(Services& services, const Model& model) : services_(services), model_(model) {
        capabilities_.operations = can_put | can_get | can_lend | can_atomic | can_notify;
        capabilities_.local_kinds = host_kinds | kind_bit(WEFT_MEMORY_CUDA);
        capabilities_.remote_kinds = capabilities_.local_kinds;
        capabilities_.max_segment_length = std::size_t{256} << 10;
        capabilities_.max_segments = 2;
        capabilities_.is_adapter = true;
        capabilities_.bus_id = model.bus_id;
        capabilities_.atomics_are_global = services.setting(settings[0].name).number != 0;
        capabilities_.transfer_cost = {{{0, 2000, 100, model.gb_s}}, 1000};
    }

    [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }
    Result<std::unique_ptr<Iface>> open_iface(Copier* /*copier*/) override {
        return std::make_unique<RailIface>(model_, capabilities_, services_);
    }
    Result<std::unique_ptr<Registration>> register_memory(const MemoryRange& range) override {
        return std::make_unique<Pinned>(model_.name, range);
    }
    Result<std::unique_ptr<RemoteMemory>>
    import_memory(const PeerInfo& /*peer*/, const RemoteRange& /*range*/, Parcel& parcel) override {
        auto far = std::make_unique<Far>();
        if (!parcel.take(far->range)) {
            return malformed("key");
        }
        return far;
    }

private:
    Services& services_;
    const Model& model_;
    Capabilities capabilities_;
};

class Rails final : public Component {
public:
    explicit Rails(Services& services) : services_(services) {}

    [[nodiscard]] const char* name() const override { return "rails"; }
    [[nodiscard]] const char* summary() const override { return "a double of three adapters"; }
    Result<std::vector<std::string>> devices() override {
        return std::vector<std::string>{models[0].name, models[1].name, models[2].name};
    }
    Result<std::string> describe(const std::string& device) override { return device; }
    std::vector<std::pair<std::string, std::uint64_t>>
    hardware_counters(const std::string& device) override {
        const std::lock_guard lock(mutex);
        return {counters[device].begin(), counters[device].end()};
    }
    Result<std::unique_ptr<Domain>> open_domain(const std::string& device) override {
        return std::make_unique<RailDomain>(services_, models[device.back() - '0']);
    }

private:
    Services& services_;
};

} // namespace
} // namespace weft::test

const weft::ModuleInfo* weft_module_info() {
    static const weft::ModuleInfo info{
        .settings = weft::test::settings, .open = [](weft::Services& services) {
            weft::Module made;
            made.components.push_back(std::make_unique<weft::test::Rails>(services));
            return made;
        }};
    return &info;
}

#include "core/context.hpp"

#include "core/calibration_file.hpp"
#include "core/stats_file.hpp"
#include "core/worker.hpp"
#include "select/filter.hpp"

namespace weft {

Context::Context(Settings settings, weft_log_callback log, void* log_argument)
    : settings_(std::move(settings)), log_(log, log_argument),
      topology_(
          settings_["WEFT_TOPOLOGY_FILE"].text, [this] { return transports_.survey(); },
          [this](weft_log_level level, std::string_view line) { log_.write(level, line); }),
      transports_(settings_, log_, topology_) {
    log_.set_level(static_cast<int>(settings_["WEFT_LOG"].number));
}

Result<std::unique_ptr<Context>> Context::create(const Settings::Pairs& program_settings,
                                                 weft_log_callback log, void* log_argument) {
    watch_forks();
    Result<Settings> settings = Settings::load(Settings::process_environment(), program_settings);
    WEFT_TRY(settings.status());
    std::unique_ptr<Context> context(new Context(std::move(*settings), log, log_argument));
    WEFT_TRY(context->open());
    return context;
}

Status Context::open() {
    if (!settings_["WEFT_TOPOLOGY_FILE"].text.empty()) {
        WEFT_TRY(topology_.load());
    }
    WEFT_TRY(transports_.open());
    for (const std::string& warning : settings_.unknown_names()) {
        log_.write(WEFT_LOG_WARN, warning);
    }
    Result<Tuning> tuning = Tuning::create(
        settings_, transports_, CalibrationFile(settings_["WEFT_CALIBRATION"]).load(log_));
    WEFT_TRY(tuning.status());
    tuning_ = std::move(*tuning);
    memory_.emplace(transports_);
    regions_.emplace(*this, *memory_);
    Result<std::unique_ptr<Service>> service =
        Service::start(transports_, *regions_, settings_, log_);
    WEFT_TRY(service.status());
    service_ = std::move(*service);
    Result<std::unique_ptr<StatsFile>> stats_file = StatsFile::start(settings_, log_);
    WEFT_TRY(stats_file.status());
    stats_file_ = std::move(*stats_file);
    return {};
}

Context::~Context() {
    service_.reset(); // Its commands point to other members.
}

void Context::close() {
    while (!workers_.empty()) {
        workers_.begin()->second->close();
        workers_.erase(workers_.begin());
    }
    std::vector<Region*> regions;
    spare_memory_.insist([&] { regions = regions_->all(); });
    // Only a peer that was stopped in the middle of a copy takes this long.
    constexpr std::chrono::seconds patience(2);
    for (Region* region : regions) {
        deregister(
            *region, [] {}, GateWords::owner_lost);
    }
    std::unique_lock lock(retiring_mutex_);
    if (!retired_.wait_for(lock, patience, [this] { return retiring_ == 0; })) {
        log_.write(WEFT_LOG_WARN, "the context closes while a peer is still in the middle of an "
                                  "access to one of its regions, which may yet land");
    }
}

Result<Worker*> Context::create_worker(const weft_worker_params& params) {
    std::unique_lock lock(mutex_);
    if (next_worker_ == UINT32_MAX) {
        return Status::error(WEFT_ERR_LIMIT, "the context has used up its worker numbers");
    }
    const std::uint32_t index = next_worker_++;
    lock.unlock();
    spare_memory_.renew();
    // Its place is made first, since a worker that has opened must be closed.
    decltype(workers_) place;
    auto node = place.extract(place.emplace(nullptr, nullptr).first);
    Result<std::unique_ptr<Worker>> made = Worker::create(
        *this, {settings_, log_, transports_, *memory_, *regions_, *service_, tuning_}, index,
        params);
    WEFT_TRY(made.status());
    Worker* worker = made->get();
    node.key() = worker;
    node.mapped() = std::move(*made);
    lock.lock();
    workers_.insert(std::move(node));
    return worker;
}

Status Context::destroy_worker(Worker& worker) {
    WEFT_TRY(worker.check_unused());
    worker.close();
    std::unique_lock lock(mutex_);
    const auto last_owner = workers_.extract(&worker);
    lock.unlock();
    return {};
}

Status Context::check_unused() {
    std::vector<Worker*> all;
    {
        // Not held while a worker's lock is taken, since its handlers may create workers.
        const std::lock_guard lock(mutex_);
        spare_memory_.insist([&] { all.reserve(workers_.size()); });
        for (const auto& entry : workers_) {
            all.push_back(entry.second.get());
        }
    }
    for (Worker* worker : all) {
        WEFT_TRY(worker->check_unused());
    }
    return {};
}

void Context::deregister(Region& region, const std::function<void()>& done, std::uint64_t why) {
    const RegionTable::Withdrawn withdrawn = regions_->withdraw(region);
    if (!withdrawn.was_reached && withdrawn.region->try_release()) {
        done();
        return;
    }
    // The handle has gone, so there is no way back.
    const std::lock_guard lock(retiring_mutex_);
    spare_memory_.insist([&] {
        service_->retire(withdrawn.region, why, [this, done] {
            done();
            const std::lock_guard later(retiring_mutex_);
            --retiring_;
            retired_.notify_all();
        });
    });
    ++retiring_;
}

const std::vector<weft_transport_info>& Context::describe_transports() {
    std::call_once(described_, [this] {
        for (const TransportSlot& slot : transports_.slots()) {
            descriptions_.push_back(describe(slot));
        }
    });
    return descriptions_;
}

weft_transport_info Context::describe(const TransportSlot& slot) {
    const auto keep = [this](std::string text) {
        return description_texts_.emplace_back(std::move(text)).c_str();
    };
    weft_transport_info info{};
    info.transport = slot.transport.c_str();
    info.device = slot.device.c_str();
    info.summary = slot.component == nullptr ? "a module" : slot.component->summary();
    info.detail = "";
    info.operations = "";
    if (slot.domain == nullptr) {
        info.missing = slot.missing.c_str();
        info.flags = slot.is_faulty ? WEFT_TRANSPORT_FAULTY : 0;
        return info;
    }
    if (const Result<std::string> detail = slot.component->describe(slot.device); detail.ok()) {
        info.detail = keep(*detail);
    } else {
        info.missing = keep(detail.status().message());
        info.flags = detail.status().code() == WEFT_ERR_UNSUPPORTED ? 0 : WEFT_TRANSPORT_FAULTY;
    }
    const Capabilities& capabilities = slot.domain->capabilities();
    info.flags |= capabilities.is_adapter ? WEFT_TRANSPORT_ADAPTER : 0;
    info.operations = keep(format_operations(capabilities.operations));
    info.local_kinds = capabilities.local_kinds;
    info.remote_kinds = capabilities.remote_kinds;
    const Cost& cost = capabilities.transfer_cost.pieces.empty() ? capabilities.message_cost
                                                                 : capabilities.transfer_cost;
    info.latency_us = Curve::of(cost).at(0) / 1000;
    for (const CostPiece& piece : cost.pieces) {
        info.bandwidth_gb_s = std::max(info.bandwidth_gb_s, piece.bandwidth_gb_s);
    }
    return info;
}

} // namespace weft

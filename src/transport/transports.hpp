// One context's transports: its modules, and the devices that WEFT_TRANSPORTS lets it open.
#pragma once

#include "base/log.hpp"
#include "base/settings.hpp"

#include <weft/transport.hpp>

#include <memory>
#include <string>
#include <vector>

namespace weft {

/// One device of one transport; or, without a domain, a transport that is missing. A slot's index
/// names it throughout the context.
struct TransportSlot {
    std::string transport;
    std::string device;
    /// Null for a module that failed to load.
    Component* component = nullptr;
    std::unique_ptr<Domain> domain;
    /// Why there is no domain.
    std::string missing;
    /// That is because something has failed.
    bool is_faulty = false;
};

class Transports : Immovable, Services {
public:
    /// All three outlive this object.
    Transports(Settings& settings, Log& log, Machine& machine)
        : settings_(settings), log_(log), machine_(machine) {}
    ~Transports();

    /// Loads the modules, adds their settings to the table and opens the devices.
    Status open();

    [[nodiscard]] const std::vector<TransportSlot>& slots() const { return slots_; }

    /// Null if there can be no GPU memory in this process; then `no_gpu` says why.
    [[nodiscard]] MemoryProvider* gpu() const { return no_gpu_.ok() ? provider_ : nullptr; }
    MemoryProvider* gpu() override { return std::as_const(*this).gpu(); }
    [[nodiscard]] const Status& no_gpu() const { return no_gpu_; }

    /// How far an adapter is from this process's GPU memory; LOC for anything else.
    [[nodiscard]] Distance distance(std::uint32_t slot, MemoryInfo memory) const;
    /// Why WEFT_GDR_LEVEL keeps an adapter from this process's memory, or success.
    [[nodiscard]] Status check_direct_access(std::uint32_t slot, MemoryInfo memory) const;

    [[nodiscard]] std::vector<GpuSurvey> survey() const;

private:
    [[nodiscard]] const SettingValue& setting(std::string_view name) const override {
        return settings_[name];
    }
    void log(weft_log_level level, std::string_view line) override { log_.write(level, line); }
    Machine& machine() override { return machine_; }

    Status open_modules();
    Result<std::vector<std::string>> allowed_names();
    void open_devices(Component& component);

    Settings& settings_;
    Log& log_;
    Machine& machine_;
    std::vector<Module> modules_;
    std::vector<TransportSlot> slots_;
    MemoryProvider* provider_ = nullptr;
    Status no_gpu_;
};

} // namespace weft

#include "cuda/rig.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

namespace weft::test {
namespace {

const ModuleInfo& module_info() {
    const char* folder = std::getenv("WEFT_MODULE_PATH");
    const std::string path =
        concat(folder != nullptr ? folder : "module/.libs", "/libweft-cuda.so");
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
        FAIL(dlerror());
    }
    const ModuleInfo& info =
        *reinterpret_cast<decltype(&weft_module_info)>(dlsym(library, "weft_module_info"))();
    CHECK_EQUAL(info.abi_version, module_abi_version);
    return info;
}

/// Understands just the forms that the module's defaults have.
SettingValue default_of(const SettingSpec& spec) {
    const std::string text = spec.default_value;
    const std::uint64_t unit = text.ends_with('M') ? mib : text.ends_with('s') ? 1'000'000'000 : 1;
    return {text == "y" ? 1 : std::strtoull(text.c_str(), nullptr, 10) * unit,
            spec.words != nullptr && text == spec.words, text};
}

} // namespace

void check_ok(const Status& status, const char* file, int line) {
    if (!status.ok()) {
        fail_at(file, line, concat("status ", show(status.code()), ": ", status.message()));
    }
}

void check_fails(const Status& status, weft_status code, std::string_view part, const char* file,
                 int line) {
    check_equal(status.code(), code, concat("the code of '", status.message(), "'").c_str(), file,
                line);
    check_contains(status.message(), part, file, line);
}

void need_double() {
    if (!gpu_is_double()) {
        skip("needs the driver's double");
    }
}

long calls_of(const char* function) {
    return DRIVER(cuda_double_calls)(function);
}

std::vector<std::byte> pattern(std::size_t length, unsigned seed) {
    std::vector<std::byte> bytes(length);
    for (std::size_t word = 0; word < length; word += 8) {
        std::uint64_t value = (word + 1 + (std::uint64_t{seed} << 40)) * 0x9e3779b97f4a7c15;
        value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
        std::memcpy(&bytes[word], &value, std::min(sizeof value, length - word));
    }
    return bytes;
}

void fill(GpuBuffer& buffer, unsigned seed) {
    buffer.write(0, pattern(buffer.size(), seed).data(), buffer.size());
}

std::vector<std::byte> contents(const GpuBuffer& buffer) {
    std::vector<std::byte> bytes(buffer.size());
    buffer.read(0, bytes.data(), bytes.size());
    return bytes;
}

void check_contents(const GpuBuffer& buffer, const std::vector<std::byte>& expected,
                    const std::string& what) {
    const std::vector<std::byte> actual = contents(buffer);
    CHECK_EQUAL(actual.size(), expected.size());
    if (std::memcmp(actual.data(), expected.data(), actual.size()) != 0) {
        const auto wrong = std::mismatch(actual.begin(), actual.end(), expected.begin()).first;
        FAIL(concat(what, " (", kind_name(buffer.kind()), ") is wrong from byte ",
                    wrong - actual.begin()));
    }
}

MemoryInfo info_of(const GpuBuffer& buffer) {
    MemoryInfo info{buffer.kind()};
    info.device = static_cast<std::int16_t>(info.on_gpu() ? buffer.device() : -1);
    return info;
}

Rig::Rig(const Overrides& overrides) {
    const ModuleInfo& info = module_info();
    settings_["WEFT_P2P_LEVEL"].number = static_cast<std::uint64_t>(Distance::sys);
    for (const SettingSpec& spec : info.settings) {
        settings_[spec.name] = default_of(spec);
    }
    for (const auto& [name, number] : overrides) {
        settings_.at(name) = {number, false, show(number)};
    }
    module_ = info.open(*this);
    static_cast<void>(provider().available()); // The core always asks first.
}

const SettingValue& Rig::setting(std::string_view name) const {
    return settings_.at(std::string(name));
}

void Rig::log(weft_log_level /*level*/, std::string_view line) {
    const std::lock_guard lock(log_mutex_);
    log_ += concat(line, "\n");
}

std::string Rig::logged() {
    const std::lock_guard lock(log_mutex_);
    return log_;
}

Component& Rig::component(std::string_view name) const {
    for (const auto& component : module_.components) {
        if (component->name() == name) {
            return *component;
        }
    }
    FAIL(concat("the module has no ", name));
}

Copier& Rig::copier() {
    if (!copier_) {
        copier_ = provider().open_copier();
    }
    return *copier_;
}

Identified Rig::identify(const void* address, std::size_t length) {
    Identified identified;
    CHECK_OK(provider().identify(address, length, identified));
    return identified;
}

Status Rig::wait(Outcome& outcome) {
    while (outcome.calls == 0) {
        if (copier().progress() == 0) {
            const Duration nap = copier().arm();
            CHECK(nap != forever);
            std::this_thread::sleep_for(nap);
        }
    }
    CHECK_EQUAL(outcome.calls, 1);
    return outcome.status;
}

Status Rig::copy(Direction direction, const GpuBuffer& local, const GpuBuffer& far,
                 std::span<const Segment> segments) {
    OpenGate open;
    Outcome outcome;
    CHECK(open.gate.enter());
    Status status = copier().copy({direction, segments, info_of(local), far.data(), info_of(far),
                                   &open.gate, false, avoid_switch},
                                  outcome);
    open.gate.leave();
    CHECK_EQUAL(outcome.calls, 0);
    if (!status.failed()) {
        CHECK(status.is_pending());
        status = wait(outcome);
    }
    CHECK(open.words.quiet() && open.gate.drained());
    return status;
}

Path::Path(Rig& owner, std::string_view transport, const PeerInfo& other)
    : rig(owner), peer(other) {
    Component& component = rig.component(transport);
    domain = VALUE_OF(component.open_domain(VALUE_OF(component.devices()).at(0)));
    iface = VALUE_OF(domain->open_iface(&rig.copier()));
    Parcel offer; // The peer's would be the same.
    endpoint = VALUE_OF(iface->accept_peer(peer, offer));
    CHECK_OK(endpoint->connect(offer));
}

std::unique_ptr<Registration> Path::register_part(const GpuBuffer& buffer, std::size_t offset,
                                                  std::size_t length) const {
    return VALUE_OF(domain->register_memory({buffer.data() + offset, length, info_of(buffer)}));
}

Status Path::transfer(Direction direction, const GpuBuffer& local, RemoteMemory& remote,
                      std::uint64_t offset, std::size_t length) const {
    WEFT_TRY(endpoint->prepare(remote, info_of(local)));
    // Two segments, so that the kernel does it.
    const std::size_t half = length / 2;
    const std::array<Segment, 2> segments = {
        {{local.data(), offset, half}, {local.data() + half, offset + half, length - half}}};
    OpenGate open;
    Outcome outcome;
    CHECK(open.gate.enter());
    const Status status =
        endpoint->transfer(direction, {segments, info_of(local), &remote, &open.gate}, outcome);
    open.gate.leave();
    return status.is_pending() ? rig.wait(outcome) : status;
}

} // namespace weft::test

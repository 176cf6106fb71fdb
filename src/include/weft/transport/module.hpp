// How a transport presents itself, and the services that it gets in return.
#pragma once

#include <weft/transport/iface.hpp>
#include <weft/transport/machine.hpp>
#include <weft/transport/memory.hpp>
#include <weft/transport/status.hpp>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// A secret is a text that is never shown.
enum class SettingType { flag, number, size, duration, choice, text, secret };

/// One row of the settings table.
struct SettingSpec {
    const char* name; ///< In capitals, with the WEFT_ prefix.
    SettingType type;
    const char* default_value;
    const char* help;
    /// For a choice: the words, separated by '|'. For a number, size or duration: one word, such as
    /// "auto", that may stand in place of a value.
    const char* words = nullptr;
    /// Bounds of a number, a size, or a duration in nanoseconds.
    std::uint64_t least = 0;
    std::uint64_t most = UINT64_MAX;
};

struct SettingValue {
    /// A flag as 0 or 1, a number, bytes, nanoseconds, or the index of a choice.
    std::uint64_t number = 0;
    /// A number, size or duration was given as its word.
    bool is_word = false;
    /// As it was given, without surrounding spaces.
    std::string text;
};

/// The table through which a module reaches Weft. Thread-safe; it outlives the module.
class Services {
public:
    /// One of Weft's settings or of the module's own.
    [[nodiscard]] virtual const SettingValue& setting(std::string_view name) const = 0;
    virtual void log(weft_log_level level, std::string_view line) = 0;
    virtual Machine& machine() = 0;
    /// Null if there can be no GPU memory in this process. Not before `Component::devices`.
    virtual MemoryProvider* gpu() { return nullptr; }

protected:
    ~Services() = default;
};

/// A transport.
class Component : Immovable {
public:
    virtual ~Component() = default;

    [[nodiscard]] virtual const char* name() const = 0;
    /// A few words on what it is for.
    [[nodiscard]] virtual const char* summary() const = 0;

    /// The devices that can be opened, or why there are none. Quick: every context calls it.
    virtual Result<std::vector<std::string>> devices() = 0;

    /// A line about a device for weft-info, or why it turns out to be unusable. It may be slow.
    virtual Result<std::string> describe(const std::string& device) = 0;

    /// The device's own counters, by name, as they stand now.
    virtual std::vector<std::pair<std::string, std::uint64_t>>
    hardware_counters(const std::string& /*device*/) {
        return {};
    }

    virtual Result<std::unique_ptr<Domain>> open_domain(const std::string& device) = 0;
};

/// What a module gives one context. The provider outlives the components.
struct Module {
    std::unique_ptr<MemoryProvider> memory_provider;
    std::vector<std::unique_ptr<Component>> components;
};

/// Rises whenever these headers change in a way that built modules would notice.
inline constexpr std::uint32_t module_abi_version = 1;

/// Tells apart C++ libraries whose types do not mix.
inline constexpr std::uint32_t module_library_tag =
    sizeof(std::string) << 16U | sizeof(std::vector<int>);

struct ModuleInfo {
    std::uint32_t abi_version = module_abi_version;
    std::uint32_t library_tag = module_library_tag;
    /// Its rows of the settings table.
    std::span<const SettingSpec> settings;
    Module (*open)(Services& services) = nullptr;
};

} // namespace weft

/// The one symbol of a module, which is a file named libweft-NAME.so in Weft's module folder or on
/// WEFT_MODULE_PATH.
extern "C" WEFT_API const weft::ModuleInfo* weft_module_info();

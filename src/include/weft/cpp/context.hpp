// A context, with what it knows of the machine. Include <weft/weft.hpp>.
#pragma once

#include <weft/cpp/owner.hpp>

#include <functional>
#include <initializer_list>
#include <string_view>
#include <utility>

namespace weft {
inline namespace api_v1 {

class Context : public wrap::Owner<weft_context, weft_context_destroy> {
public:
    /// Called on any thread. It must neither throw nor call into Weft.
    using Log = std::function<void(weft_log_level, std::string_view)>;

    Context() : Context(std::vector<weft_setting>{}) {}
    /// For example `Context context({{"TRANSPORTS", "shm,cma"}, {"STRICT", "y"}});`
    explicit Context(std::initializer_list<weft_setting> settings, Log log = {})
        : Context(std::vector<weft_setting>(settings), std::move(log)) {}
    explicit Context(const std::vector<weft_setting>& settings, Log log = {}) {
        auto params = wrap::sized<weft_context_params>();
        params.settings = settings.data();
        params.setting_count = settings.size();
        params.setting_size = sizeof(weft_setting);
        if (log) {
            log_ = std::make_unique<Log>(std::move(log));
            params.log_argument = log_.get();
            params.log = [](void* argument, weft_log_level level, const char* line) {
                (*static_cast<Log*>(argument))(level, line);
            };
        }
        create(weft_context_create, &params);
    }
    Context(Context&&) noexcept = default;
    Context& operator=(Context&&) noexcept = default;
    ~Context() { reset(); } // While the log is still there.

    /// Leaves the handle to the caller. The log stays for good, since the context may call it.
    weft_context* release() noexcept {
        [[maybe_unused]] const Log* kept = log_.release();
        return Owner::release();
    }

    [[nodiscard]] std::vector<weft_setting_info> settings() const {
        return wrap::list(weft_context_settings, get());
    }
    [[nodiscard]] std::vector<weft_transport_info> transports() const {
        return wrap::list(weft_context_transports, get());
    }
    [[nodiscard]] std::vector<weft_hardware_counter> hardware_counters() const {
        return wrap::list(weft_context_hardware_counters, get());
    }

    [[nodiscard]] weft_cpu_info topology_cpu() const {
        weft_cpu_info cpu{};
        wrap::checked(weft_topology_cpu(get(), &cpu, sizeof(cpu)));
        return cpu;
    }
    [[nodiscard]] std::vector<weft_node_info> topology_nodes() const {
        return wrap::list(weft_topology_nodes, get());
    }
    [[nodiscard]] std::vector<weft_gpu_info> topology_gpus() const {
        return wrap::list(weft_topology_gpus, get());
    }
    [[nodiscard]] weft_link_info topology_link(const char* device, const char* other_device) const {
        weft_link_info link{WEFT_DISTANCE_SYS, 0, 0};
        wrap::checked(weft_topology_link(get(), device, other_device, &link, sizeof(link)));
        return link;
    }
    [[nodiscard]] std::string topology_xml() const {
        const char* xml = nullptr;
        wrap::checked(weft_topology_xml(get(), &xml));
        return xml;
    }

    /// The kind of memory that a pointer leads to, and its GPU (-1 for none).
    [[nodiscard]] std::pair<weft_memory_kind, std::int32_t> query(const void* address) const {
        std::pair<weft_memory_kind, std::int32_t> answer;
        wrap::checked(weft_mem_query(get(), address, &answer.first, &answer.second));
        return answer;
    }
    /// A blocking copy within this process, between any kinds of memory.
    void copy(void* to, const void* from, std::size_t length) const {
        wrap::checked(weft_mem_copy(get(), to, from, length));
    }

private:
    std::unique_ptr<Log> log_;
};

} // namespace api_v1
} // namespace weft

// The C entry points of weft/inspect.h.
#include "api/options.hpp"
#include "collective/shape.hpp"
#include "core/context.hpp"
#include "protocol/message/messages.hpp"

#include <array>

using namespace weft;
using namespace weft::api;

namespace {

Result<MemoryInfo> local_memory(Worker& worker, const weft_explain_params& params) {
    if (params.buffer == nullptr) {
        return stated_memory(params.local_memory, params.local_device, WEFT_MEMORY_HOST);
    }
    const Result<Memory::Described> described = worker.engine().memory.describe(params.buffer, 1);
    WEFT_TRY(described.status());
    return described->range.memory;
}

Result<std::unique_ptr<Explanation>> explain(PeerHandle& endpoint,
                                             const weft_explain_params& params) {
    const Result<MemoryInfo> local = local_memory(endpoint.worker, params);
    WEFT_TRY(local.status());
    WEFT_TRY(stated_memory(params.remote_memory, 0, WEFT_MEMORY_HOST).status());
    if (params.op == WEFT_OP_SEND || params.op == WEFT_OP_AM) {
        return endpoint.worker.messages().sender.explain(endpoint.peer, *local, params);
    }
    if (collective::is_collective(params.op)) {
        return invalid("weft_group_explain explains a collective");
    }
    if (params.op != 0 && params.op != WEFT_OP_PUT && params.op != WEFT_OP_GET &&
        params.op != WEFT_OP_ATOMIC) {
        const char* name = weft_op_name(params.op);
        return invalid("there is no choice to explain for ",
                       name == nullptr ? "that operation" : name);
    }
    return endpoint.worker.rma().explain(endpoint.peer, *local, params);
}

} // namespace

const char* weft_memory_kind_name(weft_memory_kind memory) {
    return kind_name(memory);
}

const char* weft_op_name(weft_op op) {
    constexpr std::array names = {
        "put",  "get",  "flush",     "prepare", "deregister", "peer-connected", "peer-lost",
        "send", "recv", "recv-part", "am",      "atomic",     "notification",   "connect"};
    const auto index = static_cast<std::size_t>(op) - WEFT_OP_PUT;
    return index < names.size() ? names[index] : collective::name_of(op);
}

int weft_context_settings(weft_context* context, weft_setting_info* settings, size_t capacity,
                          size_t element_size) {
    return enter_counting(__func__, [&](std::size_t& count) -> Status {
        WEFT_TRY(check(context));
        std::vector<weft_setting_info> all;
        for (const Settings::Row& row : static_cast<Context*>(context)->settings().rows()) {
            const bool hidden = row.spec.type == SettingType::secret && !row.value.text.empty();
            all.push_back({row.spec.name, row.type.c_str(), row.spec.default_value,
                           hidden ? "(hidden)" : row.value.text.c_str(), row.source,
                           row.spec.help});
        }
        return list<weft_setting_info>(all, settings, capacity, element_size, count);
    });
}

int weft_context_transports(weft_context* context, weft_transport_info* transports, size_t capacity,
                            size_t element_size) {
    return enter_counting(__func__, [&](std::size_t& count) -> Status {
        WEFT_TRY(check(context));
        return list<weft_transport_info>(static_cast<Context*>(context)->describe_transports(),
                                         transports, capacity, element_size, count);
    });
}

int weft_context_hardware_counters(weft_context* context, weft_hardware_counter* counters,
                                   size_t capacity, size_t element_size) {
    return enter_counting(__func__, [&](std::size_t& count) -> Status {
        WEFT_TRY(check(context));
        std::vector<weft_hardware_counter> all;
        for (const TransportSlot& slot : static_cast<Context*>(context)->transports().slots()) {
            if (slot.domain == nullptr) {
                continue;
            }
            for (const auto& [name, value] : slot.component->hardware_counters(slot.device)) {
                all.push_back({slot.transport.c_str(), slot.device.c_str(), {}, value});
                name.copy(all.back().name, sizeof all.back().name - 1);
            }
        }
        return list<weft_hardware_counter>(all, counters, capacity, element_size, count);
    });
}

weft_status weft_ep_explain(weft_ep* ep, const weft_explain_params* given,
                            weft_explanation** explanation) {
    return post(__func__, ep, nullptr, 0,
                [&](PeerHandle& endpoint, const Options& /*options*/) -> Status {
                    WEFT_TRY(require(explanation, "explanation"));
                    *explanation = nullptr;
                    weft_explain_params params{};
                    WEFT_TRY(read_params(given, WEFT_EXPLAIN_BUSY, params));
                    Result<std::unique_ptr<Explanation>> made = explain(endpoint, params);
                    WEFT_TRY(made.status());
                    *explanation = made->release();
                    return {};
                });
}

int weft_explanation_candidates(const weft_explanation* explanation, weft_candidate* candidates,
                                size_t capacity, size_t element_size) {
    return enter_counting(__func__, [&](std::size_t& count) -> Status {
        WEFT_TRY(check(explanation));
        return list<weft_candidate>(static_cast<const Explanation*>(explanation)->candidates(),
                                    candidates, capacity, element_size, count);
    });
}

const char* weft_explanation_text(const weft_explanation* explanation) {
    const bool valid = enter(__func__, [&] { return check(explanation); }) == WEFT_OK;
    return valid ? static_cast<const Explanation*>(explanation)->text().c_str() : nullptr;
}

weft_status weft_explanation_destroy(weft_explanation* explanation) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(explanation));
        delete static_cast<Explanation*>(explanation);
        return {};
    });
}

int weft_worker_counters(weft_worker* handle, weft_counter* counters, size_t capacity,
                         size_t element_size) {
    return enter_counting(__func__, [&](std::size_t& count) -> Status {
        WEFT_TRY(check(handle));
        auto& worker = *static_cast<Worker*>(handle);
        return in_turn(worker, [&] {
            return list<weft_counter>(worker.engine().counters.used(), counters, capacity,
                                      element_size, count);
        });
    });
}

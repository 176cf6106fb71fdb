#include "api/options.hpp"

#include "wireup/digest.hpp"

#include "core/context.hpp"

namespace weft::api {

const weft_op_params Options::none = [] {
    weft_op_params defaults{};
    defaults.struct_size = sizeof defaults;
    return defaults;
}();

Status refuse_in_handler() {
    return Status::error(WEFT_ERR_BUSY, "a handler may post, but not poll, wait or make progress: "
                                        "it runs inside such a call");
}

Status Options::read_slowly(std::uint32_t known_flags, Worker& worker) {
    copy_ = {};
    WEFT_TRY(read_params(params_, known_flags, copy_));
    params_ = &copy_;
    if ((copy_.flags & both_markers) == both_markers) {
        return invalid("WEFT_AFTER_STREAM and WEFT_AFTER_EVENT cannot both be given");
    }
    const Result<CompletionQueue*> cq = choose_cq(copy_.cq, worker, *cq_);
    WEFT_TRY(cq.status());
    cq_ = *cq;
    if (copy_.region != nullptr) {
        WEFT_TRY(check(copy_.region));
        if (&static_cast<Region*>(copy_.region)->table != &worker.engine().regions) {
            return Status::error(WEFT_ERR_INVALID_HANDLE, "the region belongs to another context");
        }
    }
    if (copy_.memory != WEFT_MEMORY_DEFAULT) {
        // weft_mem_query gives pinned memory no device.
        const std::int32_t device = copy_.memory == WEFT_MEMORY_PINNED ? 0 : copy_.device;
        WEFT_TRY(stated_memory(copy_.memory, device, WEFT_MEMORY_HOST).status());
        WEFT_TRY(worker.engine().memory.check_possible(copy_.memory));
    }
    return {};
}

Result<CompletionQueue*> choose_cq(weft_cq* given, const Worker& worker,
                                   CompletionQueue& otherwise) {
    if (given == nullptr) {
        return &otherwise;
    }
    WEFT_TRY(check(given));
    auto* cq = static_cast<CompletionQueue*>(given);
    if (&cq->worker() != &worker) {
        return Status::error(WEFT_ERR_INVALID_HANDLE,
                             "the completion queue belongs to another worker");
    }
    return cq;
}

Result<MemoryInfo> stated_memory(weft_memory_kind kind, std::int32_t device,
                                 weft_memory_kind otherwise) {
    MemoryInfo memory{.kind = kind == WEFT_MEMORY_DEFAULT ? otherwise : kind};
    if (!is_memory_kind(memory.kind)) {
        return invalid(static_cast<int>(kind), " is not a kind of memory");
    }
    if (memory.on_gpu() || memory.kind == WEFT_MEMORY_PINNED) {
        if (device < 0 || device > INT16_MAX) {
            return invalid(device, " is not a GPU's ordinal");
        }
        memory.device = static_cast<std::int16_t>(device);
    }
    return memory;
}

Result<Secret> choose_secret(const char* given, const Settings& settings) {
    const std::string_view text = given != nullptr ? given : settings["WEFT_SECRET"].text.c_str();
    if (text.empty()) {
        return invalid("there is no secret: set WEFT_SECRET, or params->secret, to the same long "
                       "random text for the listener and its clients");
    }
    return secret_from(text);
}

} // namespace weft::api

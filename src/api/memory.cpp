// The C entry points for allocations and regions.
#include "api/options.hpp"
#include "core/context.hpp"

#include <future>

using namespace weft;
using namespace weft::api;

namespace {

template <typename Body>
weft_status on_memory(const char* call, weft_context* context, const Body& body) {
    return enter(call, [&]() -> Status {
        WEFT_TRY(check(context));
        return body(static_cast<Context*>(context)->memory());
    });
}

Status check_range(const void* address, std::size_t length) {
    if (length > UINTPTR_MAX - reinterpret_cast<std::uintptr_t>(address)) {
        return invalid("a length of ", length, " runs past the end of all memory");
    }
    return length == 0 ? Status() : require(address, "the address");
}

} // namespace

weft_status weft_mem_alloc(weft_context* context, size_t length, const weft_mem_params* given,
                           void** address) {
    return on_memory(__func__, context, [&](Memory& memory) -> Status {
        WEFT_TRY(require(address, "address"));
        *address = nullptr;
        weft_mem_params params{};
        WEFT_TRY(read_params(given, 0, params));
        const Result<MemoryInfo> kind =
            stated_memory(params.memory, params.device, WEFT_MEMORY_SHARED);
        WEFT_TRY(kind.status());
        const Result<void*> allocated = memory.allocate(*kind, length);
        WEFT_TRY(allocated.status());
        *address = *allocated;
        return {};
    });
}

weft_status weft_mem_free(weft_context* context, void* address) {
    return on_memory(__func__, context, [&](Memory& memory) {
        return address == nullptr ? Status() : memory.free(address);
    });
}

weft_status weft_mem_query(weft_context* context, const void* address, weft_memory_kind* kind,
                           int32_t* device) {
    return on_memory(__func__, context, [&](Memory& memory) -> Status {
        WEFT_TRY(check_range(address, 1));
        const Result<Memory::Described> described = memory.describe(address, 1);
        WEFT_TRY(described.status());
        const MemoryInfo& found = described->range.memory;
        if (kind != nullptr) {
            *kind = found.kind;
        }
        if (device != nullptr) {
            *device = found.on_gpu() ? found.device : -1;
        }
        return {};
    });
}

weft_status weft_mem_copy(weft_context* context, void* to, const void* from, size_t length) {
    return on_memory(__func__, context, [&](const Memory& memory) -> Status {
        WEFT_TRY(check_range(to, length));
        WEFT_TRY(check_range(from, length));
        return length == 0 ? Status() : memory.copy(to, from, length);
    });
}

weft_status weft_region_register(weft_context* context, void* address, size_t length,
                                 const weft_region_params* given, weft_region** region) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(require(region, "region"));
        *region = nullptr;
        WEFT_TRY(check(context));
        WEFT_TRY(check_range(address, length));
        weft_region_params params{};
        WEFT_TRY(read_params(given,
                             WEFT_REGION_READ | WEFT_REGION_WRITE | WEFT_REGION_VIRTUAL_ADDRESSES |
                                 WEFT_REGION_POLLED | WEFT_REGION_ADAPTER_ATOMICS,
                             params));
        const Result<Region*> made =
            static_cast<Context*>(context)->regions().add(address, length, params.flags);
        WEFT_TRY(made.status());
        *region = *made;
        return {};
    });
}

weft_key weft_region_key(const weft_region* region) {
    const bool valid = enter(__func__, [&] { return check(region); }) == WEFT_OK;
    return valid ? static_cast<const Region*>(region)->key : 0;
}

weft_status weft_region_deregister(weft_region* handle, const weft_op_params* given) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(handle));
        auto& region = *static_cast<Region*>(handle);
        auto& context = static_cast<Context&>(region.table.context());
        weft_op_params params{};
        WEFT_TRY(read_params(given, WEFT_SILENT, params));
        if (region.channels != 0) {
            return Status::error(WEFT_ERR_BUSY, "a channel uses this region: destroy it first");
        }
        if (params.cq == nullptr) {
            const auto done = std::make_shared<std::promise<void>>();
            const std::future<void> ended = done->get_future();
            context.deregister(region, [done] { done->set_value(); });
            ended.wait();
            Report{.counter = params.counter}.count();
            return {};
        }
        WEFT_TRY(check(params.cq));
        auto& cq = *static_cast<CompletionQueue*>(params.cq);
        auto& worker = static_cast<Worker&>(cq.worker());
        if (&worker.context() != &context) {
            return Status::error(WEFT_ERR_INVALID_HANDLE,
                                 "the completion queue belongs to another context");
        }
        return in_turn(worker, [&] {
            worker.deregister(region, report_for(WEFT_OP_DEREGISTER, params, cq, 0, 0));
            return Status();
        });
    });
}

// The double's entry, devices and contexts, and the injection of failures.
#include "cuda/double/control.hpp"
#include "cuda/double/state.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string_view>

namespace cuda_double {
namespace {

struct Calls {
    struct Record {
        long count = 0;
        int failures = 0;
        CUresult failure = CUDA_SUCCESS;
    };

    std::mutex mutex;
    std::map<std::string, Record, std::less<>> records;
};

Calls& calls() {
    static auto* all = new Calls;
    return *all;
}

/// Plain data, since the driver may be called while a thread's other variables are destroyed.
struct ThreadState {
    std::array<CUcontext, 32> contexts;
    std::size_t depth;
    CUstreamCaptureMode capture_mode;
};
thread_local ThreadState this_thread;

CUresult count_call(std::string_view function) {
    function = function.substr(0, function.find("_v"));
    const std::lock_guard lock(calls().mutex);
    auto found = calls().records.find(function);
    if (found == calls().records.end()) {
        found = calls().records.emplace(function, Calls::Record()).first;
    }
    Calls::Record& record = found->second;
    ++record.count;
    if (record.failures == 0) {
        return CUDA_SUCCESS;
    }
    --record.failures;
    return record.failure;
}

/// As in CUDA, the list ends at the first entry that names no GPU.
std::vector<int> visible_gpus() {
    const char* setting = std::getenv("CUDA_VISIBLE_DEVICES");
    std::istringstream entries(setting != nullptr ? setting : "0,1,2,3");
    std::vector<int> visible;
    for (std::string entry; std::getline(entries, entry, ',');) {
        int gpu = 0;
        while (gpu < gpu_count && entry != std::to_string(gpu) &&
               !(entry.size() > 5 && uuid_text_of(gpu).starts_with(entry))) {
            ++gpu;
        }
        if (gpu == gpu_count || std::count(visible.begin(), visible.end(), gpu) != 0) {
            break;
        }
        visible.push_back(gpu);
    }
    return visible;
}

void destroy(CUcontext context) {
    context->id = 0;
    context->fault = CUDA_SUCCESS;
    context->peers.clear();
    context->default_stream = nullptr;
    for (auto next = state().blocks.begin(); next != state().blocks.end();) {
        if (const Block& block = next++->second; block.context == context) {
            remove_block(block.begin);
        }
    }
}

CUresult check_device(int ordinal) {
    return is_device(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

struct ErrorText {
    CUresult result;
    const char* name;
    const char* text;
};
#define ERROR_TEXT(name, text) \
    { CUDA_ERROR_##name, "CUDA_ERROR_" #name, text }
constexpr ErrorText error_texts[] = {
    ERROR_TEXT(INVALID_VALUE, "invalid argument"),
    ERROR_TEXT(OUT_OF_MEMORY, "out of memory"),
    ERROR_TEXT(NOT_INITIALIZED, "not started"),
    ERROR_TEXT(NO_DEVICE, "no device"),
    ERROR_TEXT(INVALID_DEVICE, "no such device"),
    ERROR_TEXT(INVALID_CONTEXT, "wrong or missing context"),
    ERROR_TEXT(INVALID_HANDLE, "bad handle"),
    ERROR_TEXT(ILLEGAL_ADDRESS, "illegal address"),
    ERROR_TEXT(PEER_ACCESS_UNSUPPORTED, "no peer access"),
    ERROR_TEXT(NOT_SUPPORTED, "not supported"),
    ERROR_TEXT(STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture"),
};

CUresult error_field(CUresult result, const char* ErrorText::*field, const char** text) {
    for (const ErrorText& error : error_texts) {
        if (error.result == result) {
            *text = error.*field;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

} // namespace

State& state() {
    static auto* all = new State; // Never destroyed, since streams' threads outlive main.
    return *all;
}

CUresult admit(const char* function, unsigned needs) {
    if (!state().started) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    DOUBLE_TRY(count_call(function));
    if ((needs & needs_no_capture) != 0 && state().global_captures > 0 &&
        this_thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
        state().capture_spoiled = true;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    if ((needs & needs_context) == 0) {
        return CUDA_SUCCESS;
    }
    CUcontext context = current_context();
    if (context == nullptr) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    return context->id == 0 ? CUDA_ERROR_CONTEXT_IS_DESTROYED : context->fault.load();
}

CUcontext current_context() {
    return this_thread.depth == 0 ? nullptr : this_thread.contexts.at(this_thread.depth - 1);
}

bool is_device(int ordinal) {
    return static_cast<std::size_t>(ordinal) < state().visible.size();
}

bool have_peer_access(int ordinal, int other) {
    return linked(state().visible.at(ordinal), state().visible.at(other));
}

int ordinal_of(int gpu) {
    const std::vector<int>& visible = state().visible;
    const auto found = std::find(visible.begin(), visible.end(), gpu);
    return found == visible.end() ? -1 : static_cast<int>(found - visible.begin());
}

} // namespace cuda_double

using namespace cuda_double;

void cuda_double_fail(const char* function, int result, int times) {
    const std::lock_guard lock(calls().mutex);
    calls().records[function].failure = static_cast<CUresult>(result);
    calls().records[function].failures = times;
}

void cuda_double_fault(int device) {
    state().primaries.at(device).fault = CUDA_ERROR_ILLEGAL_ADDRESS;
}

long cuda_double_calls(const char* function) {
    const std::lock_guard lock(calls().mutex);
    return calls().records[function].count;
}

/// The double has one version of each function.
CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* status) {
    static void* const self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    *function = dlsym(self, (name + std::string("_v2")).c_str());
    if (*function == nullptr) {
        *function = dlsym(self, name);
    }
    if (status != nullptr) {
        *status = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS
                                       : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    }
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char** text) {
    return error_field(result, &ErrorText::name, text);
}

CUresult cuGetErrorString(CUresult result, const char** text) {
    return error_field(result, &ErrorText::text, text);
}

CUresult cuDriverGetVersion(int* version) {
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned /*flags*/) {
    if (state().forked) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    DOUBLE_TRY(count_call(__func__));
    static std::once_flag once;
    std::call_once(once, [] {
        state().visible = visible_gpus();
        for (int ordinal = 0; ordinal < gpu_count; ++ordinal) {
            state().primaries.at(ordinal).device = ordinal;
        }
        pthread_atfork(nullptr, nullptr, [] {
            state().forked = true;
            state().started = false;
        });
        state().started = !state().visible.empty();
    });
    return state().started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int* count) {
    DOUBLE_ENTER(needs_start);
    *count = static_cast<int>(state().visible.size());
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    DOUBLE_ENTER(needs_start);
    *device = ordinal;
    return check_device(ordinal);
}

CUresult cuDeviceGetName(char* name, int room, CUdevice device) {
    DOUBLE_ENTER(needs_start);
    std::snprintf(name, room, "%s", gpu_model);
    return check_device(device);
}

CUresult cuDeviceGetPCIBusId(char* text, int room, CUdevice device) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(check_device(device));
    std::snprintf(text, room, "0000:%02X:00.0", bus_of(state().visible[device]));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(check_device(device));
    std::memcpy(uuid->bytes, uuid_of(state().visible[device]).data(), sizeof uuid->bytes);
    return CUDA_SUCCESS;
}

/// It has every capability that it is asked about.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute /*attribute*/, CUdevice device) {
    DOUBLE_ENTER(needs_start);
    *value = 1;
    return check_device(device);
}

CUresult cuDeviceCanAccessPeer(int* possible, CUdevice device, CUdevice peer) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(check_device(device));
    DOUBLE_TRY(check_device(peer));
    *possible = have_peer_access(device, peer) ? 1 : 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(check_device(device));
    const std::lock_guard lock(state().mutex);
    *context = &state().primaries.at(device);
    ++(*context)->retained;
    if ((*context)->id == 0) {
        (*context)->id = ++state().serial;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(check_device(device));
    const std::lock_guard lock(state().mutex);
    CUctx_st& context = state().primaries.at(device);
    DOUBLE_REQUIRE(context.retained > 0);
    if (--context.retained == 0) {
        destroy(&context);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(check_device(device));
    const std::lock_guard lock(state().mutex);
    destroy(&state().primaries.at(device));
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(check_device(device));
    *flags = 0;
    *active = state().primaries.at(device).id != 0 ? 1 : 0;
    return CUDA_SUCCESS;
}

/// The one version of cuCtxCreate that the drivers for CUDA 12 and 13 both have.
extern "C" CUresult cuCtxCreate_v2(CUcontext* context, unsigned /*flags*/, CUdevice device) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(check_device(device));
    const std::lock_guard lock(state().mutex);
    static auto* const created = new std::vector<std::unique_ptr<CUctx_st>>;
    *context = created->emplace_back(std::make_unique<CUctx_st>()).get();
    (*context)->device = device;
    (*context)->id = ++state().serial;
    return cuCtxPushCurrent(*context);
}

CUresult cuCtxDestroy(CUcontext context) {
    DOUBLE_ENTER(needs_start);
    const std::lock_guard lock(state().mutex);
    destroy(context);
    this_thread.depth -= current_context() == context ? 1 : 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_REQUIRE(context != nullptr);
    *id = context->id;
    return *id != 0 ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
    DOUBLE_ENTER(needs_start);
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_REQUIRE(context != nullptr);
    this_thread.contexts.at(this_thread.depth++) = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
    DOUBLE_ENTER(needs_start);
    if (this_thread.depth == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (context != nullptr) {
        *context = current_context();
    }
    --this_thread.depth;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    DOUBLE_ENTER(needs_start);
    this_thread.depth -= this_thread.depth > 0 ? 1 : 0;
    return context != nullptr ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned /*flags*/) {
    DOUBLE_ENTER(needs_context);
    if (!have_peer_access(current_context()->device, peer->device)) {
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    }
    const std::lock_guard lock(state().mutex);
    return current_context()->peers.insert(peer).second ? CUDA_SUCCESS
                                                        : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
    std::swap(*mode, this_thread.capture_mode);
    return CUDA_SUCCESS;
}

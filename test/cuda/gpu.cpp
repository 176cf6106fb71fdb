#include "cuda/gpu.hpp"

#include "cuda/driver_calls.hpp"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

namespace weft::test {
namespace {

struct Census {
    CUresult started = CUDA_ERROR_UNKNOWN;
    int count = 0;
};

/// A process that has started the driver cannot fork others that use it, so a child starts it.
Census ask_a_child() {
    Census census;
    std::array<int, 2> ends{};
    CHECK(pipe(ends.data()) == 0);
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        census.started = DRIVER(cuInit)(0);
        DRIVER(cuDeviceGetCount)(&census.count);
        _exit(write(ends[1], &census, sizeof census) > 0 ? 0 : 1);
    }
    close(ends[1]);
    CHECK(read(ends[0], &census, sizeof census) >= 0);
    close(ends[0]);
    waitpid(child, nullptr, 0);
    return census;
}

Census census() {
    if (Census own{CUDA_SUCCESS}; DRIVER(cuDeviceGetCount)(&own.count) == CUDA_SUCCESS) {
        return own;
    }
    static std::map<std::string, Census> known;
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    const std::string key = visible != nullptr ? visible : "all";
    if (!known.contains(key)) {
        known[key] = ask_a_child();
    }
    return known[key];
}

bool have_driver() {
    return driver_symbol("cuInit") != nullptr;
}

struct Device {
    CUcontext context = nullptr;
    CUstream stream = nullptr;
};

const Device& device_at(int ordinal) {
    static std::mutex mutex;
    // Never destroyed, like the streams that it holds.
    static auto& devices = *new std::map<int, Device>;
    const std::lock_guard lock(mutex);
    Device& device = devices[ordinal];
    if (device.context == nullptr) {
        CHECK(have_driver());
        CHECK_DRIVER(cuInit, 0);
        CHECK_DRIVER(cuDevicePrimaryCtxRetain, &device.context, ordinal);
        CHECK_DRIVER(cuCtxPushCurrent, device.context);
        CHECK_DRIVER(cuStreamCreate, &device.stream, CU_STREAM_NON_BLOCKING);
        CHECK_DRIVER(cuCtxPopCurrent, nullptr);
    }
    return device;
}

CUmemLocation location_of(int device) {
    CUmemLocation location{};
    location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    location.id = device;
    return location;
}

} // namespace

void* driver_symbol(const char* name) {
    static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    return library != nullptr ? dlsym(library, name) : nullptr;
}

OnGpu::OnGpu(int device) {
    CHECK_DRIVER(cuCtxPushCurrent, device_at(device).context);
}

OnGpu::~OnGpu() {
    DRIVER(cuCtxPopCurrent)(nullptr);
}

std::string gpu_missing() {
    if (!have_driver()) {
        return "no NVIDIA driver";
    }
    const Census found = census();
    return found.count > 0 ? "" : "no GPU: cuInit returns " + std::to_string(found.started);
}

int gpu_count() {
    return have_driver() ? census().count : 0;
}

void need_gpus(int count) {
    if (const std::string reason = gpu_missing(); !reason.empty()) {
        skip(reason);
    }
    if (gpu_count() < count) {
        skip("needs " + std::to_string(count) + " GPUs");
    }
}

bool gpu_is_double() {
    return driver_symbol("cuda_double_fail") != nullptr;
}

bool gpu_context_exists() {
    int count = 0;
    if (!have_driver() || DRIVER(cuDeviceGetCount)(&count) != CUDA_SUCCESS) {
        return false;
    }
    for (int device = 0; device < count; ++device) {
        unsigned flags = 0;
        int active = 0;
        CHECK_DRIVER(cuDevicePrimaryCtxGetState, device, &flags, &active);
        if (active != 0) {
            return true;
        }
    }
    return false;
}

std::size_t gpu_free_bytes(int device) {
    const OnGpu on_gpu(device);
    std::size_t free = 0;
    std::size_t total = 0;
    CHECK_DRIVER(cuMemGetInfo, &free, &total);
    return free;
}

GpuBuffer::GpuBuffer(weft_memory_kind kind, std::size_t size, int device, bool exportable)
    : kind_(kind), size_(size), device_(device) {
    const std::size_t room = std::max<std::size_t>(size, 1);
    if (kind == WEFT_MEMORY_HOST) {
        data_ = static_cast<std::byte*>(std::malloc(room));
        CHECK(data_ != nullptr);
        return;
    }
    const OnGpu on_gpu(device);
    CUdeviceptr address = 0;
    void* pointer = nullptr;
    switch (kind) {
    case WEFT_MEMORY_PINNED:
        CHECK_DRIVER(cuMemHostAlloc, &pointer, room, CU_MEMHOSTALLOC_PORTABLE);
        data_ = static_cast<std::byte*>(pointer);
        clean_up_.emplace_back([pointer] { DRIVER(cuMemFreeHost)(pointer); });
        return;
    case WEFT_MEMORY_CUDA_VMM:
        allocate_virtual(exportable);
        return;
    case WEFT_MEMORY_CUDA_POOL:
        allocate_from_pool(exportable);
        return;
    case WEFT_MEMORY_CUDA:
        CHECK_DRIVER(cuMemAlloc, &address, room);
        break;
    case WEFT_MEMORY_CUDA_MANAGED:
        CHECK_DRIVER(cuMemAllocManaged, &address, room, CU_MEM_ATTACH_GLOBAL);
        break;
    default:
        FAIL("a GpuBuffer cannot be of kind " + show(kind));
    }
    data_ = reinterpret_cast<std::byte*>(address);
    clean_up_.emplace_back([address] { DRIVER(cuMemFree)(address); });
}

void GpuBuffer::allocate_virtual(bool exportable) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = location_of(device_);
    if (exportable) {
        properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    }
    std::size_t granule = 0;
    CHECK_DRIVER(cuMemGetAllocationGranularity, &granule, &properties,
                 CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    // The buffer starts as aligned as one from cudaMalloc.
    const std::size_t before_border = (size_ / 2 + 255) / 256 * 256;
    const std::size_t chunk = (before_border / granule + 1) * granule;

    // A third part of the reservation stays unmapped.
    CUdeviceptr base = 0;
    CHECK_DRIVER(cuMemAddressReserve, &base, 2 * chunk + granule, 0, 0, 0);
    clean_up_.emplace_back([=] { DRIVER(cuMemAddressFree)(base, 2 * chunk + granule); });
    for (const CUdeviceptr address : {base, base + chunk}) {
        CUmemGenericAllocationHandle handle = 0;
        CHECK_DRIVER(cuMemCreate, &handle, chunk, &properties, 0);
        CHECK_DRIVER(cuMemMap, address, chunk, 0, handle, 0);
        clean_up_.emplace_back([=] {
            DRIVER(cuMemUnmap)(address, chunk);
            DRIVER(cuMemRelease)(handle);
        });
    }
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK_DRIVER(cuMemSetAccess, base, 2 * chunk, &access, 1);
    data_ = reinterpret_cast<std::byte*>(base + chunk - before_border);
}

void GpuBuffer::allocate_from_pool(bool exportable) {
    CUmemoryPool pool = nullptr;
    if (exportable) {
        CUmemPoolProps properties{};
        properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        properties.location = location_of(device_);
        CHECK_DRIVER(cuMemPoolCreate, &pool, &properties);
        clean_up_.emplace_back([pool] { DRIVER(cuMemPoolDestroy)(pool); });
    } else {
        CHECK_DRIVER(cuDeviceGetDefaultMemPool, &pool, device_);
    }
    CUdeviceptr address = 0;
    CUstream stream = device_at(device_).stream;
    CHECK_DRIVER(cuMemAllocFromPoolAsync, &address, std::max<std::size_t>(size_, 1), pool, stream);
    CHECK_DRIVER(cuStreamSynchronize, stream);
    clean_up_.emplace_back([address] { DRIVER(cuMemFree)(address); });
    data_ = reinterpret_cast<std::byte*>(address);
}

GpuBuffer::~GpuBuffer() {
    if (kind_ == WEFT_MEMORY_HOST) {
        std::free(data_);
        return;
    }
    // Failures are ignored, since the test may have broken the context on purpose.
    if (DRIVER(cuCtxPushCurrent)(device_at(device_).context) == CUDA_SUCCESS) {
        std::for_each(clean_up_.rbegin(), clean_up_.rend(), [](const auto& step) { step(); });
        DRIVER(cuCtxPopCurrent)(nullptr);
    }
}

void GpuBuffer::write(std::size_t offset, const void* bytes, std::size_t length) {
    CHECK(offset <= size_ && length <= size_ - offset);
    copy(data_ + offset, bytes, length);
}

void GpuBuffer::read(std::size_t offset, void* bytes, std::size_t length) const {
    CHECK(offset <= size_ && length <= size_ - offset);
    copy(bytes, data_ + offset, length);
}

void GpuBuffer::copy(void* to, const void* from, std::size_t length) const {
    if (length == 0) {
        return;
    }
    if (kind_ == WEFT_MEMORY_HOST || kind_ == WEFT_MEMORY_PINNED) {
        std::memcpy(to, from, length);
        return;
    }
    const OnGpu on_gpu(device_);
    CUstream stream = device_at(device_).stream;
    CHECK_DRIVER(cuMemcpyAsync, gpu_address(to), gpu_address(from), length, stream);
    CHECK_DRIVER(cuStreamSynchronize, stream);
}

GpuStream::GpuStream(int device) : device_(device) {
    const OnGpu on_gpu(device);
    CUstream stream = nullptr;
    CUevent event = nullptr;
    CHECK_DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    CHECK_DRIVER(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    stream_ = stream;
    event_ = event;
}

GpuStream::~GpuStream() {
    const OnGpu on_gpu(device_);
    DRIVER(cuStreamSynchronize)(static_cast<CUstream>(stream_));
    DRIVER(cuEventDestroy)(static_cast<CUevent>(event_));
    DRIVER(cuStreamDestroy)(static_cast<CUstream>(stream_));
}

void* GpuStream::record_event() {
    const OnGpu on_gpu(device_);
    CHECK_DRIVER(cuEventRecord, static_cast<CUevent>(event_), static_cast<CUstream>(stream_));
    return event_;
}

void GpuStream::fill_later(GpuBuffer& buffer, unsigned char value,
                           std::chrono::milliseconds pause) {
    const OnGpu on_gpu(device_);
    auto* stream = static_cast<CUstream>(stream_);
    const CUhostFn sleep = [](void* milliseconds) {
        std::this_thread::sleep_for(
            std::chrono::milliseconds(reinterpret_cast<std::intptr_t>(milliseconds)));
    };
    CHECK_DRIVER(cuLaunchHostFunc, stream, sleep, reinterpret_cast<void*>(pause.count()));
    CHECK_DRIVER(cuMemsetD8Async, gpu_address(buffer.data()), value, buffer.size(), stream);
}

void GpuStream::synchronize() {
    const OnGpu on_gpu(device_);
    CHECK_DRIVER(cuStreamSynchronize, static_cast<CUstream>(stream_));
}

RunningKernel::RunningKernel() {
    if (gpu_is_double()) {
        DRIVER(cuda_double_hold)(true);
        return;
    }
    // It spins until the word is set, or for two minutes.
    constexpr char source[] = R"(
        .version 7.0
        .target sm_70
        .address_size 64
        .visible .entry spin(.param .u64 stop) {
            .reg .u64 address, now, end;
            .reg .u32 word;
            .reg .pred more;
            ld.param.u64 address, [stop];
            mov.u64 end, %globaltimer;
            add.u64 end, end, 120000000000;
        again:
            ld.volatile.u32 word, [address];
            mov.u64 now, %globaltimer;
            setp.eq.u32 more, word, 0;
            setp.lt.and.u64 more, now, end, more;
            @more bra again;
            ret;
        })";
    const OnGpu on_gpu;
    CUmodule module = nullptr; // It stays, like the context.
    CUfunction kernel = nullptr;
    CHECK_DRIVER(cuModuleLoadData, &module, source);
    CHECK_DRIVER(cuModuleGetFunction, &kernel, module, "spin");
    std::byte* stop = stop_.data();
    std::memset(stop, 0, stop_.size());
    void* arguments[] = {&stop};
    CHECK_DRIVER(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0,
                 static_cast<CUstream>(stream_.handle()), arguments, nullptr);
}

RunningKernel::~RunningKernel() {
    if (gpu_is_double()) {
        DRIVER(cuda_double_hold)(false);
    }
    std::atomic_ref(*stop_.data()).store(std::byte{1});
}

} // namespace weft::test

#include "transport/cuda_common/gpu.hpp"

#include "transport/cuda_common/atomic_step.hpp"
#include "transport/cuda_common/copy_piece.hpp"
#include "transport/cuda_common/reduce_kernel.hpp"
#include "transport/cuda_common/stream_kernel.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>

namespace weft::cuda {

/// The fatbin, which the build turns into an array.
extern const unsigned char kernel_image[];

std::string uuid_text(const GpuUuid& uuid) {
    constexpr char digits[] = "0123456789abcdef";
    std::string text = "GPU";
    for (std::size_t index = 0; index < uuid.size(); ++index) {
        if (index == 0 || index == 4 || index == 6 || index == 8 || index == 10) {
            text += '-';
        }
        text += digits[uuid[index] / 16];
        text += digits[uuid[index] % 16];
    }
    return text;
}

Gpu::Gpu(Services& services, int ordinal) : services_(services), ordinal_(ordinal) {
    // These cannot fail for an ordinal that the driver has counted.
    driver.cuDeviceGet(&device_, ordinal);
    CUuuid uuid{};
    driver.cuDeviceGetUuid(&uuid, device_);
    std::memcpy(uuid_.data(), uuid.bytes, uuid_.size());

    std::array<char, 256> text{};
    driver.cuDeviceGetName(text.data(), static_cast<int>(text.size() - 1), device_);
    model_ = text.data();
    text = {};
    driver.cuDeviceGetPCIBusId(text.data(), static_cast<int>(text.size() - 1), device_);
    bus_id_ = text.data();
    std::transform(bus_id_.begin(), bus_id_.end(), bus_id_.begin(),
                   [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
    label_ = concat("GPU ", ordinal, " (", bus_id_, ")");
}

Gpu::Primary::~Primary() {
    if (context.handle != nullptr) {
        driver.cuDevicePrimaryCtxRelease(device);
    }
}

bool Gpu::has(CUdevice_attribute attribute) const {
    int value = 0;
    return driver.cuDeviceGetAttribute(&value, attribute, device_) == CUDA_SUCCESS && value != 0;
}

CUmemLocation Gpu::location() const {
    CUmemLocation location{};
    location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    location.id = ordinal_;
    return location;
}

CUmemAccessDesc Gpu::full_access() const {
    return {location(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

bool Gpu::in_use() const {
    unsigned flags = 0;
    int active = 0;
    return driver.cuDevicePrimaryCtxGetState(device_, &flags, &active) == CUDA_SUCCESS &&
           active != 0;
}

bool Gpu::is_primary(CUcontext context) {
    return (is_open_.load(std::memory_order_acquire) || (in_use() && open().ok())) &&
           context == primary_.context.handle;
}

Status Gpu::open() {
    // Pairs with the release below, which publishes the context and the stream.
    if (is_open_.load(std::memory_order_acquire)) {
        return {};
    }
    const std::lock_guard lock(opening_);
    if (is_open_.load(std::memory_order_relaxed)) {
        return {};
    }
    if (primary_.context.handle == nullptr) {
        CUcontext handle = nullptr;
        WEFT_TRY(check(driver.cuDevicePrimaryCtxRetain(&handle, device_), "open ", label_));
        primary_.device = device_;
        primary_.context.handle = handle;
    }
    WEFT_TRY(check(driver.cuCtxGetId(context().handle, &primary_.context.id), "open ", label_));
    auto stream = make_stream(context());
    WEFT_TRY(stream.status());
    side_stream_ = std::move(*stream);
    is_open_.store(true, std::memory_order_release);
    return {};
}

const Gpu::Kernels& Gpu::kernels() {
    std::call_once(kernels_loaded_, [this] {
        if (const Status loaded = load_kernels(); !loaded.ok()) {
            services_.log(
                WEFT_LOG_WARN,
                concat(
                    loaded.message(),
                    "; so small copies go one by one, and slowly, and atomics on its memory fail"));
        }
    });
    return kernels_;
}

Status Gpu::load_kernels() {
    if (!has(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "cuda: kernels on ", label_,
                             " cannot use the addresses of pinned host memory");
    }
    const ContextScope scope(context());
    WEFT_TRY(scope.status());
    const std::string action = concat(
        "load the copy kernel on ", label_,
        " (is it among configure's --with-cuda-arch, and the driver as new as the toolkit?)");
    CUmodule module = nullptr;
    WEFT_TRY(check(driver.cuModuleLoadData(&module, kernel_image), action));
    kernel_module_ = {context(), module, driver.cuModuleUnload};
    Kernels found;
    for (const auto& [kernel, name] :
         {std::pair(&found.copy, copy_kernel_name), std::pair(&found.atomics, atomic_kernel_name),
          std::pair(&found.stream_operation, stream_kernel_name),
          std::pair(&found.reduce, reduce_kernel_name)}) {
        WEFT_TRY(check(driver.cuModuleGetFunction(kernel, module, name), action));
        // Asking about the code makes a lazy driver load it now, rather than in the first launch.
        int registers = 0;
        WEFT_TRY(check(driver.cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, *kernel),
                       action));
    }
    kernels_ = found;
    return {};
}

} // namespace weft::cuda

#include "transport/cuda_common/component.hpp"

namespace weft::cuda {
namespace {

constexpr const char* pseudo_device = "gpu";

} // namespace

Result<std::vector<std::string>> GpuComponent::devices() {
    WEFT_TRY(load_driver());
    return std::vector<std::string>{pseudo_device};
}

Status GpuComponent::check_device(const std::string& device) const {
    if (device != pseudo_device) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT, name(), ": there is no device '", device,
                             "', only '", pseudo_device, "'");
    }
    return load_driver();
}

Result<std::string> GpuComponent::describe(const std::string& device) {
    WEFT_TRY(check_device(device));
    WEFT_TRY(Platform::start_driver());
    int version = 0;
    WEFT_TRY(check(driver.cuDriverGetVersion(&version), "read the driver's version"));
    std::string line = concat("CUDA ", version / 1000, ".", version % 1000 / 10);
    for (const auto& gpu : platform_.gpus()) {
        line += concat(gpu->ordinal() == 0 ? ": " : ", ", gpu->label(), " ", gpu->model());
    }
    return line;
}

Result<std::unique_ptr<Domain>> GpuComponent::open_domain(const std::string& device) {
    WEFT_TRY(check_device(device));
    return make_domain(platform_);
}

Result<CudaCopier*> own_copier(Copier* copier) {
    if (auto* own = dynamic_cast<CudaCopier*>(copier)) {
        return own;
    }
    return Status::error(WEFT_ERR_UNSUPPORTED, "cuda: the worker has no CUDA copier");
}

} // namespace weft::cuda

// What the two CUDA transports have in common as components: one pseudo device for all GPUs.
// A copy runs on whichever GPU holds its buffers, and listing the real ones would start the driver.
#pragma once

#include "transport/cuda_common/copier.hpp"
#include "transport/cuda_common/platform.hpp"

namespace weft::cuda {

class GpuComponent : public Component {
public:
    explicit GpuComponent(Platform& platform) : platform_(platform) {}

    Result<std::vector<std::string>> devices() final;
    Result<std::string> describe(const std::string& device) final;
    Result<std::unique_ptr<Domain>> open_domain(const std::string& device) final;

private:
    virtual std::unique_ptr<Domain> make_domain(Platform& platform) = 0;
    Status check_device(const std::string& device) const;

    Platform& platform_;
};

/// The worker's copier, as this module made it.
Result<CudaCopier*> own_copier(Copier* copier);

} // namespace weft::cuda

// The component of a transport that has exactly one device, on every machine.
#pragma once

#include <weft/transport.hpp>

namespace weft {

/// `TheDomain` is made from the services, and has `transport`, `summary`, `device` and `describe()`
/// as static members.
template <typename TheDomain>
class SingleDevice final : public Component {
public:
    explicit SingleDevice(Services& services) : services_(services) {}

    static Module open_module(Services& services) {
        Module module;
        module.components.push_back(std::make_unique<SingleDevice>(services));
        return module;
    }

    [[nodiscard]] const char* name() const override { return TheDomain::transport; }
    [[nodiscard]] const char* summary() const override { return TheDomain::summary; }

    Result<std::vector<std::string>> devices() override {
        return std::vector<std::string>{TheDomain::device};
    }

    Result<std::string> describe(const std::string& /*device*/) override {
        return TheDomain::describe(services_);
    }

    Result<std::unique_ptr<Domain>> open_domain(const std::string& /*device*/) override {
        return std::make_unique<TheDomain>(services_);
    }

private:
    Services& services_;
};

} // namespace weft

// A domain is one context of Weft's.
#pragma once

#include "fabric.hpp"
#include "turns.hpp"

#include <memory>
#include <optional>
#include <unordered_map>

namespace weft::fi {

class Region;

struct DestroyContext {
    void operator()(weft_context* context) const { weft_context_destroy(context); }
};
using OwnedContext = std::unique_ptr<weft_context, DestroyContext>;

struct DestroyWorker {
    void operator()(weft_worker* worker) const { weft_worker_destroy(worker); }
};
using OwnedWorker = std::unique_ptr<weft_worker, DestroyWorker>;

class Domain : public fid_domain, Immovable {
public:
    using Handle = fid_domain;
    static fi_ops base_ops;

    static int open(Fabric& fabric, fi_info* info, fid_domain** opened, void* context);

    [[nodiscard]] weft_context* context() const { return context_.get(); }
    [[nodiscard]] Turns& turns() { return turns_; }
    [[nodiscard]] std::uint32_t api_version() const { return fabric_->api_version; }

    /// Writes why something failed to standard error, since MPIs show only the error's number. It
    /// does so once for each status, and not for those that a correct program meets.
    void tell(weft_status status, const char* why);

    /// The negative error for what a call of Weft's has just returned, after telling of it.
    int result_of(weft_status status) { return status == WEFT_OK ? 0 : result_of_failure(status); }

    std::atomic<std::size_t> users{0};
    const bool has_provider_keys;
    const bool has_virtual_addresses;
    /// As it was opened, but for the pointers.
    const fi_domain_attr attributes;
    /// Those that are enabled.
    std::vector<Endpoint*> endpoints;
    /// Those that peers may reach, by the key that the program knows.
    std::unordered_map<std::uint64_t, const Region*> regions;

private:
    Domain(Fabric& fabric, const fi_domain_attr& given, OwnedContext context, void* user_context);
    int bind(fid_t other, std::uint64_t flags);
    int result_of_failure(weft_status status);

    Use<Fabric> fabric_;
    std::optional<Use<EventQueue>> events_;
    OwnedContext context_;
    bool is_quiet_;
    std::uint64_t told_ = 0; ///< A bit for each status.
    Turns turns_;
};

/// What was opened from a domain.
class DomainObject : Immovable {
public:
    explicit DomainObject(Domain& domain) : domain_(domain) {}

    [[nodiscard]] Domain& domain() const { return *domain_; }
    [[nodiscard]] Turns& turns() const { return domain_->turns(); }

    /// What is bound to it.
    std::size_t users = 0;

private:
    Use<Domain> domain_;
};

} // namespace weft::fi

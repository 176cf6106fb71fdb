#include "domain.hpp"

#include "../common/settings.hpp"
#include "address_vector.hpp"
#include "endpoint.hpp"
#include "info.hpp"
#include "region.hpp"
#include "transfers.hpp"

#include <cstdio>

namespace weft::fi {
namespace {

using adapter::setting_is;

void write_error(const char* why) {
    (void)std::fprintf(stderr, "weft provider: %s\n", why);
}

weft_status create_context(std::span<const weft_setting> settings, OwnedContext& context) {
    auto params = defaults<weft_context_params>();
    params.settings = settings.data();
    params.setting_count = settings.size();
    params.setting_size = sizeof(weft_setting);
    weft_context* made = nullptr;
    const weft_status status = weft_context_create(&params, &made);
    context.reset(made);
    return status;
}

bool has_mode(const fi_domain_attr& attributes, int mode) {
    return attributes.mr_mode == mr_basic || (attributes.mr_mode & mode) != 0;
}

fi_domain_attr without_pointers(fi_domain_attr attributes) {
    attributes.domain = nullptr;
    attributes.name = nullptr;
    attributes.auth_key = nullptr;
    return attributes;
}

int open_endpoint_with_flags(Domain& domain, fi_info* info, fid_ep** endpoint, std::uint64_t flags,
                             void* context) {
    return flags == 0 ? Endpoint::open(domain, info, endpoint, context) : -FI_EBADFLAGS;
}

constinit fi_ops_domain domain_ops = [] {
    auto table = refusing<fi_ops_domain>();
    table.av_open = in_turn<Domain, AddressVector::open>;
    table.cq_open = in_turn<Domain, CompletionQueue::open>;
    table.cntr_open = in_turn<Domain, Counter::open>;
    table.endpoint = in_turn<Domain, Endpoint::open>;
    table.endpoint2 = in_turn<Domain, open_endpoint_with_flags>;
    table.query_atomic = at_any_time<Domain, query_atomic>;
    return table;
}();

} // namespace

constinit fi_ops Domain::base_ops = [] {
    auto table = refusing<fi_ops>();
    table.close = at_any_time<Domain, close_unused<Domain>>;
    table.bind = in_turn<Domain, &Domain::bind>;
    table.control = at_any_time<Domain, Region::control_keys>;
    return table;
}();

Domain::Domain(Fabric& fabric, const fi_domain_attr& given, OwnedContext context,
               void* user_context)
    : fid_domain{{FI_CLASS_DOMAIN, user_context, &base_ops}, &domain_ops, &Region::domain_ops},
      has_provider_keys(has_mode(given, FI_MR_PROV_KEY)),
      has_virtual_addresses(has_mode(given, FI_MR_VIRT_ADDR)), attributes(without_pointers(given)),
      fabric_(fabric), context_(std::move(context)),
      is_quiet_(setting_is(context_.get(), "WEFT_LOG", {"off", "no", "n", "false", "0"})),
      turns_(endpoints, given.threading != FI_THREAD_DOMAIN) {}

int Domain::open(Fabric& fabric, fi_info* info, fid_domain** opened, void* user_context) {
    if (info == nullptr || info->domain_attr == nullptr || opened == nullptr ||
        !can_honour(*info)) {
        return -FI_EINVAL;
    }
    OwnedContext context;
    weft_status status = create_context({}, context);
    // Weft's thread would run the provider's handlers out of turn, so the provider's takes its
    // place.
    const bool wants_thread =
        status == WEFT_OK && setting_is(context.get(), "WEFT_PROGRESS", {"thread"});
    if (wants_thread) {
        const weft_setting by_caller{"WEFT_PROGRESS", "caller"};
        context.reset();
        status = create_context({&by_caller, 1}, context);
    }
    if (status != WEFT_OK) {
        write_error(weft_last_error());
        return -error_for(status);
    }
    std::unique_ptr<Domain> domain(
        new Domain(fabric, *info->domain_attr, std::move(context), user_context));
    if (wants_thread || info->domain_attr->data_progress == FI_PROGRESS_AUTO) {
        domain->turns_.progress_in_background();
    }
    *opened = domain.release();
    return 0;
}

int Domain::bind(fid_t other, std::uint64_t flags) {
    auto* queue = recognise<EventQueue>(other);
    if (queue == nullptr || events_) {
        return -FI_EINVAL;
    }
    if (flags != 0) {
        return -FI_ENOSYS; // FI_REG_MR: registration that completes later.
    }
    events_.emplace(*queue);
    return 0;
}

void Domain::tell(weft_status status, const char* why) {
    const std::uint64_t bit = std::uint64_t{1} << (static_cast<unsigned>(-status) % 64);
    if (is_quiet_ || (told_ & bit) != 0 || status == WEFT_AGAIN || status == WEFT_ERR_TRUNCATED ||
        status == WEFT_ERR_CANCELED || status == WEFT_ERR_NOT_FOUND) {
        return;
    }
    told_ |= bit;
    write_error(why);
}

int Domain::result_of_failure(weft_status status) {
    if (status != WEFT_AGAIN) {
        tell(status, weft_last_error());
    }
    return -error_for(status);
}

} // namespace weft::fi

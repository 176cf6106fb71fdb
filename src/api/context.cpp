// The C entry points for contexts.
#include "core/context.hpp"

#include "api/entry.hpp"

using namespace weft;
using namespace weft::api;

namespace {

Result<Settings::Pairs> program_settings(const weft_context_params& params) {
    WEFT_TRY(check_array(params.settings, params.setting_count, params.setting_size,
                         sizeof(weft_setting)));
    Settings::Pairs pairs;
    const auto* elements = reinterpret_cast<const std::byte*>(params.settings);
    for (std::size_t index = 0; index < params.setting_count; ++index) {
        weft_setting setting{};
        WEFT_TRY(read_struct(elements + index * params.setting_size, params.setting_size, &setting,
                             sizeof setting));
        if (setting.name == nullptr || setting.value == nullptr) {
            return invalid("setting ", index, " has a null name or value");
        }
        pairs.emplace_back(setting.name, setting.value);
    }
    return pairs;
}

} // namespace

weft_status weft_context_create(const weft_context_params* given, weft_context** context) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(require(context, "context"));
        *context = nullptr;
        weft_context_params params{};
        WEFT_TRY(read_params(given, 0, params));
        const Result<Settings::Pairs> settings = program_settings(params);
        WEFT_TRY(settings.status());
        Result<std::unique_ptr<Context>> made =
            Context::create(*settings, params.log, params.log_argument);
        WEFT_TRY(made.status());
        *context = made->release();
        return {};
    });
}

weft_status weft_context_destroy(weft_context* context) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(context));
        WEFT_TRY(static_cast<Context*>(context)->check_unused());
        static_cast<Context*>(context)->close();
        delete static_cast<Context*>(context);
        return {};
    });
}

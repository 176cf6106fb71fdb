// The selector's reasons. Include <weft/weft.hpp>.
#pragma once

#include <weft/cpp/owner.hpp>

namespace weft {
inline namespace api_v1 {

/// How the selector has ranked the ways of doing something. Ep, Group and Channel give one.
class Explanation : public wrap::Owner<weft_explanation, weft_explanation_destroy> {
public:
    Explanation() = default;
    /// These two stay empty for WEFT_AGAIN: poll, then retry. `struct_size` need not be set.
    Explanation(weft_ep* ep, weft_explain_params params) {
        params.struct_size = sizeof(params);
        create(weft_ep_explain, ep, &params);
    }
    Explanation(weft_group* group, weft_explain_params params) {
        params.struct_size = sizeof(params);
        create(weft_group_explain, group, &params);
    }
    explicit Explanation(const weft_channel* channel) { create(weft_channel_explain, channel); }

    /// Their strings live as long as this object, which is why it must have a name.
    [[nodiscard]] std::vector<weft_candidate> candidates() const& {
        return wrap::list<weft_candidate, const weft_explanation>(weft_explanation_candidates,
                                                                  get());
    }
    void candidates() && = delete;

    [[nodiscard]] std::string text() const {
        const char* text = weft_explanation_text(get());
        if (text == nullptr) {
            wrap::raise(WEFT_ERR_INVALID_HANDLE);
        }
        return text;
    }
};

namespace wrap {

/// Drives the worker until its endpoint or group has the answer.
template <typename Handle>
Explanation explain(weft_worker* worker, Handle* handle, const weft_explain_params& params) {
    for (;;) {
        if (Explanation explanation(handle, params); explanation) {
            return explanation;
        }
        checked(weft_worker_wait(worker, 1));
    }
}

} // namespace wrap

} // namespace api_v1
} // namespace weft

#include "fuzz/stage.hpp"

namespace weft::test::fuzz {

weft_context* open_context(const std::vector<weft_setting>& settings) {
    std::vector<weft_setting> all = {
        {"TCP_INTERFACES", "lo"}, {"CALIBRATION", "off"}, {"PROGRESS", "caller"}, {"LOG", "debug"}};
    all.insert(all.end(), settings.begin(), settings.end());
    unsetenv("WEFT_MODULE_PATH");
    const auto params =
        sized(weft_context_params{.settings = all.data(),
                                  .setting_count = all.size(),
                                  .setting_size = sizeof all[0],
                                  .log = [](void*, weft_log_level, const char* line) {
                                      // It would go on, and hide the fault.
                                      CHECK(std::strstr(line, "service thread failed") == nullptr);
                                  }});
    weft_context* context = nullptr;
    CHECK_OK(weft_context_create(&params, &context));
    return context;
}

Stage::Stage(weft_context* its_context) : context(its_context) {
    CHECK_OK(weft_worker_create(context, nullptr, &worker));
}

Stage::~Stage() {
    CHECK_OK(weft_worker_destroy(worker));
}

void Stage::post(std::size_t length, weft_op_params params, const Call& call) {
    params = sized(params);
    params.context = reinterpret_cast<void*>(++posted_);
    std::vector<std::byte> buffer(length);
    const weft_status status = call(buffer.data(), &params);
    if (status == WEFT_OK) {
        pending_.emplace(params.context, std::move(buffer));
    } else if (status != WEFT_AGAIN) {
        check_failure(status, weft_last_error());
        CHECK(status != WEFT_ERR_INTERNAL);
    }
}

void Stage::post_access(Input& input, weft_ep* ep, std::initializer_list<weft_key> keys) {
    const std::size_t kind = input.below(7);
    const std::size_t length = kind < 4 ? some_length(input) : 8;
    const weft_key key = input.among(keys);
    const std::uint64_t offset = input.one_in(4) ? some_offset(input) : 0;
    const weft_op_params options{
        .flags = kind == 6 ? 0 : input.among<std::uint32_t>({0, 0, WEFT_IMMEDIATE, WEFT_MORE}),
    };
    post(length, options, [&](std::byte* buffer, const weft_op_params* params) {
        if (kind < 4) {
            return kind < 2 ? weft_put(ep, buffer, length, key, offset, params)
                            : weft_get(ep, buffer, length, key, offset, params);
        }
        return kind == 6 ? weft_ep_flush(ep, params)
                         : weft_atomic(ep, WEFT_ATOMIC_ADD,
                                       input.among({WEFT_TYPE_UINT64, WEFT_TYPE_INT32}), 1, 0,
                                       kind == 4 ? buffer : nullptr, key, offset, params);
    });
}

void Stage::poll() {
    weft_completion entry{};
    for (int count = 0;
         (count = weft_cq_poll(weft_worker_cq(worker), &entry, 1, sizeof entry)) != 0;) {
        CHECK_OK(count);
        if (entry.status == WEFT_OK) {
            reach(weft_op_name(entry.op));
        } else {
            check_failure(entry.status, entry.error);
            reach("a failed operation");
        }
        if (entry.op == WEFT_OP_NOTIFICATION) {
            continue;
        }
        const auto found = pending_.find(entry.context);
        CHECK(found != pending_.end() && entry.length <= found->second.size());
        if (entry.op != WEFT_OP_RECV_PART) {
            pending_.erase(found);
        }
    }
}

void Stage::finish() {
    wait_until(
        [&] {
            poll();
            return pending_.empty();
        },
        "the operations to end");
    poll();
}

} // namespace weft::test::fuzz

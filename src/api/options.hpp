// How a call reaches a worker: in its turn, and with its options checked against that worker.
#pragma once

#include "api/entry.hpp"
#include "core/worker.hpp"

namespace weft::api {

/// Runs `body()` with the worker to itself. Every call that uses a worker's state goes through this
/// or `driving`, and a plain worker pays one branch for it.
template <typename Body>
[[gnu::always_inline]] inline Status in_turn(const Worker& worker, const Body& body,
                                             bool polls = false) {
    if (!worker.is_plain()) [[unlikely]] {
        if (worker.sharing() == nullptr) {
            worker.check_sound();
        }
        const Sharing::Turn turn(*worker.sharing(), polls);
        worker.check_sound();
        return body();
    }
    return body();
}

/// The same for a call that an exception would leave half done.
template <typename Body>
Status changing(Worker& worker, const Body& body) {
    return in_turn(worker, [&]() -> Status { return worker.or_break_down(body); });
}

/// The same for a call that may accept an operation, whose entry would come to `cq`. Until it has
/// reserved that entry, an exception leaves nothing that anybody waits for.
template <typename Body>
[[gnu::always_inline]] inline Status accepting(Worker& worker, const CompletionQueue& cq,
                                               const Body& body) {
    return in_turn(
        worker, [&]() __attribute__((always_inline))->Status {
            const std::size_t promised = cq.promised();
            try {
                return body();
            } catch (...) {
                if (cq.promised() != promised) {
                    worker.break_down();
                }
                throw;
            }
        });
}

Status refuse_in_handler();

/// The same for a call that makes progress, which a handler must not, as it runs inside one.
template <typename Body>
[[gnu::always_inline]] inline Status driving(Worker& worker, const Body& body) {
    return in_turn(
        worker,
        [&]() __attribute__((always_inline))->Status {
            if (worker.engine().in_handler) [[unlikely]] {
                return refuse_in_handler();
            }
            return body();
        },
        true);
}

class Options : Immovable {
public:
    /// `cq` is the queue to use if the options name none.
    [[gnu::always_inline]] Status read(const weft_op_params* given, std::uint32_t known_flags,
                                       Worker& worker, CompletionQueue& cq) {
        cq_ = &cq;
        params_ = given == nullptr ? &none : given;
        if (params_->struct_size == sizeof(weft_op_params) &&
            (params_->flags & ~known_flags) == 0 &&
            (params_->flags & both_markers) != both_markers && params_->cq == nullptr &&
            params_->region == nullptr &&
            (params_->memory == WEFT_MEMORY_DEFAULT || params_->memory == WEFT_MEMORY_HOST))
            [[likely]] {
            return {};
        }
        return read_slowly(known_flags, worker);
    }

    [[nodiscard]] const weft_op_params& params() const { return *params_; }
    [[nodiscard]] CompletionQueue& cq() const { return *cq_; }

private:
    static constexpr std::uint32_t both_markers = WEFT_AFTER_STREAM | WEFT_AFTER_EVENT;
    static const weft_op_params none;

    Status read_slowly(std::uint32_t known_flags, Worker& worker);

    const weft_op_params* params_;
    CompletionQueue* cq_;
    weft_op_params copy_;
};

/// Runs `body(PeerHandle&, const Options&)` for a call that posts on an endpoint.
template <typename Body>
[[gnu::always_inline]] inline weft_status post(const char* call, weft_ep* ep,
                                               const weft_op_params* params,
                                               std::uint32_t known_flags, const Body& body) {
    return enter(
        call, [&]() __attribute__((always_inline))->Status {
            WEFT_TRY(check(ep));
            auto& endpoint = *static_cast<PeerHandle*>(ep);
            Options options;
            WEFT_TRY(options.read(params, known_flags, endpoint.worker, endpoint.cq));
            return accepting(
                endpoint.worker, options.cq(), [&]() __attribute__((always_inline))->Status {
                    return body(endpoint, options);
                });
        });
}

/// Runs `body(Worker&, const Options&)` for a call that posts on a worker.
template <typename Body>
[[gnu::always_inline]] inline weft_status post(const char* call, weft_worker* handle,
                                               const weft_op_params* params,
                                               std::uint32_t known_flags, const Body& body) {
    return enter(
        call, [&]() __attribute__((always_inline))->Status {
            WEFT_TRY(check(handle));
            auto& worker = *static_cast<Worker*>(handle);
            Options options;
            WEFT_TRY(options.read(params, known_flags, worker, worker.own_cq()));
            return accepting(
                worker, options.cq(), [&]() __attribute__((always_inline))->Status {
                    return body(worker, options);
                });
        });
}

/// Runs `body(Worker&)` for a call that has no entry, and changes a worker's operations.
template <typename Body>
weft_status change(const char* call, weft_worker* handle, const Body& body) {
    return enter(call, [&]() -> Status {
        WEFT_TRY(check(handle));
        auto& worker = *static_cast<Worker*>(handle);
        return changing(worker, [&] { return body(worker); });
    });
}

/// The queue that `given` names, which must be the worker's; or else `otherwise`.
Result<CompletionQueue*> choose_cq(weft_cq* given, const Worker& worker,
                                   CompletionQueue& otherwise);

/// What a listener and its clients prove: from the text given, or else from WEFT_SECRET.
Result<Secret> choose_secret(const char* given, const Settings& settings);

/// A kind of memory and a device, as the caller has stated them.
Result<MemoryInfo> stated_memory(weft_memory_kind kind, std::int32_t device,
                                 weft_memory_kind otherwise);

} // namespace weft::api

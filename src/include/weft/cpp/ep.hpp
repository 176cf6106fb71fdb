// An endpoint, with all that is posted to one peer. Include <weft/weft.hpp>.
#pragma once

#include <weft/cpp/explanation.hpp>
#include <weft/cpp/worker.hpp>

namespace weft {
inline namespace api_v1 {

class Ep : public wrap::Owner<weft_ep, weft_ep_destroy> {
public:
    Ep() = default;
    /// Without a queue, entries go to the worker's own. `flags`: WEFT_EP_ORDERED_ATOMICS.
    Ep(const Worker& worker, const Address& address, CqView cq = CqView(nullptr),
       std::uint32_t flags = 0)
        : worker_(worker.get()) {
        const weft_ep_params params = {sizeof(params), flags, cq.get()};
        create(weft_ep_create, worker_, address.data(), address.size(), &params);
    }
    /// To a peer that a completion entry named.
    Ep(const Worker& worker, weft_peer_id peer, CqView cq = CqView(nullptr),
       std::uint32_t flags = 0)
        : worker_(worker.get()) {
        const weft_ep_params params = {sizeof(params), flags, cq.get()};
        create(weft_ep_create_for_peer, worker_, peer, &params);
    }

    /// To the listener at "HOST:PORT". It drives the worker until the outcome is known.
    [[nodiscard]] static Ep connect(const Worker& worker, const std::string& place,
                                    weft_connect_params params = {}) {
        params.struct_size = sizeof(params);
        Ep ep;
        ep.worker_ = worker.get();
        ep.create(weft_ep_connect, ep.worker_, place.c_str(), &params);
        return ep;
    }

    using Owner::get;
    [[nodiscard]] weft_peer_id peer() const noexcept { return weft_ep_peer(get()); }

    [[nodiscard]] bool put(const void* buffer, std::size_t length, weft_key key,
                           std::uint64_t offset = 0, const Options& options = {}) const {
        return wrap::accepted(weft_put(get(), buffer, length, key, offset, options.get()));
    }
    [[nodiscard]] bool get(void* buffer, std::size_t length, weft_key key, std::uint64_t offset = 0,
                           const Options& options = {}) const {
        return wrap::accepted(weft_get(get(), buffer, length, key, offset, options.get()));
    }
    [[nodiscard]] bool put_batch(const weft_segment* segments, std::size_t count,
                                 const Options& options = {}) const {
        return wrap::accepted(
            weft_put_batch(get(), segments, count, sizeof(*segments), options.get()));
    }
    [[nodiscard]] bool get_batch(const weft_segment* segments, std::size_t count,
                                 const Options& options = {}) const {
        return wrap::accepted(
            weft_get_batch(get(), segments, count, sizeof(*segments), options.get()));
    }
    /// `result` may be null.
    [[nodiscard]] bool atomic(weft_atomic_op op, weft_datatype type, std::uint64_t operand,
                              std::uint64_t compare, void* result, weft_key key,
                              std::uint64_t offset = 0, const Options& options = {}) const {
        return wrap::accepted(
            weft_atomic(get(), op, type, operand, compare, result, key, offset, options.get()));
    }
    [[nodiscard]] bool fetch_add(std::uint64_t operand, std::uint64_t* result, weft_key key,
                                 std::uint64_t offset = 0, const Options& options = {}) const {
        return atomic(WEFT_ATOMIC_ADD, WEFT_TYPE_UINT64, operand, 0, result, key, offset, options);
    }
    [[nodiscard]] bool send(const void* buffer, std::size_t length, std::uint64_t tag,
                            const Options& options = {}) const {
        return wrap::accepted(weft_send(get(), buffer, length, tag, options.get()));
    }
    [[nodiscard]] bool send_list(const weft_piece* pieces, std::size_t count, std::uint64_t tag,
                                 const Options& options = {}) const {
        return wrap::accepted(
            weft_send_list(get(), pieces, count, sizeof(*pieces), tag, options.get()));
    }
    [[nodiscard]] bool am_send(std::uint32_t id, const void* header, std::size_t header_length,
                               const void* payload, std::size_t length,
                               const Options& options = {}) const {
        return wrap::accepted(
            weft_am_send(get(), id, header, header_length, payload, length, options.get()));
    }
    [[nodiscard]] bool prepare(const weft_key* keys = nullptr, std::size_t count = 0,
                               const Options& options = {}) const {
        return wrap::accepted(weft_ep_prepare(get(), keys, count, options.get()));
    }
    [[nodiscard]] bool fence() const { return wrap::accepted(weft_ep_fence(get())); }
    [[nodiscard]] bool flush(const Options& options = {}) const {
        return wrap::accepted(weft_ep_flush(get(), options.get()));
    }

    /// Drives the worker until the answer is known. `struct_size` need not be set.
    [[nodiscard]] Explanation explain(const weft_explain_params& params = {}) const {
        return wrap::explain(worker_, get(), params);
    }
    /// Drives the worker until the peer is connected, and returns the file's name. Without timings
    /// it only checks that it could store some.
    std::string save_calibration(const std::vector<weft_timing>& timings) const {
        std::array<char, 4096> path{}; // PATH_MAX
        while (
            !wrap::accepted(weft_calibration_save(get(), timings.data(), timings.size(),
                                                  sizeof(weft_timing), path.data(), path.size()))) {
            wrap::checked(weft_worker_wait(worker_, 1));
        }
        return path.data();
    }

private:
    weft_worker* worker_ = nullptr;
};

} // namespace api_v1
} // namespace weft

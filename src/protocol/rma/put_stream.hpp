// Silent short puts into one region, with the same options, over a transport that copies their
// bytes at once. Nothing tells one from another when it ends, so they share one record and one
// place in the peer's order, and each costs a few compares.
//
//   open ──► closed ──► recycled, when its last put has ended
//   closed: by a fence or a flush, which later puts must not hold up
#pragma once

#include "protocol/operation_order.hpp"
#include "protocol/rma/remote_keys.hpp"

namespace weft {

struct RmaProtocols;

class PutStream final : Completion, Ordered {
public:
    /// No transport's short put is longer.
    static constexpr std::size_t longest = 1024;

    explicit PutStream(RmaProtocols& protocols) : protocols_(protocols) {}

    /// Whether a put with these options could belong to one.
    static bool suits(const weft_op_params& params) {
        return (params.flags & ~std::uint32_t{WEFT_INJECT | WEFT_DELIVERED}) == WEFT_SILENT &&
               params.region == nullptr && params.cq == nullptr;
    }

    /// Opens it with its first put, which has been checked; no fence stands. If that returns false,
    /// nothing has happened and the object has been recycled.
    bool open(Connection& connection, RemoteKey& key, Path& path, const weft_segment& first,
              const weft_op_params& params, CompletionQueue& cq);

    /// Whether a put, whose arguments have not been checked, is like the others. Then it is the
    /// next. `cq` is the endpoint's.
    [[gnu::always_inline]] bool admits(const Peer& peer, const CompletionQueue& cq,
                                       const weft_segment& put, const weft_op_params* params) {
        const std::uint64_t offset = put.offset - base_;
        if (put.key != key_number_ || &peer != peer_ || &cq != cq_ || params == nullptr ||
            !is_like(*params) || put.length - 1 >= puts_.longest || put.buffer == nullptr ||
            offset > last_offset_ || !puts_.gate->is_open()) {
            return false;
        }
        puts_.next = {static_cast<std::byte*>(put.buffer), offset, put.length};
        return true;
    }

    /// Starts the next put. If that returns false, nothing has happened.
    [[gnu::always_inline]] bool post_next() noexcept {
        return (gpu_ == nullptr || is_next_on_host()) && post();
    }

    /// For a next put that has to go the long way after all.
    [[nodiscard]] weft_segment next() const {
        return {puts_.next.local, key_number_, puts_.next.offset + base_, puts_.next.length};
    }
    [[nodiscard]] const weft_op_params& params() const { return params_; }

private:
    [[nodiscard]] bool is_like(const weft_op_params& params) const {
        // The size comes first, so a shorter struct is not read past its end.
        return std::memcmp(&params, &params_, 2 * sizeof(std::uint32_t)) == 0 &&
               params.context == params_.context && params.counter == params_.counter &&
               params.cq == nullptr && params.region == nullptr && params.memory == params_.memory;
    }

    [[gnu::always_inline]] bool post() noexcept {
        if (!cq_->try_reserve()) [[unlikely]] {
            return false;
        }
        if (!puts_.post(puts_)) [[unlikely]] {
            cq_->cancel_reservation();
            return false;
        }
        counter_->add(1, puts_.next.length);
        ++in_flight_;
        return true;
    }

    [[nodiscard]] bool is_next_on_host() const noexcept;
    void complete(Status status) override;
    void take_turn(Status /*earlier*/) override {} // It is never held back.

    weft_key key_number_ = 0;
    const Peer* peer_ = nullptr;
    CompletionQueue* cq_ = nullptr;
    std::uint64_t base_ = 0;
    /// At which the longest put still fits. Those nearer the end go the long way.
    std::uint64_t last_offset_ = 0;
    /// Null unless the driver has to be asked what a buffer is.
    MemoryProvider* gpu_ = nullptr;
    Counter* counter_ = nullptr;
    std::size_t in_flight_ = 0;
    ShortPuts puts_;
    weft_op_params params_{};

    RmaProtocols& protocols_;
    Connection* connection_ = nullptr;
    RemoteKey* key_ = nullptr;
    Status first_failure_;
};

} // namespace weft

// A small, fixed piece of work between two workers, in which a test makes something fail.
#pragma once

#include "network/network.hpp"

#include <algorithm>
#include <list>
#include <thread>

namespace weft::test::chaos {

inline constexpr std::size_t long_length = 300 * kib;

/// One of two workers that post a little of everything to each other.
class Party {
public:
    Party(const Setup& setup, std::uint64_t seed) : seed_(seed), side_(setup) {
        source_.fill(seed);
        exposed_.fill(seed);
        CHECK_OK(weft_region_register(side_.context, exposed_.data(), exposed_.size(), nullptr,
                                      &region_));
        key_ = weft_region_key(region_);
    }

    void meet(const Party& other) {
        other_ = &other;
        ep_ = side_.connect(other.side_.address());
        std::array members = {side_.address(), other.side_.address()};
        std::ranges::sort(members);
        CHECK_OK(weft_group_create(side_.worker, members.data(), members.size(), WEFT_ADDRESS_SIZE,
                                   nullptr, &group_));
    }

    void post_all() {
        const weft_key key = other_->key_;
        for (const std::size_t length : {std::size_t{8}, long_length}) {
            post(WEFT_OP_SEND, 0, [&](const weft_op_params* params, std::byte* /*into*/) {
                return weft_send(ep_, source_.data(), length, length, params);
            });
            post(WEFT_OP_RECV, length, [&](const weft_op_params* params, std::byte* into) {
                return weft_recv(side_.worker, into, length, WEFT_ANY_PEER, length, WEFT_EXACT_TAG,
                                 params);
            });
            post(WEFT_OP_GET, length, [&](const weft_op_params* params, std::byte* into) {
                return weft_get(ep_, into, length, key, 0, params);
            });
        }
        post(WEFT_OP_PUT, 0, [&](const weft_op_params* params, std::byte* /*into*/) {
            return weft_put(ep_, source_.data(), long_length, key, long_length, params);
        });
        post(WEFT_OP_ATOMIC, 0, [&](const weft_op_params* params, std::byte* /*into*/) {
            return weft_atomic(ep_, WEFT_ATOMIC_ADD, WEFT_TYPE_UINT64, 0, 0, nullptr, key, 0,
                               params);
        });
        post(WEFT_OP_FLUSH, 0, [&](const weft_op_params* params, std::byte* /*into*/) {
            return weft_ep_flush(ep_, params);
        });
        post(WEFT_OP_BARRIER, 0, [&](const weft_op_params* params, std::byte* /*into*/) {
            return weft_barrier(group_, params);
        });
    }

    void poll() {
        weft_completion entry{};
        while (!is_broken && notice(weft_cq_poll(side_.cq(), &entry, 1, sizeof entry)) == 1) {
            auto& operation = *static_cast<Operation*>(entry.context);
            CHECK(!std::exchange(operation.has_ended, true));
            CHECK_EQUAL(entry.op, operation.kind);
            if (entry.status != WEFT_OK) {
                has_seen_failure = true;
            } else if (operation.length > 0) {
                operation.buffer.check({0, operation.length, other_->seed_});
            }
        }
    }

    /// A receive may wait for a message whose send has failed.
    [[nodiscard]] bool is_done(bool with_receives) const {
        return is_broken || std::ranges::all_of(operations_, [&](const Operation& operation) {
                   return operation.has_ended || (!with_receives && operation.kind == WEFT_OP_RECV);
               });
    }

    void cancel_receives() {
        for (Operation& operation : operations_) {
            if (operation.kind == WEFT_OP_RECV && !operation.has_ended) {
                notice(weft_cancel(side_.worker, &operation));
            }
        }
    }

    [[nodiscard]] std::string describe_pending() const {
        std::string text;
        for (const Operation& operation : operations_) {
            text += is_broken || operation.has_ended
                        ? ""
                        : std::string(" ") + weft_op_name(operation.kind);
        }
        return text;
    }

    Side& side() { return side_; }

    bool is_broken = false;
    bool has_seen_failure = false;

private:
    struct Operation {
        weft_op kind;
        /// Of what it reads from the other party.
        std::size_t length;
        Buffer buffer{WEFT_MEMORY_HOST, std::max<std::size_t>(length, 1)};
        bool has_ended = false;
    };

    int notice(int status) {
        is_broken |= status == WEFT_ERR_BROKEN;
        has_seen_failure |= status < WEFT_AGAIN;
        return status;
    }

    template <typename Post>
    void post(weft_op kind, std::size_t length, const Post& call) {
        Operation& operation = operations_.emplace_back(Operation{kind, length});
        const auto params = sized(weft_op_params{.context = &operation});
        int status = notice(call(&params, operation.buffer.data()));
        if (status == WEFT_ERR_NO_MEMORY) {
            status = notice(call(&params, operation.buffer.data())); // Nothing has happened.
        }
        operation.has_ended = status != WEFT_OK;
    }

    std::uint64_t seed_;
    Buffer source_{WEFT_MEMORY_HOST, long_length};
    Buffer exposed_{WEFT_MEMORY_HOST, 2 * long_length};
    std::list<Operation> operations_;
    Side side_; ///< It goes before the buffers.
    const Party* other_ = nullptr;
    weft_region* region_ = nullptr;
    weft_key key_ = 0;
    weft_ep* ep_ = nullptr;
    weft_group* group_ = nullptr;
};

/// Both post, and poll until all has ended or their workers have broken down. False if anything
/// has failed.
inline bool work_together(Party& one, Party& other) {
    one.post_all();
    other.post_all();
    const auto drive = [&](bool with_receives) {
        const auto start = std::chrono::steady_clock::now();
        while (!one.is_done(with_receives) || !other.is_done(with_receives)) {
            one.poll();
            other.poll();
            if (since(start) > 60s) {
                FAIL("these never end:" + one.describe_pending() + " and" +
                     other.describe_pending());
            }
            std::this_thread::sleep_for(since(start) < 20ms ? 10us : 2000us);
        }
    };
    drive(false);
    const bool has_failed = one.has_seen_failure || other.has_seen_failure;
    if (has_failed) {
        one.cancel_receives();
        other.cancel_receives();
    }
    drive(true);
    return !has_failed;
}

} // namespace weft::test::chaos

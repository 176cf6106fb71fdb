// A worker, with its receives, queues and listeners. Include <weft/weft.hpp>.
#pragma once

#include <weft/cpp/context.hpp>
#include <weft/cpp/operation.hpp>

#include <array>
#include <optional>

namespace weft {
inline namespace api_v1 {

/// A worker's address: plain bytes to send to a peer.
using Address = std::array<std::uint8_t, WEFT_ADDRESS_SIZE>;

/// Which messages a receive takes: `{tag}`, `{tag, mask}` or `{tag, mask, source}`.
struct Match {
    std::uint64_t tag = 0;
    std::uint64_t mask = WEFT_EXACT_TAG;
    weft_peer_id source = WEFT_ANY_PEER;
};

class Worker : public wrap::Owner<weft_worker, weft_worker_destroy> {
public:
    Worker() = default;
    /// `flags`: WEFT_WORKER_PEER_EVENTS and the like.
    explicit Worker(const Context& context, std::uint32_t flags = 0, std::size_t cq_capacity = 0) {
        auto params = wrap::sized<weft_worker_params>(flags);
        params.cq_capacity = cq_capacity;
        create(weft_worker_create, context.get(), &params);
    }

    [[nodiscard]] Address address() const {
        Address address{};
        std::size_t length = address.size();
        wrap::checked(weft_worker_address(get(), address.data(), &length));
        return address;
    }
    /// The worker's own queue.
    [[nodiscard]] CqView cq() const noexcept { return CqView(weft_worker_cq(get())); }

    /// These return how much work there was.
    std::size_t progress() const { return wrap::checked(weft_worker_progress(get())); }
    std::size_t wait(int timeout_ms = -1) const {
        return wrap::checked(weft_worker_wait(get(), timeout_ms));
    }

    [[nodiscard]] int fd() const {
        int fd = -1;
        wrap::checked(weft_worker_fd(get(), &fd));
        return fd;
    }
    /// True: sleep on fd(). False: poll, then arm again.
    [[nodiscard]] bool arm() const { return wrap::accepted(weft_worker_arm(get())); }
    void wake() const { wrap::checked(weft_worker_wake(get())); }

    [[nodiscard]] bool flush(const Options& options = {}) const {
        return wrap::accepted(weft_worker_flush(get(), options.get()));
    }
    /// Begins to connect to the listener at "HOST:PORT". `struct_size` need not be set.
    [[nodiscard]] bool connect(const std::string& place, weft_connect_params params = {}) const {
        params.struct_size = sizeof(params);
        return wrap::accepted(weft_worker_connect(get(), place.c_str(), &params));
    }
    [[nodiscard]] std::vector<weft_counter> counters() const {
        return wrap::list(weft_worker_counters, get());
    }

    [[nodiscard]] bool recv(void* buffer, std::size_t length, const Match& match,
                            const Options& options = {}) const {
        return wrap::accepted(
            weft_recv(get(), buffer, length, match.source, match.tag, match.mask, options.get()));
    }
    [[nodiscard]] bool recv_list(const weft_piece* pieces, std::size_t count, const Match& match,
                                 const Options& options = {}) const {
        return wrap::accepted(weft_recv_list(get(), pieces, count, sizeof(*pieces), match.source,
                                             match.tag, match.mask, options.get()));
    }
    /// False if no receive with this context is still waiting for a message.
    [[nodiscard]] bool cancel(void* context) const {
        const weft_status status = weft_cancel(get(), context);
        return status != WEFT_ERR_NOT_FOUND && wrap::accepted(status);
    }

    /// The message that such a receive would take. `flags`: WEFT_PEEK_CLAIM.
    [[nodiscard]] std::optional<weft_message_info> peek(const Match& match, std::uint32_t flags = 0,
                                                        std::uint32_t tag_space = 0) const {
        auto params = wrap::sized<weft_peek_params>(flags);
        params.tag_space = tag_space;
        weft_message_info info{};
        const int found =
            weft_peek(get(), match.source, match.tag, match.mask, &params, &info, sizeof(info));
        return wrap::checked(found) != 0 ? std::optional(info) : std::nullopt;
    }
    [[nodiscard]] bool recv_claimed(weft_claim claim, void* buffer, std::size_t length,
                                    const Options& options = {}) const {
        return wrap::accepted(weft_recv_claimed(get(), claim, buffer, length, options.get()));
    }
    [[nodiscard]] bool recv_claimed_list(weft_claim claim, const weft_piece* pieces,
                                         std::size_t count, const Options& options = {}) const {
        return wrap::accepted(
            weft_recv_claimed_list(get(), claim, pieces, count, sizeof(*pieces), options.get()));
    }
    void discard(weft_claim claim) const { wrap::checked(weft_discard(get(), claim)); }

    /// Calls `handler(const weft_am&)`, which must not throw. The handler is not copied: it must
    /// live until it is removed or the worker ends. `flags`: WEFT_AM_CLAIM.
    template <typename Handler>
    void set_am_handler(std::uint32_t id, Handler& handler, std::uint32_t flags = 0) const {
        const auto params = wrap::sized<weft_am_params>(flags);
        const weft_am_handler call = [](void* argument, const weft_am* message) noexcept {
            (*static_cast<Handler*>(argument))(*message);
        };
        void* argument = const_cast<void*>(static_cast<const void*>(std::addressof(handler)));
        wrap::checked(weft_am_set_handler(get(), id, call, argument, &params));
    }
    void remove_am_handler(std::uint32_t id) const {
        wrap::checked(weft_am_set_handler(get(), id, nullptr, nullptr, nullptr));
    }
};

/// A completion queue beside the worker's own. If it is still in use when this ends, it lives on
/// until the worker's end.
class Cq : public wrap::Owner<weft_cq, weft_cq_destroy> {
public:
    Cq() = default;
    explicit Cq(const Worker& worker, std::size_t capacity = 0) {
        auto params = wrap::sized<weft_cq_params>();
        params.capacity = capacity;
        create(weft_cq_create, worker.get(), &params);
    }

    operator CqView() const noexcept { return CqView(get()); }

    std::size_t poll(weft_completion* entries, std::size_t capacity = 1) const {
        return CqView(get()).poll(entries, capacity);
    }
    std::size_t wait(weft_completion* entries, std::size_t capacity = 1,
                     int timeout_ms = -1) const {
        return CqView(get()).wait(entries, capacity, timeout_ms);
    }
    weft_completion next() const { return CqView(get()).next(); }
};

/// Lets clients connect to a worker by host and port.
class Listener : public wrap::Owner<weft_listener, weft_listener_destroy> {
public:
    Listener() = default;
    /// `place` is "HOST:PORT". The default secret is WEFT_SECRET.
    /// `flags`: WEFT_LISTENER_AGGREGATOR.
    Listener(const Worker& worker, const std::string& place, const char* secret = nullptr,
             std::uint32_t flags = 0) {
        auto params = wrap::sized<weft_listener_params>(flags);
        params.secret = secret;
        create(weft_listener_create, worker.get(), place.c_str(), &params);
    }

    [[nodiscard]] std::uint16_t port() const noexcept { return weft_listener_port(get()); }
};

} // namespace api_v1
} // namespace weft

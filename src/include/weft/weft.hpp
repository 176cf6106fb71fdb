// Weft for C++17 and later: a move-only owner for each handle of weft.h, which has the details.
//
//  - A failed call throws weft::Error. A posting call returns false for WEFT_AGAIN: poll, then
//    retry. Posting and polling allocate nothing.
//  - An object must not outlive what it was made from, nor a Region its Memory. Declaring them in
//    the order of their making sees to that.
//  - get() gives the raw handle, for use with the C API.
#pragma once

#include <weft/weft.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft {
inline namespace api_v1 {

class Error : public std::runtime_error {
public:
    Error(weft_status status, const std::string& text) : runtime_error(text), status_(status) {}
    [[nodiscard]] weft_status status() const noexcept { return status_; }

private:
    weft_status status_;
};

/// The steps that every wrapper below shares.
namespace wrap {

[[noreturn, gnu::cold, gnu::noinline]] inline void raise(int status) {
    throw Error(static_cast<weft_status>(status), weft_last_error());
}

inline bool accepted(weft_status status) {
    if (status < WEFT_AGAIN) {
        raise(status);
    }
    return status == WEFT_OK;
}

inline std::size_t checked(int count_or_status) {
    if (count_or_status < 0) {
        raise(count_or_status);
    }
    return static_cast<std::size_t>(count_or_status);
}

template <typename Params>
Params sized(std::uint32_t flags = 0) {
    Params params{};
    params.struct_size = sizeof(Params);
    params.flags = flags;
    return params;
}

template <typename Element, typename Handle>
std::vector<Element> list(int (*call)(Handle*, Element*, std::size_t, std::size_t),
                          Handle* handle) {
    std::vector<Element> elements;
    std::size_t room = 16;
    do {
        elements.resize(room);
        room = checked(call(handle, elements.data(), elements.size(), sizeof(Element)));
    } while (room > elements.size());
    elements.resize(room);
    return elements;
}

inline weft_status deregister(weft_region* region) {
    return weft_region_deregister(region, nullptr);
}

template <typename Handle, weft_status (*destroy)(Handle*)>
class Owner {
public:
    [[nodiscard]] Handle* get() const noexcept { return handle_.get(); }
    explicit operator bool() const noexcept { return handle_ != nullptr; }
    /// Leaves the handle to the caller.
    Handle* release() noexcept { return handle_.release(); }
    /// Destroys the handle now.
    void reset() noexcept { handle_.reset(); }

protected:
    template <typename Create, typename... Arguments>
    bool create(Create call, Arguments... arguments) {
        Handle* handle = nullptr;
        const bool made = accepted(call(arguments..., &handle));
        handle_.reset(handle);
        return made;
    }

private:
    struct Destroy {
        void operator()(Handle* handle) const noexcept { destroy(handle); }
    };
    std::unique_ptr<Handle, Destroy> handle_;
};

} // namespace wrap

/// Throws if a completion entry reports a failure.
inline void throw_if_failed(const weft_completion& entry) {
    if (entry.status != WEFT_OK) {
        throw Error(entry.status,
                    entry.error != nullptr ? entry.error : weft_status_string(entry.status));
    }
}

/// A worker's address: plain bytes to send to a peer.
using Address = std::array<std::uint8_t, WEFT_ADDRESS_SIZE>;

class Context : public wrap::Owner<weft_context, weft_context_destroy> {
public:
    /// Called on any thread. It must neither throw nor call into Weft.
    using Log = std::function<void(weft_log_level, std::string_view)>;

    Context() : Context(std::vector<weft_setting>{}) {}
    /// For example `Context context({{"TRANSPORTS", "shm,cma"}, {"STRICT", "y"}});`
    explicit Context(std::initializer_list<weft_setting> settings, Log log = {})
        : Context(std::vector<weft_setting>(settings), std::move(log)) {}
    explicit Context(const std::vector<weft_setting>& settings, Log log = {}) {
        auto params = wrap::sized<weft_context_params>();
        params.settings = settings.data();
        params.setting_count = settings.size();
        params.setting_size = sizeof(weft_setting);
        if (log) {
            log_ = std::make_unique<Log>(std::move(log));
            params.log_argument = log_.get();
            params.log = [](void* argument, weft_log_level level, const char* line) {
                (*static_cast<Log*>(argument))(level, line);
            };
        }
        create(weft_context_create, &params);
    }
    Context(Context&&) noexcept = default;
    Context& operator=(Context&&) noexcept = default;
    ~Context() { reset(); } // While the log is still there.

    /// Leaves the handle to the caller. The log stays for good, since the context may call it.
    weft_context* release() noexcept {
        [[maybe_unused]] const Log* kept = log_.release();
        return Owner::release();
    }

    [[nodiscard]] std::vector<weft_setting_info> settings() const {
        return wrap::list(weft_context_settings, get());
    }
    [[nodiscard]] std::vector<weft_transport_info> transports() const {
        return wrap::list(weft_context_transports, get());
    }

    [[nodiscard]] weft_cpu_info cpu() const {
        weft_cpu_info cpu{};
        cpu.struct_size = sizeof(cpu);
        wrap::checked(weft_topology_cpu(get(), &cpu));
        return cpu;
    }
    [[nodiscard]] std::vector<weft_node_info> topology_nodes() const {
        return wrap::list(weft_topology_nodes, get());
    }
    [[nodiscard]] std::vector<weft_gpu_info> gpus() const {
        return wrap::list(weft_topology_gpus, get());
    }
    [[nodiscard]] weft_link_info link(const char* device, const char* other_device) const {
        weft_link_info link{sizeof(link), WEFT_DISTANCE_SYS, 0};
        wrap::checked(weft_topology_link(get(), device, other_device, &link));
        return link;
    }
    [[nodiscard]] std::string topology_xml() const {
        const char* xml = nullptr;
        wrap::checked(weft_topology_xml(get(), &xml));
        return xml;
    }

    /// The kind of memory that a pointer leads to, and its GPU (-1 for none).
    [[nodiscard]] std::pair<weft_memory_kind, std::int32_t> query(const void* address) const {
        std::pair<weft_memory_kind, std::int32_t> answer;
        wrap::checked(weft_mem_query(get(), address, &answer.first, &answer.second));
        return answer;
    }
    /// A blocking copy within this process, between any kinds of memory.
    void copy(void* to, const void* from, std::size_t length) const {
        wrap::checked(weft_mem_copy(get(), to, from, length));
    }

private:
    std::unique_ptr<Log> log_;
};

/// An allocation from weft_mem_alloc.
class Memory {
public:
    Memory() = default;
    Memory(const Context& context, std::size_t length, weft_memory_kind kind = WEFT_MEMORY_SHARED,
           std::int32_t device = 0) {
        auto params = wrap::sized<weft_mem_params>();
        params.memory = kind;
        params.device = device;
        void* address = nullptr;
        wrap::checked(weft_mem_alloc(context.get(), length, &params, &address));
        address_ = {address, Free{context.get(), length}};
    }

    [[nodiscard]] void* get() const noexcept { return address_.get(); }
    [[nodiscard]] std::byte* data() const noexcept { return static_cast<std::byte*>(get()); }
    [[nodiscard]] std::size_t size() const noexcept {
        return address_ ? address_.get_deleter().length : 0;
    }
    explicit operator bool() const noexcept { return address_ != nullptr; }
    void reset() noexcept { address_.reset(); }

private:
    struct Free {
        weft_context* context;
        std::size_t length;
        void operator()(void* address) const noexcept { weft_mem_free(context, address); }
    };
    std::unique_ptr<void, Free> address_{nullptr, Free{}};
};

/// A completion queue that something else owns.
class CqView {
public:
    explicit CqView(weft_cq* cq) noexcept : cq_(cq) {}
    [[nodiscard]] weft_cq* get() const noexcept { return cq_; }

    /// These make progress and return how many entries they took.
    std::size_t poll(weft_completion* entries, std::size_t capacity = 1) const {
        return wrap::checked(weft_cq_poll(cq_, entries, capacity, sizeof(*entries)));
    }
    std::size_t wait(weft_completion* entries, std::size_t capacity = 1,
                     int timeout_ms = -1) const {
        return wrap::checked(weft_cq_wait(cq_, entries, capacity, sizeof(*entries), timeout_ms));
    }

    /// Waits for the next entry, and throws if it reports a failure.
    weft_completion next() const {
        weft_completion entry{};
        while (wait(&entry) == 0) {
        }
        throw_if_failed(entry);
        return entry;
    }

private:
    weft_cq* cq_;
};

/// The options of one operation: `Options().context(&request).silent()`.
class Options {
public:
    // clang-format off
    Options& context(void* context) noexcept { params_.context = context; return *this; }
    Options& cq(CqView cq) noexcept { params_.cq = cq.get(); return *this; }
    Options& counter(std::uint64_t* counter) noexcept { params_.counter = counter; return *this; }
    Options& region(weft_region* region) noexcept { params_.region = region; return *this; }
    Options& flags(std::uint32_t flags) noexcept { params_.flags |= flags; return *this; }
    // clang-format on
    Options& region(const wrap::Owner<weft_region, wrap::deregister>& owner) noexcept {
        return region(owner.get());
    }
    Options& memory(weft_memory_kind kind, std::int32_t device = 0) noexcept {
        params_.memory = kind;
        params_.device = device;
        return *this;
    }
    Options& silent() noexcept { return flags(WEFT_SILENT); }
    Options& more() noexcept { return flags(WEFT_MORE); }
    Options& delivered() noexcept { return flags(WEFT_DELIVERED); }
    Options& inject() noexcept { return flags(WEFT_INJECT); }
    Options& signal_set(weft_key key, std::uint64_t offset, std::uint64_t value) noexcept {
        return signal(key, offset, value, WEFT_SIGNAL_SET);
    }
    Options& signal_add(weft_key key, std::uint64_t offset, std::uint64_t value) noexcept {
        return signal(key, offset, value, WEFT_SIGNAL_ADD);
    }
    Options& synchronous() noexcept { return flags(WEFT_SYNCHRONOUS); }
    Options& immediate(std::uint64_t value) noexcept {
        params_.immediate = value;
        return flags(WEFT_IMMEDIATE);
    }
    Options& multi_recv(std::uint64_t min_free = 0) noexcept {
        params_.min_free = min_free;
        return flags(WEFT_MULTI_RECV);
    }
    Options& tag_space(std::uint32_t space) noexcept {
        params_.tag_space = space;
        return *this;
    }
    Options& after_stream(void* stream) noexcept { return after(stream, WEFT_AFTER_STREAM); }
    Options& after_event(void* event) noexcept { return after(event, WEFT_AFTER_EVENT); }

    [[nodiscard]] const weft_op_params* get() const noexcept { return &params_; }

private:
    Options& after(void* marker, std::uint32_t flag) noexcept {
        params_.after = marker;
        return flags(flag);
    }

    Options& signal(weft_key key, std::uint64_t offset, std::uint64_t value,
                    std::uint32_t flag) noexcept {
        params_.signal_key = key;
        params_.signal_offset = offset;
        params_.signal_value = value;
        return flags(flag);
    }

    weft_op_params params_ = wrap::sized<weft_op_params>();
};

/// Registered memory. Its destructor waits until no access through the key can land.
class Region : public wrap::Owner<weft_region, wrap::deregister> {
public:
    Region() = default;
    /// `flags`: WEFT_REGION_READ and the like.
    Region(const Context& context, void* address, std::size_t length, std::uint32_t flags = 0) {
        const auto params = wrap::sized<weft_region_params>(flags);
        create(weft_region_register, context.get(), address, length, &params);
    }
    Region(const Context& context, const Memory& memory, std::uint32_t flags = 0)
        : Region(context, memory.get(), memory.size(), flags) {}

    [[nodiscard]] weft_key key() const noexcept { return weft_region_key(get()); }

    /// Deregisters without waiting, if the options name a queue. Once accepted, this is empty.
    [[nodiscard]] bool deregister(const Options& options) {
        return wrap::accepted(weft_region_deregister(get(), options.get())) && release() != nullptr;
    }
};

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

class Explanation : public wrap::Owner<weft_explanation, weft_explanation_destroy> {
public:
    Explanation() = default;
    /// Stays empty while the endpoint connects or looks up the key: poll, then retry.
    Explanation(weft_ep* ep, weft_explain_params params) {
        params.struct_size = sizeof(params);
        create(weft_ep_explain, ep, &params);
    }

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
        for (;;) {
            if (Explanation explanation(get(), params); explanation) {
                return explanation;
            }
            wrap::checked(weft_worker_wait(worker_, 1));
        }
    }

private:
    weft_worker* worker_ = nullptr;
};

} // namespace api_v1
} // namespace weft

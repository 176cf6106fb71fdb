// One side of a conversation, on the public API alone: a context whose log is kept, one worker, and
// the steps that tests repeat. A step that goes wrong fails the test at the caller's line.
//
// WEFT_TRANSPORTS in the environment forces transports on every side that does not set its own.
#pragma once

#include "support/buffer.hpp"
#include "support/processes.hpp"

#include <weft/weft.h>

#include <deque>
#include <mutex>
#include <string_view>
#include <utility>

namespace weft::test {

using WorkerAddress = std::array<std::uint8_t, WEFT_ADDRESS_SIZE>;

struct Setup {
    /// For example {{"STRICT", "y"}}.
    std::vector<std::pair<std::string, std::string>> settings = {};
    std::uint32_t worker_flags = 0;
    std::size_t cq_capacity = 0;
};

/// Whether the environment leaves Weft this transport, and whether it limits them at all.
bool transport_allowed(std::string_view name);
bool transports_forced();

/// Skips the test unless the transport is allowed, and, if it stays within a host, can be of use.
void need_transport(std::string_view name);

/// Gives `params` its size: `sized(weft_op_params{.flags = WEFT_SILENT})`.
template <typename Params>
Params sized(Params params = {}) {
    params.struct_size = sizeof params;
    return params;
}

/// A completion entry that keeps its message; or what a call that failed at once said.
struct Entry : weft_completion {
    std::string text;
};

/// A weft_candidate that keeps its strings.
struct Way {
    std::string protocol;
    std::string transport;
    std::string reason;
    double predicted_us;
    std::uint32_t flags;
    std::uint64_t wins_from;
    std::uint64_t wins_to;

    [[nodiscard]] bool direct() const { return (flags & WEFT_CANDIDATE_DIRECT) != 0; }
};

/// Selects counters. An empty field stands for any.
struct Path {
    std::string_view operation = {};
    std::string_view protocol = {};
    std::string_view transport = {};
};

struct Total {
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;
};

/// A registered buffer. Its last copy deregisters, unless the test has taken `*region`.
struct Window : Buffer {
    weft_key key;
    std::shared_ptr<weft_region*> region;

    [[nodiscard]] weft_region* take_region() const { return std::exchange(*region, nullptr); }
};

void check_ok(int status, const char* call, Where where = {});
void check_error(int status, weft_status expected, std::string_view part, Where where = {});
void check_error(const Entry& entry, weft_status expected, std::string_view part, Where where = {});

class Side {
public:
    using Call = std::function<weft_status()>;

    explicit Side(const Setup& setup = {}, Where where = {});
    Side(const Side&) = delete;
    Side& operator=(const Side&) = delete;
    ~Side();

    /// A test that destroys one of these itself sets it to null.
    weft_context* context = nullptr;
    weft_worker* worker = nullptr;

    /// Other workers in this process, which every wait here polls too.
    std::vector<weft_worker*> neighbours;

    [[nodiscard]] weft_cq* cq() const { return weft_worker_cq(worker); }
    [[nodiscard]] WorkerAddress address() const;
    weft_ep* connect(const WorkerAddress& address, weft_cq* cq = nullptr, Where where = {}) const;

    /// These must not outlive the context.
    [[nodiscard]] Buffer buffer(weft_memory_kind kind, std::size_t size,
                                Placement placement = {}) const;
    [[nodiscard]] Window expose(const Buffer& buffer, std::uint32_t flags = 0,
                                Where where = {}) const;
    /// A new buffer, filled with the pattern `seed` and registered.
    [[nodiscard]] Window window(weft_memory_kind kind, std::size_t size, std::uint64_t seed,
                                std::uint32_t flags = 0, Where where = {}) const;

    /// Makes progress, or sleeps for a moment if there is none to make. It takes no entry.
    void poll() const;
    void poll_for(std::chrono::milliseconds time) const;
    void poll_until(const std::function<bool()>& done, const std::string& what,
                    Where where = {}) const;

    /// Repeats a call while it returns WEFT_AGAIN. Entries that it has to take are kept for `next`.
    weft_status retry(const Call& call, Where where = {});
    /// The same for a call that must be accepted.
    void post(const Call& call, Where where = {});
    /// How an operation ends, be it at posting or in the next entry.
    Entry outcome(const Call& call, Where where = {});

    /// The next entry on the worker's own queue, or on another.
    Entry next(weft_cq* queue = nullptr, Where where = {});
    /// The next entry, which must be a success of this operation.
    Entry expect(weft_op op, weft_cq* queue = nullptr, Where where = {});
    /// Polls for a while, in which no entry may come.
    void expect_nothing(std::chrono::milliseconds time = 20ms, Where where = {});

    /// Each posts one operation and expects its entry. After `put` the data is at the target.
    void put(weft_ep* ep, const void* buffer, std::size_t length, weft_key key,
             std::uint64_t offset = 0, Where where = {});
    void get(weft_ep* ep, void* buffer, std::size_t length, weft_key key, std::uint64_t offset = 0,
             Where where = {});
    void flush(weft_ep* ep, Where where = {});
    void prepare(weft_ep* ep, const std::vector<weft_key>& keys = {}, Where where = {});

    /// The candidates, with the chosen one first. `struct_size` need not be set.
    std::vector<Way> explain(weft_ep* ep, weft_explain_params params, Where where = {});

    [[nodiscard]] Total counted(const Path& path = {}) const;

    /// The lines logged so far that contain `part`.
    [[nodiscard]] std::vector<std::string> logged(std::string_view part = {}) const;

private:
    static void keep_line(void* side, weft_log_level level, const char* line);
    void take_entries();

    std::deque<Entry> taken_;
    mutable std::mutex log_mutex_;
    std::vector<std::string> log_;
};

} // namespace weft::test

/// For a call that must return WEFT_OK, or a count.
#define CHECK_OK(...) ::weft::test::check_ok((__VA_ARGS__), #__VA_ARGS__)
/// For a call's status, or an Entry: it must be this error, with `part` in its text.
#define CHECK_ERROR(result, status, part) ::weft::test::check_error((result), (status), (part))
/// Makes a Side::Call: `side.post(CALL(weft_ep_fence(ep)))`.
#define CALL(...) [&] { return __VA_ARGS__; }

#include "support/side.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace weft::test {
namespace {

/// Tests talk over loopback only, unless whoever made their namespaces names other interfaces.
const bool confined = setenv("WEFT_TCP_INTERFACES", "lo", processes_share_host() ? 1 : 0) == 0;

std::string forced_list() {
    const char* list = std::getenv("WEFT_TRANSPORTS");
    return list == nullptr || *list == '\0' ? "all" : list;
}

Entry keep(const weft_completion& completion) {
    Entry entry{completion, completion.error != nullptr ? completion.error : ""};
    entry.error = nullptr;
    return entry;
}

Entry refusal(int status) {
    Entry entry{};
    entry.status = static_cast<weft_status>(status);
    entry.text = status < WEFT_AGAIN ? weft_last_error() : "";
    return entry;
}

std::string describe(const Entry& entry) {
    const char* op = weft_op_name(entry.op);
    return std::string(op != nullptr ? op : "the call") + " gave \"" +
           weft_status_string(entry.status) + "\" (" + entry.text + ')';
}

bool matches(std::string_view wanted, const char* name) {
    return wanted.empty() || wanted == name;
}

} // namespace

bool transports_forced() {
    return forced_list() != "all";
}

bool transport_allowed(std::string_view name) {
    const std::string list = forced_list();
    const bool negated = list.starts_with('^');
    const bool named =
        (',' + list.substr(negated ? 1 : 0) + ',').find(',' + std::string(name) + ',') !=
        std::string::npos;
    return list == "all" || named != negated;
}

void need_transport(std::string_view name) {
    if (!transport_allowed(name)) {
        skip("needs " + std::string(name) + ", and WEFT_TRANSPORTS is " + forced_list());
    }
    if (!processes_share_host() && (name == "shm" || name == "cma" || name == "cuda_ipc")) {
        skip("needs " + std::string(name) + ", and the processes share no host");
    }
}

void check_ok(int status, const char* call, Where where) {
    if (status < 0) {
        where.blame(std::string(call) + ": " + describe(refusal(status)));
    }
}

void check_error(int status, weft_status expected, std::string_view part, Where where) {
    check_error(refusal(status), expected, part, where);
}

void check_error(const Entry& entry, weft_status expected, std::string_view part, Where where) {
    if (entry.status != expected || entry.text.empty() ||
        entry.text.find(part) == std::string::npos) {
        where.blame(describe(entry) + ", not \"" + weft_status_string(expected) + "\" (..." +
                    std::string(part) + "...)");
    }
    if (entry.length != 0 && expected != WEFT_ERR_TRUNCATED) {
        where.blame(describe(entry) + " with a length of " + show(entry.length));
    }
}

Side::Side(const Setup& setup, Where where) {
    CHECK(confined);
    std::vector<weft_setting> settings;
    settings.reserve(setup.settings.size());
    for (const auto& [name, value] : setup.settings) {
        settings.push_back({name.c_str(), value.c_str()});
    }
    const auto context_params = sized(weft_context_params{.settings = settings.data(),
                                                          .setting_count = settings.size(),
                                                          .setting_size = sizeof(weft_setting),
                                                          .log = keep_line,
                                                          .log_argument = this});
    check_ok(weft_context_create(&context_params, &context), "weft_context_create", where);
    const auto worker_params =
        sized(weft_worker_params{.flags = setup.worker_flags, .cq_capacity = setup.cq_capacity});
    check_ok(weft_worker_create(context, &worker_params, &worker), "weft_worker_create", where);
}

Side::~Side() {
    if (context != nullptr) {
        CHECK_OK(weft_context_destroy(context));
    }
}

void Side::keep_line(void* side, weft_log_level /*level*/, const char* line) {
    auto& self = *static_cast<Side*>(side);
    const std::lock_guard lock(self.log_mutex_);
    self.log_.emplace_back(line);
    if (std::getenv("WEFT_LOG") != nullptr) {
        std::fprintf(stderr, "# %s\n", line);
    }
}

std::vector<std::string> Side::logged(std::string_view part) const {
    const std::lock_guard lock(log_mutex_);
    std::vector<std::string> lines = log_;
    std::erase_if(lines,
                  [&](const std::string& line) { return line.find(part) == std::string::npos; });
    return lines;
}

WorkerAddress Side::address() const {
    WorkerAddress address{};
    std::size_t length = address.size();
    CHECK_OK(weft_worker_address(worker, address.data(), &length));
    CHECK_EQUAL(length, address.size());
    return address;
}

weft_ep* Side::connect(const WorkerAddress& address, weft_cq* cq, Where where) const {
    const auto params = sized(weft_ep_params{.cq = cq});
    weft_ep* ep = nullptr;
    check_ok(weft_ep_create(worker, address.data(), address.size(), &params, &ep), "weft_ep_create",
             where);
    return ep;
}

Buffer Side::buffer(weft_memory_kind kind, std::size_t size, Placement placement) const {
    if (kind != WEFT_MEMORY_SHARED) {
        return {kind, size, placement};
    }
    void* memory = nullptr;
    CHECK_OK(weft_mem_alloc(context, size + 2 * Buffer::guard, nullptr, &memory));
    const auto release = [this](void* old) {
        if (context != nullptr) {
            CHECK_OK(weft_mem_free(context, old));
        }
    };
    return {kind, size, std::shared_ptr<void>(memory, release)};
}

Window Side::expose(const Buffer& buffer, std::uint32_t flags, Where where) const {
    const auto params = sized(weft_region_params{.flags = flags});
    weft_region* region = nullptr;
    check_ok(weft_region_register(context, buffer.data(), buffer.size(), &params, &region),
             "weft_region_register", where);
    const auto release = [this](weft_region** old) {
        if (context != nullptr && *old != nullptr) {
            CHECK_OK(weft_region_deregister(*old, nullptr));
        }
        delete old;
    };
    return {buffer, weft_region_key(region), {new weft_region*(region), release}};
}

Window Side::window(weft_memory_kind kind, std::size_t size, std::uint64_t seed,
                    std::uint32_t flags, Where where) const {
    const Buffer made = buffer(kind, size);
    made.fill(seed);
    return expose(made, flags, where);
}

void Side::poll() const {
    int work = worker == nullptr ? 0 : weft_worker_progress(worker);
    CHECK_OK(work);
    for (weft_worker* neighbour : neighbours) {
        work += weft_worker_progress(neighbour);
    }
    if (work > 0) {
        return;
    }
    if (worker != nullptr && neighbours.empty()) {
        const auto start = std::chrono::steady_clock::now();
        CHECK_OK(weft_worker_wait(worker, 1));
        // An unread entry ends every wait at once, and spinning would starve the peer.
        if (std::chrono::steady_clock::now() - start < 2us) {
            std::this_thread::yield();
        }
    } else {
        std::this_thread::sleep_for(20us);
    }
}

void Side::poll_for(std::chrono::milliseconds time) const {
    const auto end = std::chrono::steady_clock::now() + time;
    do {
        poll();
    } while (std::chrono::steady_clock::now() < end);
}

void Side::poll_until(const std::function<bool()>& done, const std::string& what,
                      Where where) const {
    wait_until(
        done, what, [this] { poll(); }, where);
}

void Side::take_entries() {
    std::array<weft_completion, 64> entries{};
    const int count = weft_cq_poll(cq(), entries.data(), entries.size(), sizeof entries[0]);
    CHECK_OK(count);
    std::transform(entries.begin(), entries.begin() + count, std::back_inserter(taken_), keep);
}

weft_status Side::retry(const Call& call, Where where) {
    weft_status status = call();
    if (status == WEFT_AGAIN) {
        const auto try_again = [&] {
            take_entries();
            status = call();
            return status != WEFT_AGAIN;
        };
        poll_until(try_again, "a call to be accepted", where);
    }
    return status;
}

void Side::post(const Call& call, Where where) {
    check_ok(retry(call, where), "posting", where);
}

Entry Side::outcome(const Call& call, Where where) {
    const weft_status status = retry(call, where);
    return status == WEFT_OK ? next(nullptr, where) : refusal(status);
}

Entry Side::next(weft_cq* queue, Where where) {
    if ((queue == nullptr || queue == cq()) && !taken_.empty()) {
        Entry entry = std::move(taken_.front());
        taken_.pop_front();
        return entry;
    }
    weft_completion entry{};
    const auto take_one = [&] {
        const int count = weft_cq_poll(queue != nullptr ? queue : cq(), &entry, 1, sizeof entry);
        check_ok(count, "weft_cq_poll", where);
        return count == 1;
    };
    poll_until(take_one, "a completion entry", where);
    return keep(entry);
}

Entry Side::expect(weft_op op, weft_cq* queue, Where where) {
    Entry entry = next(queue, where);
    if (entry.op != op || entry.status != WEFT_OK) {
        where.blame(std::string("expected a successful ") + weft_op_name(op) + ", but " +
                    describe(entry));
    }
    return entry;
}

void Side::expect_nothing(std::chrono::milliseconds time, Where where) {
    poll_for(time);
    take_entries();
    if (!taken_.empty()) {
        where.blame("expected no entry, but " + describe(taken_.front()));
    }
}

void Side::put(weft_ep* ep, const void* buffer, std::size_t length, weft_key key,
               std::uint64_t offset, Where where) {
    post(CALL(weft_put(ep, buffer, length, key, offset, nullptr)), where);
    CHECK_EQUAL(expect(WEFT_OP_PUT, nullptr, where).length, length);
    flush(ep, where);
}

void Side::get(weft_ep* ep, void* buffer, std::size_t length, weft_key key, std::uint64_t offset,
               Where where) {
    post(CALL(weft_get(ep, buffer, length, key, offset, nullptr)), where);
    CHECK_EQUAL(expect(WEFT_OP_GET, nullptr, where).length, length);
}

void Side::flush(weft_ep* ep, Where where) {
    post(CALL(weft_ep_flush(ep, nullptr)), where);
    expect(WEFT_OP_FLUSH, nullptr, where);
}

void Side::prepare(weft_ep* ep, const std::vector<weft_key>& keys, Where where) {
    post(CALL(weft_ep_prepare(ep, keys.data(), keys.size(), nullptr)), where);
    expect(WEFT_OP_PREPARE, nullptr, where);
}

std::vector<Way> Side::explain(weft_ep* ep, weft_explain_params params, Where where) {
    params = sized(params);
    weft_explanation* explanation = nullptr;
    post(CALL(weft_ep_explain(ep, &params, &explanation)), where);
    std::array<weft_candidate, 128> candidates{};
    const int count = weft_explanation_candidates(explanation, candidates.data(), candidates.size(),
                                                  sizeof candidates[0]);
    CHECK(count > 0 && static_cast<std::size_t>(count) <= candidates.size());
    std::vector<Way> ways;
    std::transform(candidates.begin(), candidates.begin() + count, std::back_inserter(ways),
                   [](const weft_candidate& one) {
                       return Way{one.protocol,     one.transport, one.reason ? one.reason : "",
                                  one.predicted_us, one.flags,     one.wins_from,
                                  one.wins_to};
                   });
    CHECK_OK(weft_explanation_destroy(explanation));
    return ways;
}

Total Side::counted(const Path& path) const {
    std::array<weft_counter, 256> counters{};
    const int count =
        weft_worker_counters(worker, counters.data(), counters.size(), sizeof counters[0]);
    CHECK(count >= 0 && static_cast<std::size_t>(count) <= counters.size());
    Total total;
    std::for_each_n(counters.begin(), count, [&](const weft_counter& counter) {
        if (matches(path.operation, counter.operation) &&
            matches(path.protocol, counter.protocol) &&
            matches(path.transport, counter.transport)) {
            total.count += counter.count;
            total.bytes += counter.bytes;
        }
    });
    return total;
}

} // namespace weft::test

// A caller's mistake gets an error that names it, and leaves the worker usable. Wrong keys and
// ranges are in region_test.cpp.
#include "api/scenario.hpp"

#include <cstdlib>
#include <cstring>
#include <set>

using namespace weft::test;

namespace {

/// A worker that is its own peer. When it goes, it shows that nothing has changed and all works.
struct Loop : Side {
    Loop() { prepare(ep, {key}); }
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;
    ~Loop() {
        expect_nothing(1ms);
        memory.check_all(1);
        round_trip(*this, ep, key);
    }

    Window memory = window(WEFT_MEMORY_HOST, 8 * kib, 1);
    weft_key key = memory.key;
    weft_ep* ep = connect(address());
    std::array<char, 8 * kib> bytes{};
};

template <typename Handle>
using Calls = std::vector<std::function<int(Handle*)>>;

/// Null, handles of other types, and memory that never was a handle.
template <typename Handle>
void check_bad_handles(const Loop& loop, const char* name, const Calls<Handle>& calls) {
    alignas(64) std::array<char, 512> zeroes{};
    const std::array<void*, 6> others = {loop.context, loop.worker,         loop.ep,
                                         loop.cq(),    *loop.memory.region, zeroes.data()};
    const std::array<std::string_view, 6> names = {"context",          "worker", "endpoint",
                                                   "completion queue", "region", ""};
    for (std::size_t call = 0; call < calls.size(); ++call) {
        set_subject(show(name) + " call " + show(call));
        CHECK_ERROR(calls[call](nullptr), WEFT_ERR_INVALID_HANDLE, show(name) + " handle is null");
        for (std::size_t other = 0; other < others.size(); ++other) {
            if (names[other] != name) {
                CHECK_ERROR(calls[call](static_cast<Handle*>(others[other])),
                            WEFT_ERR_INVALID_HANDLE, name);
            }
        }
    }
}

/// For the calls that tell of a bad handle by returning nothing.
template <typename Value>
int status_of(Value value) {
    return value ? WEFT_OK : WEFT_ERR_INVALID_HANDLE;
}

/// `call` takes a `Params`, and succeeds with all defaults.
template <typename Params>
void check_struct_rules(const std::function<int(const Params*)>& call, Where where = {}) {
    struct {
        Params params;
        std::uint64_t later_field;
    } newer{};
    Params& params = newer.params;
    check_error(call(&params), WEFT_ERR_INVALID_ARGUMENT, "struct_size", where);
    params.struct_size = UINT32_MAX;
    check_error(call(&params), WEFT_ERR_INVALID_ARGUMENT, "size", where);
    params.struct_size = sizeof params;
    params.flags = 1U << 30U;
    check_error(call(&params), WEFT_ERR_INVALID_ARGUMENT, "0x40000000", where);

    // A program that was built against later headers works until it uses what they add.
    params.flags = 0;
    params.struct_size = sizeof newer;
    check_ok(call(&params), "a longer struct", where);
    newer.later_field = 1;
    check_error(call(&params), WEFT_ERR_UNSUPPORTED, "later", where);

    // Of an earlier program's, nothing is read beyond its end.
    std::memset(&newer, 0xff, sizeof newer);
    params.struct_size = 8;
    params.flags = 0;
    check_ok(call(&params), "a shorter struct", where);
}

weft_status create_with(const char* name, const char* value) {
    const weft_setting setting{name, value};
    const auto params = sized(weft_context_params{
        .settings = &setting, .setting_count = 1, .setting_size = sizeof setting});
    auto* context = reinterpret_cast<weft_context*>(1);
    const weft_status status = weft_context_create(&params, &context);
    CHECK_EQUAL(context == nullptr, status != WEFT_OK);
    return status == WEFT_OK ? weft_context_destroy(context) : status;
}

} // namespace

#define WITH(...) [&](auto* handle) -> int { return __VA_ARGS__; }

WEFT_TEST(bad_handles_are_refused) {
    Loop loop;
    void* bytes = loop.bytes.data();
    void* pointer = nullptr;
    weft_worker* worker = nullptr;
    weft_region* region = nullptr;
    weft_cq* cq = nullptr;
    weft_ep* ep = nullptr;
    weft_explanation* explanation = nullptr;
    weft_completion entry{};
    const weft_segment segment{bytes, loop.key, 0, 8};
    const WorkerAddress address = loop.address();
    std::size_t length = address.size();
    int fd = 0;
    check_bad_handles<weft_context>(
        loop, "context",
        {WITH(weft_context_destroy(handle)), WITH(weft_worker_create(handle, nullptr, &worker)),
         WITH(weft_mem_alloc(handle, 8, nullptr, &pointer)), WITH(weft_mem_free(handle, bytes)),
         WITH(weft_mem_query(handle, bytes, nullptr, nullptr)),
         WITH(weft_mem_copy(handle, bytes, &fd, 1)),
         WITH(weft_region_register(handle, bytes, 8, nullptr, &region)),
         WITH(weft_context_settings(handle, nullptr, 0, 0)),
         WITH(weft_context_transports(handle, nullptr, 0, 0))});
    check_bad_handles<weft_worker>(
        loop, "worker",
        {WITH(weft_worker_destroy(handle)), WITH(weft_worker_address(handle, bytes, &length)),
         WITH(status_of(weft_worker_cq(handle))), WITH(weft_worker_progress(handle)),
         WITH(weft_worker_wait(handle, -1)), WITH(weft_worker_fd(handle, &fd)),
         WITH(weft_worker_arm(handle)), WITH(weft_worker_wake(handle)),
         WITH(weft_cq_create(handle, nullptr, &cq)),
         WITH(weft_ep_create(handle, address.data(), address.size(), nullptr, &ep)),
         WITH(weft_ep_create_for_peer(handle, 1, nullptr, &ep)),
         WITH(weft_worker_flush(handle, nullptr)),
         WITH(weft_worker_counters(handle, nullptr, 0, 0))});
    check_bad_handles<weft_ep>(loop, "endpoint",
                               {WITH(weft_ep_destroy(handle)),
                                WITH(status_of(weft_ep_peer(handle))),
                                WITH(weft_ep_prepare(handle, nullptr, 0, nullptr)),
                                WITH(weft_put(handle, bytes, 8, loop.key, 0, nullptr)),
                                WITH(weft_get(handle, bytes, 8, loop.key, 0, nullptr)),
                                WITH(weft_put_batch(handle, &segment, 1, sizeof segment, nullptr)),
                                WITH(weft_get_batch(handle, &segment, 1, sizeof segment, nullptr)),
                                WITH(weft_ep_fence(handle)), WITH(weft_ep_flush(handle, nullptr)),
                                WITH(weft_ep_explain(handle, nullptr, &explanation))});
    check_bad_handles<weft_cq>(loop, "completion queue",
                               {WITH(weft_cq_destroy(handle)),
                                WITH(weft_cq_poll(handle, &entry, 1, sizeof entry)),
                                WITH(weft_cq_wait(handle, &entry, 1, sizeof entry, -1))});
    check_bad_handles<weft_region>(
        loop, "region",
        {WITH(status_of(weft_region_key(handle))), WITH(weft_region_deregister(handle, nullptr))});
    check_bad_handles<weft_explanation>(loop, "explanation",
                                        {WITH(weft_explanation_candidates(handle, nullptr, 0, 0)),
                                         WITH(status_of(weft_explanation_text(handle))),
                                         WITH(weft_explanation_destroy(handle))});
}

WEFT_TEST(handles_of_another_worker_or_context_are_refused) {
    Loop loop;
    const Loop stranger;
    weft_worker* sibling = nullptr;
    CHECK_OK(weft_worker_create(loop.context, nullptr, &sibling));
    const WorkerAddress address = loop.address();
    weft_ep* ep = nullptr;
    for (weft_cq* foreign : {stranger.cq(), weft_worker_cq(sibling)}) {
        const auto params = sized(weft_op_params{.cq = foreign});
        const auto ep_params = sized(weft_ep_params{.cq = foreign});
        CHECK_ERROR(weft_put(loop.ep, loop.bytes.data(), 8, loop.key, 0, &params),
                    WEFT_ERR_INVALID_HANDLE, "another worker");
        CHECK_ERROR(weft_worker_flush(loop.worker, &params), WEFT_ERR_INVALID_HANDLE,
                    "another worker");
        CHECK_ERROR(weft_ep_create(loop.worker, address.data(), address.size(), &ep_params, &ep),
                    WEFT_ERR_INVALID_HANDLE, "another worker");
    }
    auto params = sized(weft_op_params{.region = *stranger.memory.region});
    CHECK_ERROR(weft_put(loop.ep, stranger.memory.data() + 1, 8, loop.key, 0, &params),
                WEFT_ERR_INVALID_HANDLE, "another context");
    params = sized(weft_op_params{.cq = stranger.cq()});
    CHECK_ERROR(weft_region_deregister(*loop.memory.region, &params), WEFT_ERR_INVALID_HANDLE,
                "another context");
    const Buffer shared = stranger.buffer(WEFT_MEMORY_SHARED, 8);
    CHECK_ERROR(weft_mem_free(loop.context, shared.data() - Buffer::guard),
                WEFT_ERR_INVALID_ARGUMENT, "this context");
    for (const weft_peer_id unknown : {weft_peer_id{0}, weft_ep_peer(loop.ep) + 1, UINT64_MAX}) {
        CHECK_ERROR(weft_ep_create_for_peer(loop.worker, unknown, nullptr, &ep), WEFT_ERR_PEER_LOST,
                    "peer");
    }
}

WEFT_TEST(null_pointers_and_impossible_values_are_refused) {
    Loop loop;
    void* bytes = loop.bytes.data();
    void* pointer = nullptr;
    weft_region* region = nullptr;
    weft_ep* ep = nullptr;
    weft_completion entry{};
    const WorkerAddress address = loop.address();
    const weft_segment segment{bytes, loop.key, 0, 8};
    const auto invalid = [](int status, std::string_view part, Where where = {}) {
        check_error(status, WEFT_ERR_INVALID_ARGUMENT, part, where);
    };
    invalid(weft_context_create(nullptr, nullptr), "null");
    invalid(weft_worker_create(loop.context, nullptr, nullptr), "null");
    invalid(weft_worker_address(loop.worker, bytes, nullptr), "null");
    invalid(weft_worker_fd(loop.worker, nullptr), "null");
    invalid(weft_cq_create(loop.worker, nullptr, nullptr), "null");
    invalid(weft_cq_poll(loop.cq(), nullptr, 1, sizeof entry), "null");
    invalid(weft_cq_poll(loop.cq(), &entry, 1, 0), "sizeof");
    invalid(weft_mem_alloc(loop.context, 8, nullptr, nullptr), "null");
    invalid(weft_mem_copy(loop.context, nullptr, bytes, 1), "null");
    invalid(weft_region_register(loop.context, nullptr, 8, nullptr, &region), "null");
    invalid(weft_region_register(loop.context, bytes, 8, nullptr, nullptr), "null");
    invalid(weft_region_register(loop.context, bytes, SIZE_MAX, nullptr, &region), "length");
    invalid(weft_ep_create(loop.worker, nullptr, address.size(), nullptr, &ep), "null");
    invalid(weft_ep_create(loop.worker, address.data(), address.size(), nullptr, nullptr), "null");
    invalid(weft_ep_prepare(loop.ep, nullptr, 1, nullptr), "null");
    invalid(weft_put(loop.ep, nullptr, 8, loop.key, 0, nullptr), "null");
    invalid(weft_get(loop.ep, nullptr, 8, loop.key, 0, nullptr), "null");
    invalid(weft_put_batch(loop.ep, nullptr, 1, sizeof segment, nullptr), "null");
    invalid(weft_put_batch(loop.ep, &segment, 1, 8, nullptr), "sizeof");
    invalid(weft_ep_explain(loop.ep, nullptr, nullptr), "null");
    invalid(weft_worker_counters(loop.worker, nullptr, 1, sizeof(weft_counter)), "null");

    std::size_t room = WEFT_ADDRESS_SIZE - 1;
    invalid(weft_worker_address(loop.worker, bytes, &room), "64 bytes");
    CHECK_EQUAL(room, address.size());
    CHECK_ERROR(weft_put(loop.ep, bytes, SIZE_MAX, loop.key, 0, nullptr), WEFT_ERR_OUT_OF_RANGE,
                "bytes");
    for (const std::size_t huge : {SIZE_MAX, SIZE_MAX / 2, std::size_t{1} << 50U}) {
        CHECK_ERROR(weft_mem_alloc(loop.context, huge, nullptr, &pointer), WEFT_ERR_NO_MEMORY, "");
    }
    const auto no_kind = static_cast<weft_memory_kind>(99);
    const auto memory = sized(weft_mem_params{.memory = no_kind});
    invalid(weft_mem_alloc(loop.context, 8, &memory, &pointer), "99 is not a kind");
    auto params = sized(weft_op_params{.memory = no_kind});
    invalid(weft_put(loop.ep, bytes, 8, loop.key, 0, &params), "99 is not a kind");
    params = sized(weft_op_params{.memory = WEFT_MEMORY_CUDA, .device = -2});
    invalid(weft_put(loop.ep, bytes, 8, loop.key, 0, &params), "ordinal");

    params = with_flags(WEFT_INJECT);
    invalid(weft_put(loop.ep, bytes, WEFT_INJECT_MAX + 1, loop.key, 0, &params), "WEFT_INJECT");
    invalid(weft_get(loop.ep, bytes, 8, loop.key, 0, &params), "WEFT_INJECT");
    invalid(weft_ep_flush(loop.ep, &params), "flags");
    params = with_flags(WEFT_AFTER_STREAM | WEFT_AFTER_EVENT);
    invalid(weft_put(loop.ep, bytes, 8, loop.key, 0, &params), "both");
    CHECK(loop.bytes == decltype(loop.bytes){});
}

WEFT_TEST(asking_for_a_gpu_where_there_is_none_says_so) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    Loop loop;
    for (const weft_memory_kind kind : gpu_kinds) {
        const auto params = sized(weft_mem_params{.memory = kind});
        void* pointer = nullptr;
        CHECK(weft_mem_alloc(loop.context, 8, &params, &pointer) < WEFT_AGAIN);
        CHECK(pointer == nullptr && std::strlen(weft_last_error()) > 30);
    }
    for (const std::uint32_t flag : {WEFT_AFTER_STREAM, WEFT_AFTER_EVENT}) {
        const auto params = with_flags(flag);
        CHECK(loop.outcome(CALL(weft_put(loop.ep, loop.bytes.data(), 8, loop.key, 0, &params)))
                  .status < WEFT_AGAIN);
    }
}

WEFT_TEST(structs_of_other_sizes_and_unknown_flags) {
    Loop loop;
    const WorkerAddress address = loop.address();
    check_struct_rules<weft_context_params>([](const auto* params) {
        weft_context* context = nullptr;
        const weft_status status = weft_context_create(params, &context);
        return status == WEFT_OK ? weft_context_destroy(context) : status;
    });
    weft_worker* worker = nullptr;
    weft_cq* cq = nullptr;
    weft_ep* ep = nullptr;
    weft_region* region = nullptr;
    void* memory = nullptr;
    check_struct_rules<weft_worker_params>(WITH(weft_worker_create(loop.context, handle, &worker)));
    check_struct_rules<weft_cq_params>(WITH(weft_cq_create(loop.worker, handle, &cq)));
    check_struct_rules<weft_ep_params>(
        WITH(weft_ep_create(loop.worker, address.data(), address.size(), handle, &ep)));
    check_struct_rules<weft_mem_params>(WITH(weft_mem_alloc(loop.context, 8, handle, &memory)));
    check_struct_rules<weft_region_params>(
        WITH(weft_region_register(loop.context, memory, 8, handle, &region)));
    check_struct_rules<weft_op_params>(
        WITH(loop.outcome(CALL(weft_get(loop.ep, memory, 8, loop.key, 0, handle))).status));
    check_struct_rules<weft_explain_params>([&](const auto* params) {
        weft_explanation* explanation = nullptr;
        const weft_status status = weft_ep_explain(loop.ep, params, &explanation);
        return status == WEFT_OK ? weft_explanation_destroy(explanation) : status;
    });
}

WEFT_TEST(arrays_of_other_element_sizes) {
    Loop loop;
    struct Longer {
        weft_segment segment;
        std::uint64_t later_field;
    };
    std::array<Longer, 2> segments = {
        {{{loop.bytes.data(), loop.key, 0, 5}, 0}, {{loop.bytes.data() + 5, loop.key, 5, 6}, 0}}};
    const auto get =
        CALL(weft_get_batch(loop.ep, &segments[0].segment, 2, sizeof(Longer), nullptr));
    for (const std::size_t size :
         {offsetof(weft_completion, length), sizeof(weft_completion) + 16}) {
        loop.post(get);
        std::array<weft_completion, 4> room;
        auto* bytes = reinterpret_cast<unsigned char*>(room.data());
        std::memset(bytes, 0xee, sizeof room);
        loop.poll_until([&] { return weft_cq_poll(loop.cq(), room.data(), 2, size) == 1; },
                        "an entry");
        CHECK(room[0].op == WEFT_OP_GET && room[0].status == WEFT_OK);
        CHECK(bytes[size - 1] == 0 && bytes[size] == 0xee);
        CHECK_EQUAL(match_pattern(loop.bytes.data(), 11, 1), 11U);
    }
    segments[1].later_field = 1;
    CHECK_ERROR(get(), WEFT_ERR_UNSUPPORTED, "later");
}

WEFT_TEST(a_cut_or_garbled_address_is_refused) {
    Loop loop;
    const WorkerAddress address = loop.address();
    weft_ep* ep = nullptr;
    std::memcpy(loop.bytes.data(), address.data(), address.size());
    for (std::size_t length = 0; length < 2 * address.size(); ++length) {
        if (length != address.size()) {
            CHECK_ERROR(weft_ep_create(loop.worker, loop.bytes.data(), length, nullptr, &ep),
                        WEFT_ERR_INVALID_ADDRESS, show(length));
        }
    }
    // Creating an endpoint dials nothing, and one that was wrongly made is never used.
    for (std::size_t bit = 0; bit < 8 * address.size(); ++bit) {
        WorkerAddress garbled = address;
        garbled[bit / 8] ^= 1U << bit % 8;
        CHECK_ERROR(weft_ep_create(loop.worker, garbled.data(), garbled.size(), nullptr, &ep),
                    WEFT_ERR_INVALID_ADDRESS, "address");
        CHECK(ep == nullptr);
    }
}

WEFT_TEST(a_bad_setting_fails_by_name) {
    for (const auto& [name, value, part] : std::vector<std::array<const char*, 3>>{
             {"STRICT", "perhaps", "WEFT_STRICT=perhaps"},
             {"weft_spin_time", "5 parsecs", "WEFT_SPIN_TIME"},
             {"MAX_OPERATIONS", "0", "at least 1"},
             {"P2P_LEVEL", "FAR", "LOC, NVL"},
             {"TRANSPORTS", "shmm", "did you mean shm"},
             {"TRANSPORTS", "^all", "no transport"},
             {"CONFIG_FILE", "/no/such/file", "/no/such/file"},
             {"TOPOLOGY_FILE", "/no/such/file", "/no/such/file"}}) {
        CHECK_ERROR(create_with(name, value), WEFT_ERR_INVALID_SETTING, part);
    }
    CHECK_ERROR(create_with("LOG", nullptr), WEFT_ERR_INVALID_ARGUMENT, "null");
    setenv("WEFT_STRICT", "perhaps", 1);
    CHECK_ERROR(create_with("LOG", "warn"), WEFT_ERR_INVALID_SETTING, "environment");
    CHECK_OK(create_with(" strict ", " Yes "));
    unsetenv("WEFT_STRICT");

    const Side side({.settings = {{"WEFT_TRANSPROTS", "shm"}}});
    CHECK_EQUAL(side.logged("did you mean WEFT_TRANSPORTS").size(), 1U);
}

WEFT_TEST(every_status_has_a_text_of_its_own) {
    std::set<std::string> texts;
    for (int status = WEFT_OK; status >= WEFT_ERR_BROKEN; --status) {
        CHECK(texts.insert(weft_status_string(static_cast<weft_status>(status))).second);
    }
    for (const int unknown : {1'000, -1'000, INT32_MIN}) {
        CHECK(!texts.contains(weft_status_string(static_cast<weft_status>(unknown))));
        CHECK(weft_op_name(static_cast<weft_op>(unknown)) == nullptr);
        CHECK(weft_memory_kind_name(static_cast<weft_memory_kind>(unknown)) == nullptr);
    }
}

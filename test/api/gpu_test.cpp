// Weft beside a program's own CUDA code: streams, contexts, allocators, visibility and memory held.
#include "api/scenario.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <thread>

using namespace weft::test;

namespace {

/// Without cuda.h, so that this file builds anywhere.
template <typename... Arguments>
void call_driver(const char* name, Arguments... arguments) {
    void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    CHECK(function != nullptr);
    CHECK_EQUAL(reinterpret_cast<int (*)(Arguments...)>(function)(arguments...), 0);
}

void* current_context() {
    void* context = nullptr;
    call_driver("cuCtxGetCurrent", &context);
    return context;
}

/// As CUDA_VISIBLE_DEVICES takes it.
std::array<char, 48> uuid_of_first_gpu() {
    std::array<unsigned char, 16> bytes{};
    call_driver("cuInit", 0U);
    call_driver("cuDeviceGetUuid_v2", bytes.data(), 0);
    std::array<char, 48> text{"GPU"};
    char* next = text.data() + 3;
    for (std::size_t index = 0; index < bytes.size(); ++index) {
        const bool dash = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
        next += std::snprintf(next, 4, dash ? "-%02x" : "%02x", bytes[index]);
    }
    return text;
}

bool is_all(const Buffer& buffer, unsigned char value) {
    std::vector<unsigned char> bytes(buffer.size());
    buffer.read(0, bytes.data(), bytes.size());
    return std::all_of(bytes.begin(), bytes.end(), [&](auto byte) { return byte == value; });
}

/// Leaves room for what Weft and the driver keep for good: streams, kernels and their stacks.
void await_free_memory(Rank& rank, std::size_t before, Where where = {}) {
    const std::size_t slack = gpu_is_double() ? mib : 32 * mib;
    rank.poll_until([&] { return gpu_free_bytes() + slack >= before; }, "GPU memory to come back",
                    where);
}

void follow_stream(Rank& rank, const Buffer& local, weft_key key, std::uint32_t flag) {
    GpuStream stream;
    const auto after_fill = [&](unsigned char value) {
        stream.fill_later(*local.gpu_buffer(), value, 15ms);
        return sized(weft_op_params{.flags = flag,
                                    .after = flag == WEFT_AFTER_EVENT ? stream.record_event()
                                                                      : stream.handle()});
    };
    local.fill(1);
    weft_op_params params = after_fill(flag);
    rank.post(CALL(weft_put(rank.ep(), local.data(), local.size(), key, 0, &params)));
    rank.expect(WEFT_OP_PUT);
    rank.flush(rank.ep());
    const Buffer landed(WEFT_MEMORY_HOST, local.size());
    rank.get(rank.ep(), landed.data(), landed.size(), key);
    CHECK(is_all(landed, flag));

    // A get that started too early would be overwritten by the fill.
    params = after_fill(0xee);
    rank.post(CALL(weft_get(rank.ep(), local.data(), local.size(), key, 0, &params)));
    rank.expect(WEFT_OP_GET);
    stream.synchronize();
    CHECK(is_all(local, flag));
}

} // namespace

WEFT_TEST(gpu_a_transfer_follows_a_stream_or_an_event) {
    need_gpus();
    run_ranks(2, [](Rank& rank) {
        const Window host = rank.window(WEFT_MEMORY_HOST, 70'001, 0);
        const Window cuda = rank.window(WEFT_MEMORY_CUDA, 70'001, 0);
        const auto keys = rank.exchange(std::array{host.key, cuda.key});
        for (std::size_t index = 0; rank.index() == 0 && index < gpu_kinds.size(); ++index) {
            set_subject(weft_memory_kind_name(gpu_kinds[index]));
            const Buffer local = rank.buffer(gpu_kinds[index], host.size());
            follow_stream(rank, local, keys[index % 2], WEFT_AFTER_STREAM);
            follow_stream(rank, local, keys[1 - index % 2], WEFT_AFTER_EVENT);
        }
        rank.barrier();
    });
}

WEFT_TEST(gpu_host_transfers_make_no_cuda_context) {
    need_gpus();
    run_ranks(2, [](Rank& rank) {
        for (const weft_memory_kind kind : plain_kinds) {
            const Window window = rank.window(kind, mib, 0);
            round_trip(rank, rank.ep(), rank.exchange(window.key), mib);
            rank.barrier();
        }
        CHECK(!gpu_context_exists());
        // Not even to reach a peer's GPU memory.
        if (rank.index() == 1) {
            const Window window = rank.window(WEFT_MEMORY_CUDA, mib, 0);
            CHECK(gpu_context_exists());
            rank.send(0, window.key);
            rank.barrier();
        } else {
            round_trip(rank, rank.ep(), rank.receive<weft_key>(1), mib);
            CHECK(!gpu_context_exists());
            rank.barrier();
        }
    });
}

WEFT_TEST(gpu_a_thread_without_a_context_posts_and_polls) {
    need_gpus();
    run_ranks(2, [](Rank& rank) {
        for (const weft_memory_kind kind : gpu_kinds) {
            set_subject(weft_memory_kind_name(kind));
            const Window source = rank.window(kind, 300'001, rank.index());
            const Window target = rank.window(kind, source.size(), 8);
            const Buffer back = rank.buffer(WEFT_MEMORY_CUDA, source.size());
            const weft_key key = rank.exchange(target.key);
            std::thread([&] {
                rank.put(rank.ep(), source.data(), source.size(), key);
                rank.get(rank.ep(), back.data(), back.size(), key);
                rank.barrier();
                CHECK(current_context() == nullptr);
            }).join();
            target.check_all(rank.other());
            back.check_all(rank.index());
        }
    });
}

WEFT_TEST(gpu_is_named_by_index_by_uuid_or_not_at_all) {
    need_gpus();
    run_processes(3, [](Process& process) {
        if (process.index() == 0) {
            setenv("CUDA_VISIBLE_DEVICES", "0", 0);
            process.send(1, uuid_of_first_gpu());
        } else {
            setenv("CUDA_VISIBLE_DEVICES",
                   process.index() == 1 ? process.receive<std::array<char, 48>>(0).data() : "", 1);
        }
        Rank rank(process);
        const weft_memory_kind kind = rank.index() == 2 ? WEFT_MEMORY_HOST : WEFT_MEMORY_CUDA;
        const Window window = rank.window(kind, 4 * mib, rank.index());
        const Buffer local = rank.buffer(kind, window.size());
        for (const int step : {1, 2}) {
            const int peer = (rank.index() + step) % 3;
            rank.send((rank.index() + 3 - step) % 3, window.key);
            const auto key = rank.receive<weft_key>(peer);
            rank.get(rank.ep(peer), local.data(), local.size(), key);
            local.check_all(peer);
            rank.put(rank.ep(peer), local.data(), local.size(), key);
            const Way way = chosen(rank, rank.ep(peer), local.data(), key, local.size());
            if (rank.index() == 2) {
                CHECK_EQUAL(way.protocol, "emulated");
                CHECK(rank.counted({.protocol = "emulated"}).bytes >= 2 * local.size());
            } else if (peer != 2 && transport_allowed("cuda_ipc") && processes_share_host()) {
                CHECK_EQUAL(way.transport, "cuda_ipc");
            }
        }
        rank.barrier();
        window.check_all(rank.index());
    });
}

WEFT_TEST(gpu_pointers_are_known_whenever_they_were_made) {
    need_gpus();
    run_processes(2, [](Process& process) {
        // One side makes its memory before Weft starts, and the other after.
        std::optional<Rank> late;
        if (process.index() == 1) {
            late.emplace(process);
        }
        std::vector<Buffer> buffers;
        for (const weft_memory_kind kind : gpu_kinds) {
            buffers.emplace_back(kind, 50'000).fill(process.index());
        }
        Rank& rank = late ? *late : late.emplace(process);
        Rank bare(process, {.settings = {{"TRANSPORTS", "^cuda_copy,cuda_ipc"}}});
        for (Rank* side : {&rank, &bare}) {
            for (const Buffer& buffer : buffers) {
                weft_memory_kind kind{};
                std::int32_t device = 9;
                CHECK_OK(weft_mem_query(side->context, buffer.data() + 1'001, &kind, &device));
                CHECK_EQUAL(kind, buffer.kind());
                CHECK_EQUAL(device, kind == WEFT_MEMORY_PINNED ? -1 : 0);
                buffer.fill(process.index());
                const Window window = side->expose(buffer);
                const weft_key key = side->exchange(window.key);
                side->put(side->ep(), buffer.data() + 1'001, 9'999, key, 30'003);
                side->barrier();
                buffer.check_all(process.index(),
                                 {{30'003, 9'999, std::uint64_t(process.other()), 1'001}});
            }
        }
        CHECK_EQUAL(bare.counted({.transport = "cuda_ipc"}).count, 0U);
    });
}

WEFT_TEST(gpu_each_allocator_is_direct_or_through_its_owner_with_a_warning) {
    need_gpus();
    need_transport("cuda_ipc");
    need_transport("shm");
    run_processes(2, [](Process& process) {
        Rank rank(process);
        Rank strict(process, {.settings = {{"STRICT", "y"}}});
        const Buffer local = rank.buffer(WEFT_MEMORY_CUDA, 4 * mib);
        for (const auto& [kind, exportable] : {std::pair{WEFT_MEMORY_CUDA, true},
                                               {WEFT_MEMORY_CUDA_VMM, true},
                                               {WEFT_MEMORY_CUDA_POOL, true},
                                               {WEFT_MEMORY_CUDA_VMM, false},
                                               {WEFT_MEMORY_CUDA_POOL, false},
                                               {WEFT_MEMORY_CUDA_MANAGED, false}}) {
            const std::string name = weft_memory_kind_name(kind);
            set_subject(name + (exportable ? ", exportable" : ""));
            const Window window =
                rank.expose(rank.buffer(kind, 4 * mib, {.exportable = exportable}));
            const Window same = strict.expose(window);
            const auto keys = rank.exchange(std::array{window.key, same.key});
            local.fill(kind);
            for (int time = 0; time < 2; ++time) {
                rank.put(rank.ep(), local.data(), local.size(), keys[0]);
            }
            const Way way = chosen(rank, rank.ep(), local.data(), keys[0], local.size());
            CHECK_EQUAL(way.transport, "cuda_ipc");
            CHECK_EQUAL(way.protocol, exportable ? "zcopy" : "read");
            CHECK_EQUAL(way.direct(), exportable);
            CHECK_EQUAL(rank.logged("to " + name + " memory").size(), exportable ? 0U : 1U);
            rank.barrier();
            window.check_all(kind);
            const Entry entry = strict.outcome(
                CALL(weft_put(strict.ep(), local.data(), local.size(), keys[1], 0, nullptr)));
            CHECK_EQUAL(entry.status, exportable ? WEFT_OK : WEFT_ERR_SLOW_PATH);
            strict.barrier();
        }
        CHECK_EQUAL(rank.counted({.transport = "tcp"}).count, 0U);
    });
}

WEFT_TEST(gpu_weft_allocates_each_kind_and_copies_between_them) {
    need_gpus();
    run_ranks(1, [](Rank& rank) {
        constexpr std::size_t size = 100'001;
        const Buffer host = rank.buffer(WEFT_MEMORY_HOST, size);
        host.fill(1);
        void* previous = host.data();
        for (const weft_memory_kind kind : gpu_kinds) {
            const auto params = sized(weft_mem_params{.memory = kind});
            void* memory = nullptr;
            CHECK_OK(weft_mem_alloc(rank.context, size, &params, &memory));
            weft_memory_kind found{};
            CHECK_OK(weft_mem_query(rank.context, memory, &found, nullptr));
            CHECK_EQUAL(found, kind);
            CHECK_OK(weft_mem_copy(rank.context, memory, previous, size));
            CHECK_OK(weft_mem_free(rank.context, previous == host.data() ? nullptr : previous));
            previous = memory;
        }
        host.fill(2);
        CHECK_OK(weft_mem_copy(rank.context, host.data(), previous, size));
        host.check_all(1);

        const Window cuda = rank.window(WEFT_MEMORY_CUDA, size, 3);
        const auto inject = with_flags(WEFT_INJECT);
        CHECK_ERROR(rank.outcome(CALL(weft_put(rank.ep(0), previous, 8, cuda.key, 0, &inject))),
                    WEFT_ERR_INVALID_ARGUMENT, "host memory");
        CHECK_ERROR(rank.outcome(CALL(weft_get(rank.ep(0), cuda.data(), gib, cuda.key, 0, {}))),
                    WEFT_ERR_OUT_OF_RANGE, "");
        const auto far = sized(weft_mem_params{.memory = WEFT_MEMORY_CUDA, .device = 999});
        CHECK(weft_mem_alloc(rank.context, size, &far, &previous) < WEFT_AGAIN);
        CHECK_CONTAINS(weft_last_error(), "999");
        cuda.check_all(3);
    });
}

WEFT_TEST_WITHIN(gpu_memory_that_comes_and_goes_is_fresh_and_not_held, 120) {
    need_gpus();
    run_ranks(2, [](Rank& rank) {
        // The double's memory is the host's, and every page of it costs a fault.
        const std::size_t unit = gpu_is_double() ? 512 * kib : 64 * mib;
        const std::size_t rounds = gpu_is_double() ? 40 : 200;
        const bool staged = !transport_allowed("cuda_ipc") || !processes_share_host();
        std::size_t before = 0;
        for (std::size_t round = 0; round <= rounds; ++round) {
            const std::size_t size = (1 + round * 5 % 8) * unit;
            const Patch end{size - 4 * kib, 4 * kib, round};
            {
                const Window window = rank.expose(rank.buffer(WEFT_MEMORY_CUDA, size));
                if (rank.index() == 1) {
                    window.fill(end);
                    rank.send(0, window.key);
                } else {
                    const std::size_t skipped = staged ? size - 512 * kib : 0;
                    const auto key = rank.receive<weft_key>(1);
                    rank.get(rank.ep(), window.data() + skipped, size - skipped, key, skipped);
                    window.check(end);
                }
                rank.barrier();
            }
            if (round == 0) {
                rank.poll_for(100ms);
                rank.barrier();
                before = gpu_free_bytes();
                rank.barrier();
            }
        }
        await_free_memory(rank, before);
        rank.barrier();
    });
}

WEFT_TEST(gpu_a_dead_owners_memory_is_let_go) {
    need_gpus();
    run_ranks(2, {.worker_flags = WEFT_WORKER_PEER_EVENTS}, [](Rank& rank) {
        const std::size_t size = gpu_is_double() ? 64 * mib : 4 * gib;
        const Patch end{size - mib, mib, 1};
        const Buffer local = rank.buffer(WEFT_MEMORY_CUDA, mib);
        rank.barrier();
        const std::size_t before = gpu_free_bytes();
        rank.barrier();
        if (rank.index() == 1) {
            const Window window = rank.expose(rank.buffer(WEFT_MEMORY_CUDA, size));
            window.fill(end);
            rank.send(0, window.key);
            rank.await_death();
        }
        const auto key = rank.receive<weft_key>(1);
        rank.post(CALL(weft_get(rank.ep(), local.data(), mib, key, end.offset, nullptr)));
        rank.expect(WEFT_OP_PEER_CONNECTED);
        rank.expect(WEFT_OP_GET);
        local.check_all(0, {{0, mib, 1}});
        if (transport_allowed("cuda_ipc") && processes_share_host()) {
            CHECK(gpu_free_bytes() + size / 2 < before);
        }
        rank.kill(1);
        CHECK_EQUAL(rank.next().op, WEFT_OP_PEER_LOST);
        await_free_memory(rank, before);
    });
}

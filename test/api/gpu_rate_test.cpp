// What keeps a long stream of small GPU operations fast, seen by counting the driver's calls.
#include "api/scenario.hpp"

#include <dlfcn.h>

using namespace weft::test;

namespace {

constexpr std::size_t count = 2000;
constexpr std::size_t length = 100;

void need_double() {
    need_gpus();
    if (!gpu_is_double()) {
        skip("needs the driver's double");
    }
}

long calls_of(const char* function) {
    void* counter = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuda_double_calls");
    return reinterpret_cast<long (*)(const char*)>(counter)(function);
}

/// Posts them all before the first poll.
void put_in_pieces(Rank& rank, const Buffer& source, weft_key key) {
    std::uint64_t done = 0;
    const auto params = sized(weft_op_params{.flags = WEFT_SILENT, .counter = &done});
    for (std::size_t at = 0; at < count * length; at += length) {
        CHECK_OK(weft_put(rank.ep(), source.data() + at, length, key, at, &params));
    }
    rank.poll_until([&] { return done == count; }, "the puts to end");
}

} // namespace

WEFT_TEST(gpu_an_allocation_is_remembered_only_while_it_is_in_use) {
    need_double();
    need_transport("cuda_ipc");
    run_ranks(2, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_CUDA, 2 * count * length, 0);
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 0) {
            void* memory = nullptr;
            const auto on_gpu = sized(weft_mem_params{.memory = WEFT_MEMORY_CUDA});
            const Buffer source = rank.buffer(WEFT_MEMORY_CUDA, count * length);
            rank.put(rank.ep(), source.data(), length, key);
            const long before = calls_of("cuPointerGetAttributes");
            put_in_pieces(rank, source, key);
            CHECK_EQUAL(calls_of("cuPointerGetAttributes") - before, 1);

            // The double gives the same address out again.
            CHECK_OK(weft_mem_alloc(rank.context, 2 * length, &on_gpu, &memory));
            void* const first = memory;
            rank.post(CALL(weft_put(rank.ep(), memory, 2 * length, key, 0, nullptr)));
            CHECK_ERROR(weft_put(rank.ep(), memory, 2 * length + 1, key, 0, nullptr),
                        WEFT_ERR_OUT_OF_RANGE, "past the end");
            rank.expect(WEFT_OP_PUT);
            CHECK_OK(weft_mem_free(rank.context, memory));
            CHECK_OK(weft_mem_alloc(rank.context, length, &on_gpu, &memory));
            CHECK(memory == first);
            CHECK_ERROR(weft_put(rank.ep(), memory, 2 * length, key, 0, nullptr),
                        WEFT_ERR_OUT_OF_RANGE, "past the end");
        }
        rank.barrier();
    });
}

WEFT_TEST(gpu_emulated_puts_share_launches_beyond_the_staging_buffers) {
    need_double();
    run_ranks(2, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_CUDA_MANAGED, count * length, rank.index());
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 0) {
            rank.put(rank.ep(), window.data(), length, key);
            const long before = calls_of("cuStreamWriteValue64");
            put_in_pieces(rank, window, key);
            CHECK(calls_of("cuStreamWriteValue64") - before < static_cast<long>(count / 4));
        }
        rank.barrier();
        window.check_all(0);
    });
}

WEFT_TEST(gpu_a_backlog_of_puts_and_gets_keeps_entries_fences_and_errors) {
    need_gpus();
    need_transport("cuda_ipc");
    run_ranks(2, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_CUDA, count * length, 0);
        const weft_key key = rank.exchange(window.key);
        const Buffer source = rank.buffer(WEFT_MEMORY_CUDA, count * length);
        const Buffer back = rank.buffer(WEFT_MEMORY_CUDA, count * length);
        std::vector<int> entries(2 * count);
        const auto put_all = [&] {
            for (std::size_t index = 0; index < count; ++index) {
                const auto params = sized(weft_op_params{.context = &entries[index]});
                CHECK_OK(weft_put(rank.ep(), source.data() + index * length, length, key,
                                  index * length, &params));
            }
        };
        if (rank.index() == 0) {
            source.fill(5);
            rank.put(rank.ep(), source.data(), length, key);
            put_all();
            CHECK_OK(weft_ep_fence(rank.ep()));
            for (std::size_t index = 0; index < count; ++index) {
                const auto params = sized(weft_op_params{.context = &entries[count + index]});
                CHECK_OK(weft_get(rank.ep(), back.data() + index * length, length, key,
                                  index * length, &params));
            }
            for (std::size_t index = 0; index < 2 * count; ++index) {
                const Entry entry = rank.expect(index < count ? WEFT_OP_PUT : WEFT_OP_GET);
                CHECK_EQUAL(entry.length, length);
                CHECK_EQUAL(++*static_cast<int*>(entry.context), 1);
            }
            back.check_all(5);
            put_all(); // The last of these have not started when the region goes.
        }
        rank.quiet_barrier();
        if (rank.index() == 1) {
            CHECK_OK(weft_region_deregister(window.take_region(), nullptr));
        }
        rank.quiet_barrier();
        std::size_t refused = 0;
        for (std::size_t index = 0; rank.index() == 0 && index < count; ++index) {
            const Entry entry = rank.next();
            CHECK(entry.status == WEFT_OK || entry.status == WEFT_ERR_INVALID_KEY);
            CHECK_EQUAL(++*static_cast<int*>(entry.context), 2);
            refused += entry.status == WEFT_OK ? 0 : 1;
        }
        CHECK_EQUAL(refused > 0, rank.index() == 0);
        rank.barrier();
    });
}

WEFT_TEST(gpu_the_end_of_a_long_chain_starts_it_without_a_poll) {
    need_gpus();
    need_transport("cuda_ipc");
    run_ranks(2, [](Rank& rank) {
        constexpr std::size_t puts = 200;
        const Window window = rank.window(WEFT_MEMORY_CUDA, puts * length, rank.index());
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 0) {
            rank.put(rank.ep(), window.data(), length, key);
            for (std::size_t index = 0; index < puts; ++index) {
                const auto params = with_flags(WEFT_SILENT | (index + 1 < puts ? WEFT_MORE : 0U));
                CHECK_OK(weft_put(rank.ep(), window.data() + index * length, length, key,
                                  index * length, &params));
            }
        } else {
            std::array<std::byte, length> last{};
            const std::size_t at = (puts - 1) * length;
            wait_until(
                [&] {
                    CHECK_OK(weft_mem_copy(rank.context, last.data(), window.data() + at, length));
                    return match_pattern(last.data(), length, 0, at) == length;
                },
                "the last put");
        }
        rank.quiet_barrier();
        rank.flush(rank.ep());
        rank.barrier();
    });
}

// The plug-in's two tables, loaded and called in the way and order that NCCL does.
#include "adapter/nccl/abi.hpp"
#include "api/scenario.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdarg>
#include <cstring>
#include <mutex>
#include <numeric>

using namespace weft::test;
using namespace weft::nccl;

#define SUCCEEDS(...) CHECK_EQUAL((__VA_ARGS__), Result::success)

namespace {

using Handle = std::array<std::byte, handle_size>;

std::mutex log_mutex;
std::string logged;

// NOLINTNEXTLINE(cert-dcl50-cpp,modernize-avoid-variadic-functions): NCCL's logger is one.
void keep(LogLevel, unsigned long, const char*, int, const char* format, ...) {
    std::array<char, 1024> line{};
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(line.data(), line.size(), format, arguments);
    va_end(arguments);
    const std::lock_guard lock(log_mutex);
    logged += std::string(line.data()) + '\n';
}

template <typename Table>
const Table& load(const char* symbol) {
    const char* build = std::getenv("TEST_BUILD_DIR");
    const std::string path = std::string(build ? build : ".") + "/.libs/libnccl-net-weft.so";
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    const void* table = library == nullptr ? nullptr : dlsym(library, symbol);
    if (table == nullptr) {
        FAIL(dlerror());
    }
    return *static_cast<const Table*>(table);
}

/// Tests a request until it is done or fails.
template <typename Table>
Result finish(const Table& table, void* request, int* size = nullptr) {
    Result result{};
    int done = 0;
    wait_until(
        [&] { return (result = table.test(request, &done, size)) != Result::success || done; },
        "a request");
    return result;
}

/// Repeats a call until it gives a comm or a request.
void* obtain(const std::function<Result(void**)>& call, Where where = {}) {
    void* made = nullptr;
    const auto attempt = [&] {
        if (call(&made) != Result::success) {
            where.blame("the call failed: " + logged);
        }
        return made != nullptr;
    };
    wait_until(attempt, "a comm or a request", {}, where);
    return made;
}

template <typename Table>
void* enrol(const Table& table, void* comm, const Buffer& buffer) {
    const int type = buffer.kind() >= WEFT_MEMORY_CUDA ? cuda_pointer : host_pointer;
    void* memory = nullptr;
    SUCCEEDS(table.register_memory(comm, buffer.data(), buffer.size(), type, &memory));
    return memory;
}

/// Comms to the next process and from the one before.
struct Ring {
    explicit Ring(Process& process) : net(load<NetTable>("ncclNetPlugin_v10")) {
        SUCCEEDS(net.init(keep, nullptr));
        Handle own{};
        void* listener = nullptr;
        SUCCEEDS(net.listen(0, own.data(), &listener));
        process.send((process.index() + process.count() - 1) % process.count(), own);
        auto next = process.receive<Handle>((process.index() + 1) % process.count());
        void* unused = nullptr;
        wait_until(
            [&] {
                SUCCEEDS(out ? Result{} : net.connect(0, nullptr, next.data(), &out, &unused));
                SUCCEEDS(in ? Result{} : net.accept(listener, &in, &unused));
                return out != nullptr && in != nullptr;
            },
            "the ring to close");
        SUCCEEDS(net.close_listen(listener));
    }
    Ring(const Ring&) = delete;
    Ring& operator=(const Ring&) = delete;
    ~Ring() {
        SUCCEEDS(net.close_send(out));
        SUCCEEDS(net.close_receive(in));
    }

    void* send(void* data, std::size_t size, void* memory = nullptr) const {
        return obtain(
            [&](void** made) { return net.isend(out, data, size, 0, memory, nullptr, made); });
    }
    void* receive(void* data, std::size_t size, void* memory = nullptr) const {
        int tag = 0;
        return obtain([&](void** made) {
            return net.irecv(in, 1, &data, &size, &tag, &memory, nullptr, made);
        });
    }

    const NetTable& net;
    void* out = nullptr;
    void* in = nullptr;
};

void stream_around_a_ring(weft_memory_kind kind) {
    run_processes(3, [kind](Process& process) {
        constexpr std::size_t slot = 512 * kib;
        constexpr std::array<std::size_t, 8> sizes = {0, 1, slot, 4097, 0, 100'001, slot, 8};
        const Buffer sent(kind, sizes.size() * slot);
        const Buffer received(kind, sent.size());
        const Ring ring(process);
        void* sent_memory = enrol(ring.net, ring.out, sent);
        void* received_memory = enrol(ring.net, ring.in, received);
        for (std::uint64_t round = 0; round < 3; ++round) {
            sent.fill(3 * round + process.index());
            received.fill(99);
            std::vector<std::pair<void*, void*>> requests;
            std::vector<Patch> patches;
            for (std::size_t offset = 0; const std::size_t size : sizes) {
                requests.emplace_back(
                    ring.send(sent.data() + offset, size, sent_memory),
                    ring.receive(received.data() + offset, slot, received_memory));
                patches.push_back({offset, size, 3 * round + (process.index() + 2) % 3, offset});
                offset += slot;
            }
            for (std::size_t index = 0; index < sizes.size(); ++index) {
                int size = -1;
                SUCCEEDS(finish(ring.net, requests[index].first));
                SUCCEEDS(finish(ring.net, requests[index].second, &size));
                CHECK_EQUAL(static_cast<std::size_t>(size), sizes[index]);
                void* data = received.data() + index * slot;
                void* flush = nullptr;
                SUCCEEDS(ring.net.iflush(ring.in, 1, &data, &size, &received_memory, &flush));
                SUCCEEDS(flush == nullptr ? Result{} : finish(ring.net, flush));
            }
            received.check_all(99, patches);
        }
        process.barrier();
        SUCCEEDS(ring.net.deregister_memory(ring.out, sent_memory));
        SUCCEEDS(ring.net.deregister_memory(ring.in, received_memory));
    });
}

struct CollNetRank {
    explicit CollNetRank(Process& process) : table(load<CollNetTable>("ncclCollNetPlugin_v10")) {
        SUCCEEDS(table.init(keep));
        Handle own{};
        SUCCEEDS(table.listen(0, own.data(), &listener));
        std::vector<Handle> handles(process.count());
        std::vector<void*> pointers(handles.size());
        for (int rank = 0; rank < process.count(); ++rank) {
            process.send(rank, own);
        }
        for (int rank = 0; rank < process.count(); ++rank) {
            pointers[rank] = &(handles[rank] = process.receive<Handle>(rank));
        }
        SUCCEEDS(table.connect(pointers.data(), process.count(), process.index(), listener, &comm));
    }
    CollNetRank(const CollNetRank&) = delete;
    CollNetRank& operator=(const CollNetRank&) = delete;
    ~CollNetRank() {
        SUCCEEDS(table.close(comm));
        SUCCEEDS(table.close_listen(listener));
    }

    template <typename Number>
    void* allreduce(std::vector<Number>& numbers, Datatype type, Reduction reduction) const {
        return obtain([&](void** made) {
            return table.iallreduce(comm, numbers.data(), numbers.data(), numbers.size(), type,
                                    reduction, nullptr, nullptr, made);
        });
    }

    const CollNetTable& table;
    void* listener = nullptr;
    void* comm = nullptr;
};

} // namespace

WEFT_TEST(the_tables_describe_a_device) {
    const auto& net = load<NetTable>("ncclNetPlugin_v10");
    SUCCEEDS(net.init(keep, nullptr));
    CHECK_CONTAINS(logged, "NET/Weft : Weft ");
    int count = 0;
    SUCCEEDS(net.devices(&count));
    Properties properties{};
    SUCCEEDS(net.get_properties(0, &properties));
    CHECK(std::strlen(properties.name) > 0 && properties.speed_mbit_s > 0);
    CHECK((properties.pointer_support & host_pointer) != 0);
    CHECK(properties.max_grouped_receives == 1 && properties.max_message_bytes >= 64 * mib);
    CHECK_EQUAL(net.get_properties(count, &properties), Result::invalid_argument);
}

WEFT_TEST(a_bad_setting_leaves_nccl_no_device_and_a_warning) {
    setenv("WEFT_PEER_TIMEOUT", "soon", 1);
    const auto& net = load<NetTable>("ncclNetPlugin_v10");
    SUCCEEDS(net.init(keep, nullptr));
    int count = -1;
    SUCCEEDS(net.devices(&count));
    CHECK_EQUAL(count, 0);
    CHECK_CONTAINS(logged, "WEFT_PEER_TIMEOUT");
}

WEFT_TEST(messages_arrive_in_order_with_their_sizes) {
    stream_around_a_ring(WEFT_MEMORY_HOST);
}

WEFT_TEST(gpu_messages_arrive_in_order_with_their_sizes) {
    need_gpus();
    stream_around_a_ring(WEFT_MEMORY_PINNED);
    stream_around_a_ring(WEFT_MEMORY_CUDA);
}

WEFT_TEST(comms_keep_apart_and_hold_32_requests) {
    run_processes(2, [](Process& process) {
        const Ring first(process);
        const Ring second(process);
        std::array<int, most_net_requests> numbers{};
        std::vector<void*> requests(numbers.size());
        std::ranges::transform(numbers, requests.begin(),
                               [&](int& number) { return first.receive(&number, sizeof number); });
        void* data = numbers.data();
        std::size_t size = 4;
        void* one_more = &size;
        SUCCEEDS(first.net.irecv(first.in, 1, &data, &size, nullptr, nullptr, nullptr, &one_more));
        CHECK(one_more == nullptr);

        int other = -1;
        SUCCEEDS(finish(second.net, second.send(&other, sizeof other)));
        for (int index = 0; index < static_cast<int>(numbers.size()); ++index) {
            SUCCEEDS(finish(first.net, first.send(&index, sizeof index)));
            SUCCEEDS(finish(first.net, requests[index]));
            CHECK_EQUAL(numbers[index], index);
        }
        other = 0;
        SUCCEEDS(finish(second.net, second.receive(&other, sizeof other)));
        CHECK_EQUAL(other, -1);
        process.barrier();
    });
}

WEFT_TEST(wrong_calls_and_a_dead_peer_are_errors) {
    run_processes(2, [](Process& process) {
        const Ring ring(process);
        Handle blank{};
        void* comm = nullptr;
        CHECK_EQUAL(ring.net.connect(0, nullptr, blank.data(), &comm, nullptr),
                    Result::invalid_argument);
        CHECK_CONTAINS(logged, "handle");
        std::array<int, 2> words{};
        SUCCEEDS(finish(ring.net, ring.send(words.data(), 8)));
        CHECK_EQUAL(finish(ring.net, ring.receive(words.data(), 4)), Result::invalid_usage);

        void* request = ring.receive(words.data(), 8);
        process.barrier();
        process.index() == 1 ? process.await_death() : process.kill(1);
        CHECK_EQUAL(finish(ring.net, request), Result::remote_error);
    });
}

WEFT_TEST(an_abort_closes_comms_in_the_middle_of_transfers) {
    run_processes(2, [](Process& process) {
        const Buffer buffer(WEFT_MEMORY_HOST, 2 * mib);
        {
            const Ring ring(process);
            void* memory = enrol(ring.net, ring.out, buffer);
            process.index() == 0 ? ring.send(buffer.data(), buffer.size(), memory)
                                 : ring.send(buffer.data(), 0, memory);
            process.barrier();
            SUCCEEDS(ring.net.deregister_memory(ring.out, memory));
        }
        const Ring again(process);
        int number = process.index();
        SUCCEEDS(finish(again.net, again.send(&number, sizeof number)));
        SUCCEEDS(finish(again.net, again.receive(&number, sizeof number)));
        CHECK_EQUAL(number, process.other());
        process.barrier();
    });
}

WEFT_TEST(collnet_reduces_with_nccls_numbers_for_types_and_reductions) {
    run_processes(3, [](Process& process) {
        const CollNetRank team(process);
        const auto gives = [&]<typename Number>(Datatype type, std::array<Number, 3> operands,
                                                std::array<Number, 4> sum_product_max_min) {
            std::vector numbers(4, std::vector(40'001, operands[process.index()]));
            std::array<void*, 4> requests{};
            for (int op = 0; op < 4; ++op) {
                int supported = 0;
                SUCCEEDS(team.table.reduce_support(type, Reduction{op}, &supported));
                CHECK_EQUAL(supported, 1);
                requests[op] = team.allreduce(numbers[op], type, Reduction{op});
            }
            for (int op = 0; op < 4; ++op) {
                set_subject("type " + show(type) + ", reduction " + show(op));
                SUCCEEDS(finish(team.table, requests[op]));
                CHECK(numbers[op] == std::vector(40'001, sum_product_max_min[op]));
            }
        };
        const auto as_signed = [&]<typename Number>(int type, Number) {
            gives(Datatype{type}, std::array<Number, 3>{-1, 2, 3}, {4, -6, 3, -1});
        };
        const auto as_unsigned = [&]<typename Number>(int type, Number) {
            constexpr auto top = static_cast<Number>(-1);
            gives(Datatype{type}, std::array<Number, 3>{top, 2, 3}, {4, top - 5, top, 2});
        };
        as_signed(0, std::int8_t{});
        as_unsigned(1, std::uint8_t{});
        as_signed(2, std::int32_t{});
        as_unsigned(3, std::uint32_t{});
        as_signed(4, std::int64_t{});
        as_unsigned(5, std::uint64_t{});
        gives(Datatype{6}, std::array<std::uint16_t, 3>{0xbc00, 0x4000, 0x4200},
              {0x4400, 0xc600, 0x4200, 0xbc00});
        as_signed(7, float{});
        as_signed(8, double{});
        gives(Datatype{9}, std::array<std::uint16_t, 3>{0xbf80, 0x4000, 0x4040},
              {0x4080, 0xc0c0, 0x4040, 0xbf80});

        // The average, and an 8-bit float.
        for (const auto [type, op] : {std::array{7, 4}, std::array{10, 0}}) {
            int supported = 1;
            SUCCEEDS(team.table.reduce_support(Datatype{type}, Reduction{op}, &supported));
            CHECK_EQUAL(supported, 0);
        }
        process.barrier();
    });
}

WEFT_TEST(collnet_gathers_and_scatters_window_by_window) {
    run_processes(3, [](Process& process) {
        const CollNetRank team(process);
        constexpr std::size_t block = 10'000;
        const std::size_t own = block * process.index();
        std::vector<int> all(3 * block);
        std::iota(all.begin(), all.end(), 0);
        for (const std::size_t step : {7000, 30'000}) {
            std::vector<int> gathered(all.size());
            std::vector<int> sums(block);
            for (std::size_t first = 0; first < all.size(); first += step) {
                const std::size_t count = std::min(step, all.size() - first);
                const std::size_t within = std::clamp(first, own, own + block) - own;
                const int pieces = first % 2000 == 0 ? 1 : 2;
                const auto parts_of = [&](std::vector<int>& numbers) {
                    const std::size_t cut = pieces == 1 ? count : 5;
                    return std::array{
                        Part{nullptr, &numbers[first], 4 * cut},
                        Part{nullptr, numbers.data() + first + cut, 4 * (count - cut)}};
                };
                void* gathering = obtain([&](void** made) {
                    return team.table.iallgather(team.comm, all.data() + own + within, pieces,
                                                 parts_of(gathered).data(), 4 * block, 4 * first,
                                                 4 * count, nullptr, made);
                });
                void* scattering = obtain([&](void** made) {
                    return team.table.ireducescatter(
                        team.comm, pieces, parts_of(all).data(), sums.data() + within, 4 * block,
                        4 * first, 4 * count, Datatype::int32, Reduction::sum, nullptr, made);
                });
                SUCCEEDS(finish(team.table, gathering));
                SUCCEEDS(finish(team.table, scattering));
            }
            CHECK(gathered == all);
            for (std::size_t index = 0; index < block; ++index) {
                CHECK_EQUAL(sums[index], 3 * all[own + index]);
            }
        }
        process.barrier();
    });
}

WEFT_TEST(collnet_tells_of_a_mismatch_and_of_a_dead_rank) {
    run_processes(3, [](Process& process) {
        const CollNetRank team(process);
        std::vector<int> numbers(process.index() == 2 ? 9 : 8);
        const auto sum = [&] { return team.allreduce(numbers, Datatype::int32, Reduction::sum); };
        CHECK_EQUAL(finish(team.table, sum()), Result::invalid_usage);
        CHECK_CONTAINS(logged, "the members disagree");
        void* request = process.index() == 2 ? nullptr : sum();
        process.barrier();
        if (process.index() == 2) {
            process.kill(2);
        }
        CHECK_EQUAL(finish(team.table, request), Result::remote_error);
    });
}

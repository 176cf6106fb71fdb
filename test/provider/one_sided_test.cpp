// fi_rma and fi_atomic, on host and GPU memory.
#include "provider/node.hpp"

#include "cuda/gpu.hpp"
#include "support/buffer.hpp"

#include <dlfcn.h>

#include <complex>
#include <cstring>
#include <thread>

using namespace weft::test;

namespace {

constexpr std::array all_mr_modes{0, FI_MR_PROV_KEY, FI_MR_VIRT_ADDR,
                                  FI_MR_PROV_KEY | FI_MR_VIRT_ADDR};

/// What a peer calls the first byte.
std::uint64_t base_of(const void* memory, int mr_mode) {
    return (mr_mode & FI_MR_VIRT_ADDR) != 0 ? reinterpret_cast<std::uintptr_t>(memory) : 0;
}

} // namespace

WEFT_TEST(reads_and_writes_work_with_all_keys_and_addresses) {
    for (const int mode : all_mr_modes) {
        set_subject("mr_mode " + std::to_string(mode));
        Data target((1 << 20) + 9);
        Pair pair({.mr_mode = mode, .counted = FI_READ | FI_WRITE});
        const std::uint64_t key = fi_mr_key(pair.two.expose(target.data(), target.size(), 77));
        CHECK_EQUAL(key == 77, (mode & FI_MR_PROV_KEY) == 0);
        const std::uint64_t place = base_of(target.data(), mode) + 8;
        for (const std::size_t size : {0, 1, 5000, 1 << 20}) {
            const Data out = pattern(size, static_cast<unsigned>(size));
            Data in(size);
            POST(fi_write(pair.one.ep, out.data(), size, nullptr, 0, place, key, &in));
            const fi_cq_tagged_entry entry = pair.one.next();
            CHECK(entry.op_context == &in && entry.flags == (FI_RMA | FI_WRITE));
            CHECK(std::equal(out.begin(), out.end(), &target[8]) && target[8 + size] == 0);
            POST(fi_read(pair.one.ep, in.data(), size, nullptr, 0, place, key, nullptr));
            CHECK(pair.one.next().flags == (FI_RMA | FI_READ) && in == out);
        }
        CHECK_EQUAL(fi_cntr_read(pair.one.counter), 8U);
        pair.two.check_quiet();
    }
}

WEFT_TEST(a_write_takes_lists_injects_and_notifies) {
    for (const int mode : all_mr_modes) {
        Data first(10);
        Data second(10);
        Pair pair({.mr_mode = mode});
        const std::array<fi_rma_iov, 2> spans{
            {{base_of(first.data(), mode) + 3, 7, fi_mr_key(pair.two.expose(first.data(), 10, 1))},
             {base_of(second.data(), mode), 3, fi_mr_key(pair.two.expose(second.data(), 10, 2))}}};
        Data out{1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
        const std::array<iovec, 2> pieces{{{&out[6], 4}, {&out[0], 6}}};
        fi_msg_rma message{pieces.data(), nullptr, 2, 0, spans.data(), 1, nullptr, 0xfeedfacecafe};
        CHECK_FAILS(FI_EINVAL, fi_writemsg(pair.one.ep, &message, 0));
        message.rma_iov_count = 2;
        POST(fi_writemsg(pair.one.ep, &message, FI_INJECT | FI_REMOTE_CQ_DATA));
        out.assign(10, 0);
        const fi_cq_tagged_entry entry = pair.two.next();
        CHECK_EQUAL(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
        CHECK(entry.data == 0xfeedfacecafe && entry.len == 10 && pair.two.source == 0);
        CHECK(first == Data{0, 0, 0, 7, 8, 9, 10, 1, 2, 3});
        CHECK(second == Data{4, 5, 6, 0, 0, 0, 0, 0, 0, 0});
        pair.one.next();

        POST(fi_inject_write(pair.one.ep, "\x2a", 1, 0, spans[1].addr, spans[1].key));
        POST(fi_readmsg(pair.one.ep, &message, FI_FENCE));
        CHECK_EQUAL(pair.one.next().flags, FI_RMA | FI_READ);
        CHECK(out == Data{1, 2, 3, 42, 5, 6, 7, 8, 9, 10});
    }
}

WEFT_TEST(wrong_keys_ranges_and_rights_give_error_entries) {
    for (const int mode : all_mr_modes) {
        std::array<std::uint64_t, 2> words{};
        Pair pair({.mr_mode = mode});
        const std::uint64_t open = fi_mr_key(pair.two.expose(&words[0], 8, 1));
        const std::uint64_t sealed = fi_mr_key(pair.two.expose(&words[1], 8, 2, FI_REMOTE_READ));
        const std::uint64_t value = 1;
        for (const auto& [place, key, error] :
             {std::tuple(base_of(&words[0], mode), open + 1000, FI_EKEYREJECTED),
              std::tuple(base_of(&words[0], mode) + 8, open, FI_EACCES),
              std::tuple(base_of(&words[0], mode) - 8, open, FI_EACCES),
              std::tuple(base_of(&words[1], mode), sealed, FI_EACCES)}) {
            POST(fi_write(pair.one.ep, &value, 8, nullptr, 0, place, key, &pair));
            const fi_cq_err_entry failure = pair.one.next_failure();
            CHECK(failure.op_context == &pair && failure.err == error);
            POST(fi_inject_atomic(pair.one.ep, &value, 1, 0, place, key, FI_UINT64, FI_SUM));
            CHECK_EQUAL(pair.one.next_failure().err, error);
        }
        CHECK(words[0] == 0 && words[1] == 0);
    }
}

WEFT_TEST(a_chosen_key_is_unique_and_may_be_used_again) {
    Data first(8);
    Data second(100);
    Pair pair({.mr_mode = 0});
    fid_mr* region = pair.two.expose(first.data(), 8, 5);
    fid_mr* other = nullptr;
    CHECK_FAILS(FI_ENOKEY,
                fi_mr_reg(pair.two.domain, &other, 8, FI_REMOTE_READ, 0, 5, 0, &other, nullptr));
    POST(fi_write(pair.one.ep, "a", 1, nullptr, 0, 0, 5, nullptr));
    pair.one.next();
    pair.two.close(region);
    region = pair.two.expose(second.data(), 100, 5);
    POST(fi_write(pair.one.ep, "b", 1, nullptr, 0, 50, 5, nullptr));
    pair.one.next();
    pair.two.close(region);
    POST(fi_write(pair.one.ep, "c", 1, nullptr, 0, 50, 5, nullptr));
    CHECK_EQUAL(pair.one.next_failure().err, FI_EKEYREJECTED);
    CHECK(first[0] == 'a' && second[50] == 'b');
}

WEFT_TEST(a_region_may_cover_all_memory) {
    std::uint64_t word = 0;
    const std::uint64_t value = 20;
    const auto place = reinterpret_cast<std::uintptr_t>(&word);
    Pair pair({.mr_mode = 0});
    pair.two.expose(nullptr, SIZE_MAX, 3);
    POST(fi_write(pair.one.ep, &value, 8, nullptr, 0, place, 3, nullptr));
    pair.one.next();
    POST(fi_atomic(pair.one.ep, &value, 1, nullptr, 0, place, 3, FI_UINT64, FI_SUM, nullptr));
    pair.one.next();
    CHECK_EQUAL(word, 40U);
}

namespace {

/// What each operation makes of the targets 6, 0, 3, 5 with the operands 3, 2, 0, 9 and the values
/// to compare 6, 1, 2, 12; in the order of fi_op.
constexpr std::array<std::array<int, 4>, FI_MSWAP + 1> outcomes{{{3, 0, 0, 5},
                                                                 {6, 2, 3, 9},
                                                                 {9, 2, 3, 14},
                                                                 {18, 0, 0, 45},
                                                                 {1, 1, 1, 1},
                                                                 {1, 0, 0, 1},
                                                                 {7, 2, 3, 13},
                                                                 {2, 0, 0, 1},
                                                                 {0, 1, 1, 0},
                                                                 {5, 2, 3, 12},
                                                                 {6, 0, 3, 5},
                                                                 {3, 2, 0, 9},
                                                                 {3, 0, 3, 5},
                                                                 {6, 2, 0, 9},
                                                                 {3, 0, 0, 5},
                                                                 {6, 0, 0, 5},
                                                                 {3, 2, 3, 9},
                                                                 {6, 2, 3, 9},
                                                                 {2, 0, 1, 9}}};

/// Four elements of one type.
struct Type {
    fi_datatype name;
    std::size_t size;
    int operations; ///< How many libfabric defines for it.
    Data (*make)(const std::array<int, 4>&);
    bool (*equal)(const Data&, const std::array<int, 4>&);
};

template <typename Value>
Type type(fi_datatype name, int operations) {
    return {name, sizeof(Value), operations,
            [](const std::array<int, 4>& numbers) {
                Data data(4 * sizeof(Value));
                std::copy_n(numbers.data(), 4, reinterpret_cast<Value*>(data.data()));
                return data;
            },
            [](const Data& data, const std::array<int, 4>& numbers) {
                return std::equal(numbers.begin(), numbers.end(),
                                  reinterpret_cast<const Value*>(data.data()),
                                  [](int number, Value value) { return Value(number) == value; });
            }};
}

} // namespace

WEFT_TEST(every_valid_atomic_is_right_and_every_other_is_refused) {
    constexpr std::array initial{6, 0, 3, 5};
    Data target(128);
    Pair pair;
    const std::uint64_t key = fi_mr_key(pair.two.expose(target.data(), target.size()));
    for (const Type& of :
         {type<std::int8_t>(FI_INT8, 19), type<std::uint8_t>(FI_UINT8, 19),
          type<std::int16_t>(FI_INT16, 19), type<std::uint16_t>(FI_UINT16, 19),
          type<std::int32_t>(FI_INT32, 19), type<std::uint32_t>(FI_UINT32, 19),
          type<std::int64_t>(FI_INT64, 19), type<std::uint64_t>(FI_UINT64, 19),
          type<__int128>(FI_INT128, 19), type<unsigned __int128>(FI_UINT128, 19),
          type<float>(FI_FLOAT, 15), type<double>(FI_DOUBLE, 15),
          type<long double>(FI_LONG_DOUBLE, 15), type<std::complex<float>>(FI_FLOAT_COMPLEX, 9),
          type<std::complex<double>>(FI_DOUBLE_COMPLEX, 9),
          type<std::complex<long double>>(FI_LONG_DOUBLE_COMPLEX, 9)}) {
        int valid = 0;
        for (int number = 0; number <= FI_MSWAP; ++number) {
            set_subject("type " + show(of.name) + ", operation " + show(number));
            const auto op = static_cast<fi_op>(number);
            const Data operands = of.make({3, 2, 0, 9});
            const Data compared = of.make({6, 1, 2, 12});
            Data earlier(4 * of.size);
            std::memcpy(target.data(), of.make(initial).data(), earlier.size());
            const bool compares = op >= FI_CSWAP;
            fi_atomic_attr attributes{};
            std::size_t most = 0;
            const int answer = (compares ? fi_compare_atomicvalid
                                         : fi_fetch_atomicvalid)(pair.one.ep, of.name, op, &most);
            CHECK_EQUAL(fi_query_atomic(pair.one.domain, of.name, op, &attributes,
                                        compares ? FI_COMPARE_ATOMIC : FI_FETCH_ATOMIC),
                        answer);
            CHECK_EQUAL(compares ? fi_compare_atomic(pair.one.ep, operands.data(), 4, nullptr,
                                                     compared.data(), nullptr, earlier.data(),
                                                     nullptr, 0, 0, key, of.name, op, nullptr)
                                 : fi_fetch_atomic(pair.one.ep, operands.data(), 4, nullptr,
                                                   earlier.data(), nullptr, 0, 0, key, of.name, op,
                                                   nullptr),
                        answer);
            if (answer != 0) {
                CHECK_FAILS(FI_EOPNOTSUPP, answer);
                continue;
            }
            ++valid;
            CHECK(attributes.size == of.size && attributes.count == most);
            CHECK_EQUAL(pair.one.next().flags, FI_ATOMIC | FI_READ);
            CHECK(of.equal(earlier, initial) && of.equal(target, outcomes[op]));
        }
        CHECK_EQUAL(valid, of.operations);
    }
}

WEFT_TEST(atomics_mind_signs_lists_limits_and_order) {
    std::array<std::int32_t, 1025> words{-5, -5, 0, 0};
    Pair pair({.counted = FI_WRITE});
    const std::uint64_t key = fi_mr_key(pair.two.expose(&words, sizeof words));
    std::array<std::int32_t, 1025> operands{3, 4};
    POST(fi_inject_atomic(pair.one.ep, &operands, 1, 0, 0, key, FI_INT32, FI_MIN));
    POST(fi_inject_atomic(pair.one.ep, &operands, 1, 0, 4, key, FI_UINT32, FI_MIN));
    const fi_ioc list{&operands, 2};
    const std::array<fi_rma_ioc, 2> spans{{{12, 1, key}, {8, 1, key}}};
    const fi_msg_atomic message{&list, nullptr,  1,      0,       spans.data(),
                                2,     FI_INT32, FI_SUM, nullptr, 99};
    POST(fi_atomicmsg(pair.one.ep, &message, FI_REMOTE_CQ_DATA));
    CHECK_EQUAL(pair.two.next().data, 99U);
    CHECK_EQUAL(pair.one.next().flags, FI_ATOMIC | FI_WRITE);
    CHECK(words[0] == -5 && words[1] == 3 && words[2] == 4 && words[3] == 3);
    CHECK_EQUAL(fi_cntr_read(pair.one.counter), 3U);

    std::size_t most = 0;
    CHECK_OK(fi_atomicvalid(pair.one.ep, FI_INT32, FI_SUM, &most));
    CHECK_FAILS(FI_EMSGSIZE, fi_atomic(pair.one.ep, &operands, most + 1, nullptr, 0, 0, key,
                                       FI_INT32, FI_SUM, nullptr));
    CHECK_FAILS(FI_EOPNOTSUPP, fi_atomicvalid(pair.one.ep, FI_INT32, FI_CSWAP, &most));
    // Long and short ones in turn, and more of them than fit on the way.
    std::vector<std::int32_t> seen(1000);
    for (std::size_t round = 0; round < seen.size(); ++round) {
        operands.fill(static_cast<std::int32_t>(round));
        POST(fi_inject_atomic(pair.one.ep, &operands, most, 0, 0, key, FI_INT32, FI_ATOMIC_WRITE));
        POST(fi_fetch_atomic(pair.one.ep, nullptr, 1, nullptr, &seen[round], nullptr, 0,
                             4 * (most - 1), key, FI_INT32, FI_ATOMIC_READ, nullptr));
    }
    for (std::size_t round = 0; round < seen.size(); ++round) {
        pair.one.next();
        CHECK_EQUAL(seen[round], static_cast<std::int32_t>(round));
    }
}

WEFT_TEST(atomics_are_atomic_with_the_owners_own) {
    constexpr std::uint64_t rounds = 3000;
    std::uint64_t word = 0;
    std::uint64_t own = 0;
    Pair pair({.counted = FI_WRITE});
    const std::uint64_t key = fi_mr_key(pair.two.expose(&word, 8));
    {
        const std::jthread owner([&](const std::stop_token& stop) {
            for (; !stop.stop_requested(); ++own) {
                __atomic_fetch_add(&word, 1, __ATOMIC_RELAXED);
            }
        });
        const std::uint64_t one = 1;
        for (std::uint64_t round = 0; round < rounds; ++round) {
            POST(fi_inject_atomic(pair.one.ep, &one, 1, 0, 0, key, FI_UINT64, FI_SUM));
        }
        wait_until([&] { return fi_cntr_read(pair.one.counter) == rounds; }, "all", progress_all);
    }
    CHECK_EQUAL(word, rounds + own);
}

WEFT_TEST(gpu_buffers_work_with_and_without_being_declared) {
    for (const bool declared : {false, true}) {
        run_processes(2, [&](Process& process) {
            need_gpus();
            constexpr std::size_t size = 3 * mib;
            const Buffer buffer(WEFT_MEMORY_CUDA, size);
            buffer.fill(process.index());
            Node node({.caps = usual_caps | (declared ? FI_HMEM : 0)});
            process.idle = progress_all;
            node.insert(process.exchange(node.name()));
            const iovec piece{buffer.data(), size};
            fi_mr_attr attributes{};
            attributes.mr_iov = &piece;
            attributes.iov_count = 1;
            attributes.access = FI_REMOTE_READ | FI_REMOTE_WRITE | FI_SEND | FI_RECV;
            attributes.iface = FI_HMEM_ROCR;
            fid_mr* region = nullptr;
            CHECK_FAILS(FI_ENOSYS, fi_mr_regattr(node.domain, &attributes, 0, &region));
            attributes.iface = declared ? FI_HMEM_CUDA : FI_HMEM_SYSTEM;
            CHECK_OK(fi_mr_regattr(node.domain, &attributes, 0, &region));
            void* descriptor = declared ? fi_mr_desc(region) : nullptr;
            const std::uint64_t key = process.exchange(fi_mr_key(region));

            std::byte* data = buffer.data();
            if (process.index() == 0) {
                POST(fi_tinject(node.ep, data, 100, 0, 1));
                POST(fi_tsend(node.ep, data, mib, descriptor, 0, 2, nullptr));
                POST(fi_inject_write(node.ep, data, 100, 0, 200, key));
                POST(fi_write(node.ep, data, 70000, descriptor, 0, 1000, key, nullptr));
                POST(fi_read(node.ep, data + 2 * mib, 5000, descriptor, 0, 2 * mib, key, nullptr));
                POST(fi_fetch_atomic(node.ep, data, 8, descriptor, data + mib, descriptor, 0, 400,
                                     key, FI_UINT64, FI_ATOMIC_WRITE, nullptr));
            } else {
                POST(fi_trecv(node.ep, data, 100, descriptor, 0, 1, 0, nullptr));
                POST(fi_trecv(node.ep, data + mib, mib, descriptor, 0, 2, 0, nullptr));
            }
            for (int left = process.index() == 0 ? 4 : 2; left > 0; --left) {
                node.next();
            }
            if (process.index() == 0) { // The fence waits for the injected write.
                POST(send_tagged(node, {}, 3, FI_FENCE));
                node.next();
            }
            process.barrier();
            if (process.index() == 0) {
                buffer.check_all(0, {{mib, 64, 1, 400}, {2 * mib, 5000, 1, 2 * mib}});
            } else {
                buffer.check_all(
                    1, {{0, 100, 0}, {200, 100, 0}, {400, 64, 0}, {1000, 70000, 0}, {mib, mib, 0}});
            }
            process.barrier();
            CHECK_OK(fi_close(&region->fid));
        });
    }
}

WEFT_TEST(gpu_driver_is_not_started_for_host_memory) {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (driver == nullptr) {
        skip("there is no CUDA driver");
    }
    Data data(1 << 20);
    Data in(data.size());
    Pair pair({.caps = usual_caps | FI_HMEM});
    POST(fi_write(pair.one.ep, data.data(), data.size(), nullptr, 0, 0,
                  fi_mr_key(pair.two.expose(in.data(), in.size())), nullptr));
    pair.one.next();
    POST(send_tagged(pair.one, data, 0, 0));
    POST(receive_tagged(pair.two, in, 0, 0));
    pair.two.next();
    pair.one.next();
    constexpr int not_initialized = 3;
    int count = 0;
    CHECK_EQUAL(reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"))(&count),
                not_initialized);
}

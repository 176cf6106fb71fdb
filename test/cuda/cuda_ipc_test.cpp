// The cuda_ipc transport, between real processes.
#include "cuda/famine.hpp"
#include "cuda/two_processes.hpp"

#include <cstdlib>
#include <optional>
#include <thread>

namespace weft::test {
namespace {

constexpr std::array exportable_kinds = {WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA_VMM,
                                         WEFT_MEMORY_CUDA_POOL};

constexpr PeerInfo neighbour{.context = {7}, .neighbour = true};

std::unique_ptr<RemoteMemory> import_from(const Path& path, Parcel& parcel) {
    RemoteRange range;
    CHECK(parcel.take(range));
    return VALUE_OF(path.domain->import_memory(path.peer, range, parcel));
}

/// One process's end of a connection.
struct Side {
    explicit Side(const Link& to_peer, const Rig::Overrides& overrides = {})
        : link(to_peer), rig(overrides) {}

    void offer(const MemoryRange& range) const {
        Parcel parcel;
        parcel.put(RemoteRange{range.length, range.memory});
        CHECK_OK(VALUE_OF(path.domain->register_memory(range))->export_to(path.peer, parcel));
        link.send(parcel);
    }

    void offer(const GpuBuffer& buffer) const {
        offer({buffer.data(), buffer.size(), info_of(buffer)});
    }

    [[nodiscard]] std::unique_ptr<RemoteMemory> take() const {
        Parcel parcel = link.receive();
        return import_from(path, parcel);
    }

    void lend(const GpuBuffer& buffer, std::size_t offset, std::size_t length) const {
        Loan loan{};
        CHECK_OK(path.endpoint->lend({buffer.data() + offset, length, info_of(buffer)}, loan));
        Parcel parcel;
        parcel.put(loan.length);
        parcel.put(loan.bytes);
        link.send(parcel);
    }

    [[nodiscard]] RemoteMemory& borrow(const GpuBuffer& local) const {
        Loan loan{};
        Parcel parcel = link.receive();
        CHECK(parcel.take(loan.length) && parcel.take(loan.bytes));
        return *VALUE_OF(path.endpoint->borrow(loan.view(), {local.size(), {WEFT_MEMORY_CUDA, 0}},
                                               info_of(local)));
    }

    /// Gets as many bytes as `local` holds, which must be the start of this pattern.
    void check_get(GpuBuffer& local, RemoteMemory& remote, unsigned seed) const {
        CHECK_OK(path.transfer(Direction::get, local, remote, 0, local.size()));
        check_contents(local, pattern(local.size(), seed));
    }

    [[nodiscard]] Estimate estimate(MemoryInfo local, const RemoteMemory& remote) const {
        return path.iface->estimate({Direction::put, local, {WEFT_MEMORY_CUDA, 0}, &remote});
    }

    const Link& link;
    Rig rig;
    Path path{rig, "cuda_ipc", neighbour};
};

/// Other programs may share a real GPU, so this looks only for the bulk of a large buffer.
void check_memory_returns(std::size_t free_before, std::size_t size) {
    for (int tries = 0; gpu_free_bytes() + size / 2 < free_before; ++tries) {
        CHECK(tries < 500);
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
}

WEFT_TEST_WITHIN(ipc_moves_every_kind_through_an_interior_pointer, 60) {
    need_gpus();
    constexpr std::size_t start = 1001;
    constexpr std::size_t length = 100'003;
    const auto owner = [](const Link& link) {
        const Side side(link);
        for (const weft_memory_kind kind : exportable_kinds) {
            GpuBuffer buffer(kind, 2 * start + length);
            side.offer({buffer.data() + start, length + 5, info_of(buffer)});
            for (const weft_memory_kind local_kind : every_kind) {
                fill(buffer, 99);
                link.meet();
                link.meet();
                std::vector<std::byte> expected = pattern(buffer.size(), 99);
                std::memcpy(&expected[start + 5], pattern(length, local_kind).data(), length);
                check_contents(buffer, expected);
            }
            link.meet();
        }
    };
    run_pair(owner, [](const Link& link) {
        const Side side(link);
        const OnGpu on_gpu;
        for (std::size_t round = 0; round < exportable_kinds.size(); ++round) {
            auto remote = side.take();
            for (const weft_memory_kind kind : every_kind) {
                GpuBuffer local(kind, length);
                CHECK_EQUAL(side.estimate(info_of(local), *remote).verdict,
                            Estimate::Verdict::usable);
                fill(local, kind);
                link.meet();
                CHECK_OK(side.path.transfer(Direction::put, local, *remote, 5, length));
                fill(local, 98);
                CHECK_OK(side.path.transfer(Direction::get, local, *remote, 5, length));
                check_contents(local, pattern(length, kind));
                link.meet();
            }
            remote.reset();
            link.meet();
        }
    });
}

WEFT_TEST(ipc_regions_share_a_mapping_until_the_last_goes) {
    need_gpus();
    constexpr std::size_t size = 512 * mib;
    const auto owner = [](const Link& link) {
        const Side side(link);
        link.meet();
        for (const weft_memory_kind kind : exportable_kinds) {
            const std::size_t free_before = gpu_free_bytes();
            {
                GpuBuffer buffer(kind, size);
                buffer.write(0, pattern(100, kind).data(), 100);
                side.offer(buffer);
                side.offer(buffer);
                link.meet();
            }
            check_memory_returns(free_before, size);
        }
        link.meet();
    };
    run_pair(owner, [](const Link& link) {
        Side side(link);
        GpuBuffer local(WEFT_MEMORY_CUDA, 100);
        const std::array<Segment, 2> warm_up = {{{local.data(), 2, 1}, {local.data(), 3, 1}}};
        CHECK_OK(side.rig.copy(Direction::put, local, local, warm_up));
        link.meet();
        for (const weft_memory_kind kind : exportable_kinds) {
            auto first = side.take();
            auto second = side.take();
            side.check_get(local, *first, kind);
            side.check_get(local, *second, kind);
            first.reset();
            side.check_get(local, *second, kind);
            second.reset();
            link.meet();
        }
        if (gpu_is_double()) {
            CHECK_EQUAL(calls_of("cuIpcOpenMemHandle"), 1);
            CHECK_EQUAL(calls_of("cuMemMap"), 2);
            CHECK_EQUAL(calls_of("cuMemPoolImportPointer"), 1);
        }
        link.meet();
    });
}

/// The driver counts these opens, within one pool or of one allocation, across Weft's contexts.
WEFT_TEST(ipc_mappings_of_one_pool_or_allocation_close_independently) {
    need_gpus();
    const auto owner = [](const Link& link) {
        Side side(link);
        for (const weft_memory_kind kind : exportable_kinds) {
            const MemoryInfo memory{kind, 0};
            const auto one = VALUE_OF(side.rig.provider().allocate(memory, 100));
            const auto other = VALUE_OF(side.rig.provider().allocate(memory, 100));
            for (const MemoryHold* hold : {one.get(), other.get(), other.get()}) {
                CHECK_OK(side.rig.provider().copy_now(hold->address(), memory,
                                                      pattern(100, kind).data(), {}, 100));
                side.offer({hold->address(), 100, memory});
            }
            link.meet();
        }
    };
    run_pair(owner, [](const Link& link) {
        const Side side(link);
        const Side second_context(link);
        GpuBuffer local(WEFT_MEMORY_CUDA, 100);
        for (const weft_memory_kind kind : exportable_kinds) {
            auto one = side.take();
            auto other = side.take();
            auto other_again = second_context.take();
            side.check_get(local, *one, kind);
            side.check_get(local, *other, kind);
            second_context.check_get(local, *other_again, kind);
            one.reset();
            side.check_get(local, *other, kind);
            other.reset();
            second_context.check_get(local, *other_again, kind);
            other_again.reset();
            link.meet();
        }
    });
}

WEFT_TEST(ipc_closing_a_mapping_does_not_wait_for_a_running_kernel) {
    need_double();
    const auto owner = [](const Link& link) {
        const Side side(link);
        const std::size_t free_before = gpu_free_bytes();
        std::optional<GpuBuffer> buffer(std::in_place, WEFT_MEMORY_CUDA, mib);
        fill(*buffer, 1);
        side.offer(*buffer);
        link.meet();
        buffer.reset();
        CHECK_EQUAL(gpu_free_bytes(), free_before - mib);
        link.meet();
        check_memory_returns(free_before, mib);
        link.meet();
    };
    run_pair(owner, [](const Link& link) {
        const Side side(link);
        GpuBuffer local(WEFT_MEMORY_CUDA, 100);
        auto remote = side.take();
        side.check_get(local, *remote, 1);
        DRIVER(cuda_double_hold)(true);
        remote.reset();
        link.meet();
        link.meet();
        DRIVER(cuda_double_hold)(false);
        link.meet();
    });
}

WEFT_TEST(ipc_creates_no_context_for_host_memory) {
    need_gpus();
    const auto owner = [](const Link& link) {
        const Side side(link);
        const GpuBuffer buffer(WEFT_MEMORY_CUDA, 100);
        side.offer(buffer);
        link.meet();
    };
    run_pair(owner, [](const Link& link) {
        const Side side(link);
        const auto remote = side.take();
        for (int round = 0; round < 2; ++round) {
            CHECK_EQUAL(side.estimate({}, *remote).verdict, Estimate::Verdict::unsuitable);
            CHECK_FAILS(side.path.endpoint->prepare(*remote, {}), WEFT_ERR_UNSUPPORTED,
                        "no CUDA context");
            CHECK(!gpu_context_exists());
            CHECK_DRIVER(cuInit, 0);
        }
        link.meet();
    });
}

WEFT_TEST(ipc_knows_a_gpu_by_its_uuid_and_checks_peer_access) {
    need_double();
    const auto owner = [](const Link& link) {
        setenv("CUDA_VISIBLE_DEVICES", "0,3", 1);
        const Side side(link);
        for (const weft_memory_kind kind : exportable_kinds) {
            GpuBuffer seen(kind, 100, 0);
            const GpuBuffer unseen(kind, 100, 1);
            fill(seen, kind);
            side.offer(seen);
            side.offer(unseen);
            link.meet();
        }
    };
    run_pair(owner, [](const Link& link) {
        // Here the owner's GPU is number 2, and number 1 has access to it.
        setenv("CUDA_VISIBLE_DEVICES", "2,GPU-d1d1,0", 1);
        const Side side(link);
        GpuBuffer without_access(WEFT_MEMORY_CUDA, 100, 0);
        GpuBuffer with_access(WEFT_MEMORY_CUDA, 100, 1);
        GpuBuffer host(WEFT_MEMORY_HOST, 100);
        for (const weft_memory_kind kind : exportable_kinds) {
            auto seen = side.take();
            auto unseen = side.take();
            side.check_get(with_access, *seen, kind);
            side.check_get(host, *seen, kind);
            GpuBuffer same_gpu(WEFT_MEMORY_CUDA, 100, 2);
            side.check_get(same_gpu, *seen, kind);

            const Estimate far = side.estimate(info_of(without_access), *seen);
            CHECK_EQUAL(far.verdict, Estimate::Verdict::obstructed);
            CHECK_CONTAINS(far.reason, "GPU 0 (0000:a3:00.0) has no peer access to GPU 2");
            CHECK_FAILS(side.path.endpoint->prepare(*seen, info_of(without_access)),
                        WEFT_ERR_UNSUPPORTED, "no peer access");
            const Estimate hidden = side.estimate(info_of(with_access), *unseen);
            CHECK_EQUAL(hidden.verdict, Estimate::Verdict::obstructed);
            CHECK_CONTAINS(hidden.reason, "GPU-d3d3d3d3-d3d3-");
            seen.reset();
            unseen.reset();
            link.meet();
        }
    });
}

WEFT_TEST(ipc_loans_keep_their_mapping_until_it_is_stale) {
    need_gpus();
    constexpr std::size_t size = 256 * mib;
    static constexpr unsigned rounds = 6;
    const auto owner = [](const Link& link) {
        const Side side(link);
        link.meet();
        const std::size_t free_before = gpu_free_bytes();
        for (unsigned round = 0; round < rounds; ++round) {
            GpuBuffer buffer(WEFT_MEMORY_CUDA, size);
            for (const std::size_t offset : {std::size_t{3}, size - 100}) {
                buffer.write(offset, pattern(100, round).data(), 100);
                side.lend(buffer, offset, 100);
                link.meet();
            }
        }
        CHECK(gpu_free_bytes() + 3 * size > free_before);
        link.meet();
        check_memory_returns(free_before, size);
        link.meet();
    };
    run_pair(owner, [](const Link& link) {
        Side side(link, {{"WEFT_CUDA_MAPPING_IDLE", 1000'000'000'000}});
        GpuBuffer local(WEFT_MEMORY_CUDA, 100);
        link.meet();
        for (unsigned loan = 0; loan < 2 * rounds; ++loan) {
            RemoteMemory& borrowed = side.borrow(local);
            side.check_get(local, borrowed, loan / 2);
            side.path.endpoint->give_back(borrowed);
            side.path.domain->sweep();
            link.meet();
        }
        if (gpu_is_double()) {
            CHECK_EQUAL(calls_of("cuIpcOpenMemHandle"), rounds);
            CHECK_EQUAL(calls_of("cuIpcCloseMemHandle"), rounds - 1);
        }
        link.meet();
        side.path.endpoint.reset();
        link.meet();
    });
}

WEFT_TEST(ipc_mappings_come_and_go_while_the_heap_is_exhausted) {
    need_double();
    const auto owner = [](const Link& link) {
        const Side side(link);
        GpuBuffer buffer(WEFT_MEMORY_CUDA, mib);
        fill(buffer, 1);
        side.offer(buffer);
        link.meet();
    };
    run_pair(owner, [](const Link& link) {
        Side side(link);
        GpuBuffer local(WEFT_MEMORY_CUDA, mib);
        Parcel offer = link.receive();
        const std::size_t free_before = gpu_free_bytes();
        const auto import_afresh = [&] {
            const Path path(side.rig, "cuda_ipc", neighbour);
            Parcel parcel;
            parcel.bytes = offer.bytes;
            import_from(path, parcel);
        };
        CHECK(starve_at_each_step(import_afresh) > 0);
        auto remote = import_from(side.path, offer);
        side.check_get(local, *remote, 1);
        CHECK_EQUAL(gpu_free_bytes(), free_before - mib);
        CHECK(survives_famine([&] { remote.reset(); }));
        CHECK_EQUAL(gpu_free_bytes(), free_before);
        link.meet();
    });
}

WEFT_TEST(ipc_sweep_drops_idle_loans_only) {
    need_gpus();
    constexpr std::size_t size = 512 * mib;
    const auto owner = [](const Link& link) {
        const Side side(link);
        link.meet();
        const std::size_t free_before = gpu_free_bytes();
        {
            GpuBuffer buffer(WEFT_MEMORY_CUDA, size);
            buffer.write(0, pattern(100, 1).data(), 100);
            side.lend(buffer, 0, 100);
            link.meet();
        }
        check_memory_returns(free_before, size);
        link.meet();
    };
    run_pair(owner, [](const Link& link) {
        const Side side(link, {{"WEFT_CUDA_MAPPING_IDLE", 0}});
        GpuBuffer local(WEFT_MEMORY_CUDA, 100);
        link.meet();
        RemoteMemory& borrowed = side.borrow(local);
        side.path.domain->sweep();
        side.check_get(local, borrowed, 1);
        side.path.endpoint->give_back(borrowed);
        std::thread([&] { side.path.domain->sweep(); }).join();
        link.meet();
        link.meet();
    });
}

} // namespace
} // namespace weft::test

// What a neighbour says of its GPU memory, in an export or a loan: it is accepted exactly if a
// plain reading of the format finds it whole and around the range. This process has no CUDA
// context, so no handle is ever opened.
#include "base/system.hpp"
#include "fuzz/module_rig.hpp"

#include <sys/eventfd.h>

namespace weft::test::fuzz::cuda_handles {

// The format of transport/cuda_ipc/wire.hpp, without the driver's header.
using Handle = std::array<std::byte, 64>;

struct Export {
    GpuUuid gpu;
    std::uint64_t offset;
    std::uint32_t kind;
    std::uint32_t chunk_count;
};

struct Chunk {
    std::uint64_t buffer_id;
    std::uint64_t size;
};

struct Lending {
    GpuUuid gpu;
    Chunk chunk;
    std::uint64_t owner_address;
    std::uint64_t offset;
    Handle handle;
};

constexpr std::uint64_t chunk_size = std::uint64_t{2} << 20;

RemoteRange some_range(Input& input) {
    return {input.among<std::uint64_t>({8, 0, chunk_size - 8, chunk_size, 2 * chunk_size, ~0ULL}),
            {WEFT_MEMORY_CUDA, 0}};
}

Chunk some_chunk(Input& input) {
    return {input.below(4), input.among<std::uint64_t>({chunk_size, chunk_size, 8, 1ULL << 63U})};
}

bool makes_sense(Parcel parcel, std::size_t descriptors, std::uint64_t length) {
    Export head{};
    if (!parcel.take(head)) {
        return false;
    }
    std::uint64_t size = 0;
    for (Chunk chunk{}; head.chunk_count > 0 && parcel.take(chunk); size += chunk.size) {
        if (chunk.size == 0 || chunk.size > UINT64_MAX - size) {
            return false;
        }
        --head.chunk_count;
        descriptors -= head.kind == WEFT_MEMORY_CUDA ? 0 : 1;
        if (head.kind != WEFT_MEMORY_CUDA_VMM && head.chunk_count > 0) {
            return false;
        }
    }
    Handle handle{};
    const bool has_handle = head.kind == WEFT_MEMORY_CUDA || head.kind == WEFT_MEMORY_CUDA_POOL;
    return (has_handle ? parcel.take(handle) : head.kind == WEFT_MEMORY_CUDA_VMM) && size > 0 &&
           head.chunk_count == 0 && descriptors == 0 && within(head.offset, length, size);
}

std::unique_ptr<RemoteMemory> import_one(Domain& domain, Input& input) {
    const auto kind = input.among<std::uint32_t>(
        {WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA_POOL, WEFT_MEMORY_CUDA_VMM, WEFT_MEMORY_CUDA_VMM});
    const std::uint32_t chunks = kind == WEFT_MEMORY_CUDA_VMM ? input.among({1U, 2U, 5U}) : 1;
    Parcel parcel;
    parcel.put(Export{{}, input.among<std::uint64_t>({0, 0, 8, chunk_size}), kind, chunks});
    for (std::uint32_t count = 0; count < chunks; ++count) {
        parcel.put(some_chunk(input));
    }
    if (kind != WEFT_MEMORY_CUDA_VMM) {
        parcel.put(Handle{});
    }
    input.garble(parcel.bytes, 2);
    const std::size_t descriptors =
        input.one_in(8) ? input.below(4) : (kind == WEFT_MEMORY_CUDA ? 0 : chunks);
    const bool lacks_one = descriptors > 0 && input.one_in(8);
    while (parcel.descriptors.size() < descriptors) {
        parcel.descriptors.emplace_back(
            lacks_one && parcel.descriptors.empty() ? -1 : eventfd(0, EFD_CLOEXEC));
    }

    const RemoteRange range = some_range(input);
    Parcel copy;
    copy.bytes = parcel.bytes;
    const bool is_sound = makes_sense(std::move(copy), descriptors, range.length);
    Result<std::unique_ptr<RemoteMemory>> imported = domain.import_memory({}, range, parcel);
    CHECK_EQUAL(imported.status().code(),
                !is_sound ? WEFT_ERR_PROTOCOL : (lacks_one ? WEFT_ERR_LIMIT : WEFT_OK));
    reach(imported.ok() ? "an export" : "a refused export");
    return imported.ok() ? std::move(*imported) : nullptr;
}

void borrow(Endpoint& endpoint, Input& input) {
    Lending loan{{},
                 some_chunk(input),
                 input.among<std::uint64_t>({0, chunk_size, 8, ~7ULL}),
                 input.among<std::uint64_t>({0, 0, 8, chunk_size}),
                 {}};
    std::vector<std::byte> bytes = copy_of(bytes_of(loan));
    input.garble(bytes, 2);
    const RemoteRange range = some_range(input);
    const bool is_sound =
        read_exactly(bytes, loan) && within(loan.offset, range.length, loan.chunk.size);
    // A sound one is kept, and then found to be of no use for host memory.
    CHECK_EQUAL(endpoint.borrow(bytes, range, {}).status().code(),
                is_sound ? WEFT_ERR_UNSUPPORTED : WEFT_ERR_PROTOCOL);
    reach(is_sound ? "a loan" : "a refused loan");
}

ModuleRig& open_rig() {
    load_library("../test/cuda/double/.libs/libcuda.so.1"); // So the module finds no other.
    return *new ModuleRig(load_module("cuda"), "cuda_ipc", "gpu", {});
}

void run(Input& input) {
    static ModuleRig& rig = open_rig();
    const std::unique_ptr<Copier> copier = rig.module.memory_provider->open_copier();
    Result<std::unique_ptr<Iface>> iface = rig.domain->open_iface(copier.get());
    CHECK(iface.ok());
    Parcel offer;
    Result<std::unique_ptr<Endpoint>> endpoint = (*iface)->accept_peer({.neighbour = true}, offer);
    CHECK(endpoint.ok());

    const std::vector<std::byte> own = offer.bytes;
    input.garble(offer.bytes, 8);
    const bool is_sound = std::ranges::equal(Input(offer.bytes).bytes(own.size()), own);
    CHECK_EQUAL((*endpoint)->connect(offer).code(), is_sound ? WEFT_OK : WEFT_ERR_PROTOCOL);

    std::vector<std::unique_ptr<RemoteMemory>> imported;
    for (int count = 0; is_sound && count < 12 && !input.empty(); ++count) {
        if (input.one_in(2)) {
            borrow(**endpoint, input);
        } else {
            imported.push_back(import_one(*rig.domain, input));
        }
    }
}

const bool added = add_target(
    {"cuda_ipc", run, 1'000, {"an export", "a refused export", "a loan", "a refused loan"}});

} // namespace weft::test::fuzz::cuda_handles

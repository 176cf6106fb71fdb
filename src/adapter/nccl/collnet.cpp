// NCCL's CollNet table. A comm is a group with one member for each node, whose collectives are
// offloaded to aggregators.
#include "comm.hpp"
#include "devices.hpp"

#include <weft/collective.hpp>

#include <algorithm>
#include <span>

namespace weft::nccl {
namespace {

/// NCCL has up to eight steps in flight for each of eight groups of channels.
constexpr std::size_t most_requests = 64;
/// All ranks connect right after they have traded handles.
constexpr std::chrono::seconds meeting_time(60);

/// In the order of NCCL's numbers.
constexpr std::array datatypes = {
    WEFT_TYPE_INT8,   WEFT_TYPE_UINT8, WEFT_TYPE_INT32, WEFT_TYPE_UINT32, WEFT_TYPE_INT64,
    WEFT_TYPE_UINT64, WEFT_TYPE_HALF,  WEFT_TYPE_FLOAT, WEFT_TYPE_DOUBLE, WEFT_TYPE_BFLOAT16};
constexpr std::array reductions = {WEFT_REDUCE_SUM, WEFT_REDUCE_PRODUCT, WEFT_REDUCE_MAX,
                                   WEFT_REDUCE_MIN};

struct Arithmetic {
    static bool exists(Datatype type, Reduction reduction) {
        return static_cast<std::size_t>(type) < datatypes.size() &&
               static_cast<std::size_t>(reduction) < reductions.size();
    }

    static Arithmetic of(Datatype type, Reduction reduction) {
        require(exists(type, reduction), "the type or reduction is not supported");
        const weft_datatype own = datatypes[static_cast<std::size_t>(type)];
        return {own, reductions[static_cast<std::size_t>(reduction)], weft_datatype_size(own)};
    }

    weft_datatype type;
    weft_reduction reduction;
    std::size_t element_size;
};

struct Window {
    Window(int part_count, const Part* its_parts, std::size_t its_bytes_per_rank,
           std::size_t its_offset, std::size_t size)
        : bytes_per_rank(its_bytes_per_rank), offset(its_offset), whole{.size = size} {
        require(part_count == 0 || (part_count > 0 && its_parts != nullptr),
                "a window's parts are missing");
        parts = {its_parts, static_cast<std::size_t>(part_count)};
        std::size_t covered = 0;
        for (const Part& part : parts) {
            require(part.size <= size - covered, "the parts are longer than their window");
            covered += part.size;
        }
        require(covered == size, "the parts are shorter than their window");
        if (parts.size() == 1) {
            whole = {parts[0].address, size, parts[0].memory};
        }
    }

    /// Where it lies in a row: in its only part, or else in the request.
    [[nodiscard]] std::byte* row(Request& request) const {
        if (parts.size() > 1) {
            request.window.resize(whole.size);
        }
        return parts.size() > 1 ? request.window.data() : static_cast<std::byte*>(whole.address);
    }

    /// How much of it lies before this rank's block.
    [[nodiscard]] std::size_t before(std::size_t rank) const {
        return std::clamp(rank * bytes_per_rank, offset, offset + whole.size) - offset;
    }

    std::size_t bytes_per_rank;
    std::size_t offset;
    std::span<const Part> parts;
    Buffer whole;
};

class Team final : public Comm {
public:
    Team(std::shared_ptr<Station> station, std::size_t ranks, std::size_t rank)
        : Comm(std::move(station), most_requests), rank_(rank), blocks_(ranks) {}

    ~Team() override {
        const auto held = station_->lock();
        settle(nullptr);
        station_->dispose(group_);
    }

    /// Waits for all members, so that NCCL can still do without CollNet if they cannot meet.
    void meet(const std::vector<Address>& members, std::uint64_t id) {
        {
            weft_group_params params{};
            params.flags = WEFT_GROUP_OFFLOAD | WEFT_GROUP_REDUCE_ON_HOST;
            params.id = id;
            const auto held = station_->lock();
            group_ = Group(station_->worker(), members, params);
        }
        const auto deadline = std::chrono::steady_clock::now() + meeting_time;
        Request* barrier = nullptr;
        while (barrier == nullptr || !test(*barrier)) {
            if (std::chrono::steady_clock::now() > deadline) {
                throw Error(WEFT_ERR_TIMED_OUT, "not all ranks have joined the CollNet group");
            }
            if (barrier == nullptr) {
                barrier = post({}, {}, [&](Request&, const Options& options) {
                    return group().barrier(options);
                });
            }
            std::this_thread::sleep_for(std::chrono::microseconds(100));
        }
    }

    Request* allreduce(const Buffer& source, const Buffer& result, const Arithmetic& how) {
        return post(source, result, [&](Request&, const Options& options) {
            return group().allreduce(source.address, result.address, source.size / how.element_size,
                                     how.type, how.reduction, options);
        });
    }

    Request* allgather(const Buffer& source, const Window& window) {
        return post(window.whole, source, [&](Request& request, const Options& options) {
            cut(window, 1);
            std::byte* row = window.row(request);
            if (window.parts.size() > 1) {
                request.scatter_to.assign(window.parts.begin(), window.parts.end());
            }
            return group().allgather_blocks(own_block(source, window, row), row, blocks_.data(),
                                            options);
        });
    }

    Request* reduce_scatter(const Window& window, const Buffer& result, const Arithmetic& how) {
        return post(window.whole, result, [&](Request& request, const Options& options) {
            cut(window, how.element_size);
            std::byte* row = window.row(request);
            if (window.parts.size() > 1) {
                gather(window.parts, row);
            }
            return group().reduce_scatter_blocks(row, own_block(result, window, row),
                                                 blocks_.data(), how.type, how.reduction, options);
        });
    }

private:
    void call_off(Request& /*request*/) override { group_.reset(); }

    [[nodiscard]] const Group& group() const {
        if (!group_) {
            throw Error(WEFT_ERR_CANCELED, "memory was deregistered in the middle of a collective");
        }
        return group_;
    }

    /// Sets `blocks_` to the elements that each rank has in the window.
    void cut(const Window& window, std::size_t element_size) {
        std::size_t all = 0;
        require(!__builtin_mul_overflow(window.bytes_per_rank, blocks_.size(), &all) &&
                    window.offset <= all && window.whole.size <= all - window.offset,
                "a window ends behind the last rank's block");
        for (std::size_t rank = 0; rank < blocks_.size(); ++rank) {
            const std::size_t bytes = window.before(rank + 1) - window.before(rank);
            require(bytes % element_size == 0, "a window cuts through an element");
            blocks_[rank] = bytes / element_size;
        }
    }

    /// For an empty block NCCL passes a pointer that means nothing.
    [[nodiscard]] void* own_block(const Buffer& block, const Window& window, std::byte* row) const {
        return blocks_[rank_] > 0 ? block.address : row + window.before(rank_);
    }

    void gather(std::span<const Part> parts, std::byte* next) const {
        for (const Part& part : parts) {
            station_->context().copy(next, part.address, part.size);
            next += part.size;
        }
    }

    const std::size_t rank_;
    std::vector<std::size_t> blocks_;
    Group group_;
};

Team& team_of(void* comm) {
    return static_cast<Team&>(given<Comm>(comm));
}

void connect_ranks(void** handles, int ranks, int rank, void* listener, void** comm) {
    void*& made = output(comm);
    const std::shared_ptr<Station>& station = given<ListenComm>(listener).station;
    require(handles != nullptr && rank >= 0 && rank < ranks, "the rank is not among the handles");
    std::vector<Address> members;
    for (void* handle : std::span(handles, static_cast<std::size_t>(ranks))) {
        members.push_back(Handle::read(handle).address);
    }
    const auto own = static_cast<std::size_t>(rank);
    require(members[own] == station->address(), "this rank's handle is not its listener's");
    auto team = std::make_unique<Team>(station, members.size(), own);
    team->meet(members, Handle::read(handles[0]).number);
    made = static_cast<Comm*>(team.release());
}

void reduce_support(Datatype type, Reduction reduction, int* supported) {
    output(supported) = Arithmetic::exists(type, reduction) ? 1 : 0;
}

void iallreduce(void* comm, void* source, void* result, std::size_t count, Datatype type,
                Reduction reduction, void* source_memory, void* result_memory, void** request) {
    void*& made = output(request);
    const Arithmetic how = Arithmetic::of(type, reduction);
    const std::size_t size = std::min(count, longest_transfer + 1) * how.element_size;
    made =
        team_of(comm).allreduce({source, size, source_memory}, {result, size, result_memory}, how);
}

void iallgather(void* comm, void* source, int part_count, Part* parts, std::size_t bytes_per_rank,
                std::size_t window_offset, std::size_t window_bytes, void* source_memory,
                void** request) {
    void*& made = output(request);
    const Window window(part_count, parts, bytes_per_rank, window_offset, window_bytes);
    made = team_of(comm).allgather({.address = source, .memory = source_memory}, window);
}

void ireducescatter(void* comm, int part_count, Part* parts, void* result,
                    std::size_t bytes_per_rank, std::size_t window_offset, std::size_t window_bytes,
                    Datatype type, Reduction reduction, void* result_memory, void** request) {
    void*& made = output(request);
    const Window window(part_count, parts, bytes_per_rank, window_offset, window_bytes);
    made = team_of(comm).reduce_scatter(window, {.address = result, .memory = result_memory},
                                        Arithmetic::of(type, reduction));
}

void iflush(void* comm, void* data, int size, void* memory, void** request) {
    output(request);
    team_of(comm).flush({data, static_cast<std::size_t>(size), memory});
}

} // namespace

extern "C" WEFT_API constinit const CollNetTable ncclCollNetPlugin_v10 = {
    .name = "Weft",
    .init = entry<initialise>,
    .devices = entry<count_devices>,
    .get_properties = entry<describe_device>,
    .listen = entry<listen>,
    .connect = entry<connect_ranks>,
    .reduce_support = entry<reduce_support>,
    .register_memory = entry<register_memory>,
    .register_dmabuf = nullptr,
    .deregister_memory = entry<deregister_memory>,
    .iallreduce = entry<iallreduce>,
    .iallgather = entry<iallgather>,
    .ireducescatter = entry<ireducescatter>,
    .iflush = entry<iflush>,
    .test = entry<test>,
    .close = entry<close_comm>,
    .close_listen = entry<close_listen>,
    .make_virtual_device = nullptr,
};

} // namespace weft::nccl

// The requests that one libfabric provider serves for another, sent by a plain worker. Each gets
// one answer, and a region changes or shows only as its rights allow.
#include "adapter/libfabric/wire.hpp"
#include "fuzz/stage.hpp"

#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/providers/fi_prov.h>

#include <filesystem>

namespace weft::test::fuzz::provider_requests {

namespace wire = weft::fi::wire;

/// An endpoint of the provider, opened without libfabric, and a worker that is connected to it.
class Pair {
public:
    Pair() {
        open_provider();
        constexpr std::array<std::uint64_t, 3> rights = {FI_REMOTE_READ | FI_REMOTE_WRITE,
                                                         FI_REMOTE_READ, FI_REMOTE_WRITE};
        for (std::size_t index = 0; index < regions.size(); ++index) {
            regions[index].assign(length, 'r');
            fid_mr* region = nullptr;
            CHECK_EQUAL(fi_mr_reg(domain_, regions[index].data(), length, rights[index], 0, index,
                                  0, &region, nullptr),
                        0);
            keys[index] = fi_mr_key(region);
        }
        WorkerAddress name{};
        std::size_t size = name.size();
        CHECK_EQUAL(fi_getname(&endpoint_->fid, name.data(), &size), 0);
        CHECK_OK(weft_ep_create(stage_.worker, name.data(), size, nullptr, &ep_));
        const auto keep = [](void* self, const weft_am* message) {
            Pair& pair = *static_cast<Pair*>(self);
            CHECK(!pair.answer_ && read_exactly({static_cast<const std::byte*>(message->header),
                                                 message->header_length},
                                                pair.answer_.emplace()));
            pair.told = message->length;
        };
        CHECK_OK(weft_am_set_handler(stage_.worker, 0, keep, this, nullptr));
    }

    void send(wire::Kind kind, Bytes header, Bytes payload) {
        const auto params = sized(weft_op_params{.flags = WEFT_SILENT | WEFT_INJECT});
        CHECK_OK(weft_am_send(ep_, static_cast<std::uint32_t>(kind), header.data(), header.size(),
                              payload.data(), payload.size(), &params));
    }

    wire::Answer await_answer() {
        wait_until(
            [&] {
                fi_cq_data_entry entry{};
                fi_cq_read(cq_, &entry, 1);
                stage_.poll();
                return answer_.has_value();
            },
            "the provider's answer");
        return *std::exchange(answer_, std::nullopt);
    }

    static constexpr std::size_t length = 256;
    /// For both rights, for reading, and for writing.
    std::array<std::string, 3> regions;
    std::array<std::uint64_t, 3> keys{};
    /// The length of the last answer's payload.
    std::uint64_t told = 0;

private:
    void open_provider() {
        setenv("WEFT_TRANSPORTS", "shm", 1);
        setenv("WEFT_TCP_INTERFACES", "lo", 1);
        setenv("WEFT_LOG", "off", 1);
        const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
        void* library = dlopen((folder / "provider/.libs/libweft-fi.so").c_str(), RTLD_NOW);
        CHECK(library != nullptr);
        const fi_provider* provider =
            reinterpret_cast<fi_provider* (*)()>(dlsym(library, "fi_prov_ini"))();
        fi_info hints{};
        hints.caps = FI_RMA | FI_ATOMIC;
        CHECK_EQUAL(provider->getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, &hints, &info_), 0);
        CHECK_EQUAL(provider->fabric(info_->fabric_attr, &fabric_, nullptr), 0);
        CHECK_EQUAL(fi_domain(fabric_, info_, &domain_, nullptr), 0);
        fi_av_attr av_attributes{};
        fid_av* av = nullptr;
        CHECK_EQUAL(fi_av_open(domain_, &av_attributes, &av, nullptr), 0);
        fi_cq_attr cq_attributes{.format = FI_CQ_FORMAT_DATA};
        CHECK_EQUAL(fi_cq_open(domain_, &cq_attributes, &cq_, nullptr), 0);
        CHECK_EQUAL(fi_endpoint(domain_, info_, &endpoint_, nullptr), 0);
        CHECK_EQUAL(fi_ep_bind(endpoint_, &av->fid, 0), 0);
        CHECK_EQUAL(fi_ep_bind(endpoint_, &cq_->fid, FI_TRANSMIT | FI_RECV), 0);
        CHECK_EQUAL(fi_enable(endpoint_), 0);
    }

    Stage stage_{open_context({{"TRANSPORTS", "shm"}})};
    fi_info* info_ = nullptr;
    fid_fabric* fabric_ = nullptr;
    fid_domain* domain_ = nullptr;
    fid_cq* cq_ = nullptr;
    fid_ep* endpoint_ = nullptr;
    weft_ep* ep_ = nullptr;
    std::optional<wire::Answer> answer_;
};

void run(Input& input) {
    static Pair& pair = *new Pair;
    constexpr std::array sizes = {1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16, 16, 32, 16, 16};
    wire::Atomic request{.token = 7,
                         .datatype = static_cast<std::uint8_t>(input.below(sizes.size())),
                         .op = static_cast<std::uint8_t>(input.below(FI_MSWAP + 2)),
                         .fetches = input.one_in(2),
                         .has_data = input.one_in(4),
                         .span_count = input.among({1U, 1U, 2U, 8U, 0U})};
    std::size_t bytes = 0;
    for (wire::Span& span : std::span(request.spans).first(request.span_count)) {
        span = {input.below(Pair::length), input.below(4), pair.keys[input.below(3)]};
        bytes += span.count * sizes[request.datatype];
    }
    std::vector<std::byte> header = copy_of(bytes_of(request).first(
        offsetof(wire::Atomic, spans) + request.span_count * sizeof(wire::Span)));
    std::vector<std::byte> payload(bytes * (request.op == FI_ATOMIC_READ ? 0
                                            : request.op >= FI_CSWAP     ? 2
                                                                         : 1),
                                   input.any<std::byte>());
    const wire::Kind kind =
        input.one_in(4) ? static_cast<wire::Kind>(input.below(3)) : wire::Kind::atomic;
    if (kind == wire::Kind::keys) {
        payload = copy_of(bytes_of(pair.keys));
    }
    input.garble(header, 3);
    input.garble(payload, 6);

    const std::array<std::string, 3> before = pair.regions;
    pair.send(kind, header, payload);
    if (kind == wire::Kind::answer || header.size() < sizeof request.token) {
        // That gets no answer, so the next to come is that of a receipt.
        header = copy_of(bytes_of(wire::Request{8}));
        pair.send(wire::Kind::receipt, header, {});
    }
    const wire::Answer answer = pair.await_answer();
    request = Input(header).any<wire::Atomic>();
    CHECK_EQUAL(answer.token, request.token);
    CHECK(pair.regions[1] == before[1]);
    if (answer.status != WEFT_OK) {
        CHECK(pair.regions == before && pair.told == 0);
        reach("a refused request");
    } else if (kind == wire::Kind::atomic && pair.told > 0) {
        for (const wire::Span& span : std::span(request.spans).first(request.span_count)) {
            CHECK(span.key != pair.keys[2]);
        }
        reach("fetched values");
    }
}

const bool added = add_target({"provider", run, 3'000, {"a refused request", "fetched values"}});

} // namespace weft::test::fuzz::provider_requests

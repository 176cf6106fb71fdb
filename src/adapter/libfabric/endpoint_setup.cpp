#include "endpoint.hpp"
#include "transfers.hpp"

#include <fcntl.h>

#include <cstdlib>
#include <cstring>

namespace weft::fi {
namespace {

/// How long closing waits for peers to take what was injected.
constexpr int linger_ms = 2000;

/// The options that libfabric has gained since 1.17, whose headers may be this build's.
enum LaterOption : int {
    cuda_api_permitted = 10,
    shared_memory_permitted,
    max_msg_size,
    max_tagged_size,
    max_rma_size,
    max_atomic_bytes,
    inject_msg_size,
    inject_tagged_size,
    inject_rma_size,
    inject_atomic_size
};

/// Zero for an option that is not a fixed size.
std::size_t limit_for(int option) {
    switch (option) {
    case FI_OPT_TX_SIZE:
    case FI_OPT_RX_SIZE:
        return queue_size;
    case max_msg_size:
    case max_tagged_size:
    case max_rma_size:
        return max_message_size;
    case max_atomic_bytes:
    case inject_atomic_size:
        return max_atomic_size;
    case inject_msg_size:
    case inject_tagged_size:
    case inject_rma_size:
        return inject_size;
    default:
        return 0;
    }
}

template <typename Value>
int give_option(Value given, void* value, std::size_t* length) {
    if (std::exchange(*length, sizeof given) < sizeof given) {
        return -FI_ETOOSMALL;
    }
    std::memcpy(value, &given, sizeof given);
    return 0;
}

template <typename Value>
std::optional<Value> read_option(const void* value, std::size_t length) {
    return length == sizeof(Value) ? std::optional(*static_cast<const Value*>(value))
                                   : std::nullopt;
}

/// weft-mpirun names an empty file, and warns if it is still empty when the job has ended.
void sign_receipt() {
    const char* file = std::getenv("FI_WEFT_RECEIPT");
    for (const char* name : {"PMIX_RANK", "PMI_RANK"}) {
        if (const char* rank = std::getenv(name); rank != nullptr && std::strcmp(rank, "0") != 0) {
            return; // One is enough, and the file may lie on a server that all ranks share.
        }
    }
    if (const int fd = file == nullptr ? -1 : ::open(file, O_WRONLY | O_APPEND | O_CLOEXEC);
        fd >= 0) {
        const Descriptor receipt(fd);
        [[maybe_unused]] const ssize_t written = ::write(fd, "\n", 1);
    }
}

template <typename Attributes>
Side side_from(const fi_info& info, const Attributes* attributes) {
    const bool has_own = attributes != nullptr && attributes->caps != 0;
    // The attributes of a side are often left as they were while the endpoint's caps are narrowed.
    return {.caps = complete_caps(info.caps) & (has_own ? complete_caps(attributes->caps) : ~0ULL),
            .op_flags = attributes != nullptr ? attributes->op_flags : 0};
}

constinit fi_ops_collective no_collectives = refusing<fi_ops_collective>();

} // namespace

constinit fi_ops Endpoint::base_ops = [] {
    auto table = refusing<fi_ops>();
    table.close = in_turn<Endpoint, close_unused<Endpoint>>;
    table.bind = in_turn<Endpoint, &Endpoint::bind>;
    table.control = in_turn<Endpoint, &Endpoint::control>;
    return table;
}();

constinit fi_ops_ep Endpoint::endpoint_ops = [] {
    auto table = refusing<fi_ops_ep>();
    table.cancel = in_turn<Endpoint, &Endpoint::cancel>;
    table.getopt = in_turn<Endpoint, &Endpoint::get_option>;
    table.setopt = in_turn<Endpoint, &Endpoint::set_option>;
    return table;
}();

constinit fi_ops_cm Endpoint::name_ops = [] {
    auto table = refusing<fi_ops_cm>();
    table.getname = at_any_time<Endpoint, &Endpoint::get_name>;
    return table;
}();

Endpoint::Endpoint(Domain& domain, const fi_info& info, OwnedWorker worker, void* context)
    : fid_ep{{FI_CLASS_EP, context, &base_ops},
             &endpoint_ops,
             &name_ops,
             &message_table_,
             &rma_table_,
             &tagged_table_,
             &atomic_table_,
             &no_collectives},
      DomainObject(domain), transmit(side_from(info, info.tx_attr)),
      receive(side_from(info, info.rx_attr)), queue_(weft_worker_cq(worker.get())),
      message_table_(refusing<fi_ops_msg, FI_EOPBADSTATE>()),
      tagged_table_(refusing<fi_ops_tagged, FI_EOPBADSTATE>()),
      rma_table_(refusing<fi_ops_rma, FI_EOPBADSTATE>()),
      atomic_table_(refusing<fi_ops_atomic, FI_EOPBADSTATE>()), worker_(std::move(worker)) {
    add_atomic_queries(atomic_table_);
    weft_worker_fd(worker_.get(), &descriptor_);
}

int Endpoint::open(Domain& domain, fi_info* info, fid_ep** opened, void* context) {
    if (info == nullptr || opened == nullptr || !can_honour(*info)) {
        return -FI_EINVAL;
    }
    auto params = defaults<weft_worker_params>();
    params.flags = WEFT_WORKER_PEER_EVENTS;
    weft_worker* worker = nullptr;
    if (const weft_status status = weft_worker_create(domain.context(), &params, &worker);
        status != WEFT_OK) {
        return domain.result_of(status);
    }
    OwnedWorker owned(worker);
    *opened = new Endpoint(domain, *info, std::move(owned), context);
    return 0;
}

Endpoint::~Endpoint() {
    if (is_enabled_) {
        linger();
    }
    std::erase(domain().endpoints, this);
    for (Waitable* bound : bindings()) {
        if (bound != nullptr) {
            bound->detach(*this);
            --bound->users;
        }
    }
}

/// Closing may drop what is pending, but nobody could have waited for an injected operation.
void Endpoint::linger() {
    try {
        if (has_backlog() &&
            !turns().wait({this}, deadline_after(linger_ms), [this] { return !has_backlog(); })) {
            domain().tell(WEFT_ERR_TIMED_OUT, "an endpoint closes with injected data that its peer "
                                              "has not taken within 2 s; the data is lost");
        }
    } catch (const std::exception& error) {
        domain().tell(WEFT_ERR_SYSTEM, error.what());
    }
}

std::array<Waitable*, 6> Endpoint::bindings() const {
    return {transmit.cq, receive.cq, send_counter, receive_counter_, read_counter_, write_counter_};
}

int Endpoint::bind(fid_t other, std::uint64_t flags) {
    if (is_enabled_) {
        return -FI_EOPBADSTATE;
    }
    if (auto* cq = recognise<CompletionQueue>(other)) {
        return &cq->domain() == &domain() ? bind_queue(*cq, flags) : -FI_EDOMAIN;
    }
    if (auto* counter = recognise<Counter>(other)) {
        return &counter->domain() == &domain() ? bind_counter(*counter, flags) : -FI_EDOMAIN;
    }
    if (auto* vector = recognise<AddressVector>(other); vector != nullptr && !addresses_) {
        if (&vector->domain() != &domain()) {
            return -FI_EDOMAIN;
        }
        addresses_.emplace(*vector);
        return 0;
    }
    if (auto* queue = recognise<EventQueue>(other); queue != nullptr && !events_) {
        events_.emplace(*queue);
        return 0;
    }
    return -FI_EINVAL;
}

int Endpoint::bind_queue(CompletionQueue& cq, std::uint64_t flags) {
    if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0 ||
        (flags & (FI_TRANSMIT | FI_RECV)) == 0) {
        return -FI_EBADFLAGS;
    }
    const std::array<std::pair<std::uint64_t, Side*>, 2> sides{
        {{FI_TRANSMIT, &transmit}, {FI_RECV, &receive}}};
    for (const auto& [flag, side] : sides) {
        if ((flags & flag) != 0 && side->cq != nullptr) {
            return -FI_EINVAL;
        }
    }
    for (const auto& [flag, side] : sides) {
        if ((flags & flag) != 0) {
            side->cq = &cq;
            side->implied_flags = (flags & FI_SELECTIVE_COMPLETION) != 0 ? 0 : FI_COMPLETION;
            ++cq.users;
        }
    }
    return 0;
}

int Endpoint::bind_counter(Counter& counter, std::uint64_t flags) {
    // Peers' reads and writes pass the target by, so they cannot be counted: no FI_RMA_EVENT.
    if (flags == 0 || (flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE)) != 0) {
        return -FI_EBADFLAGS;
    }
    const std::array<std::pair<std::uint64_t, Counter**>, 4> places{{{FI_SEND, &send_counter},
                                                                     {FI_RECV, &receive_counter_},
                                                                     {FI_READ, &read_counter_},
                                                                     {FI_WRITE, &write_counter_}}};
    for (const auto& [flag, place] : places) {
        if ((flags & flag) != 0 && *place != nullptr) {
            return -FI_EINVAL;
        }
    }
    for (const auto& [flag, place] : places) {
        if ((flags & flag) != 0) {
            *place = &counter;
            ++counter.users;
        }
    }
    return 0;
}

int Endpoint::enable() {
    if (is_enabled_) {
        return 0;
    }
    if (!addresses_) {
        return -FI_ENOAV;
    }
    if (((transmit.caps & (FI_SEND | FI_READ | FI_WRITE)) != 0 && transmit.cq == nullptr) ||
        ((receive.caps & FI_RECV) != 0 && receive.cq == nullptr)) {
        return -FI_ENOCQ;
    }
    follow(**addresses_);
    if (const weft_status status = requests.serve(); status != WEFT_OK) {
        return domain().result_of(status);
    }
    for (Waitable* bound : bindings()) {
        if (bound != nullptr) {
            bound->attach(*this);
        }
    }
    domain().endpoints.push_back(this);
    message_table_ = message_table(transmit.caps, receive.caps);
    tagged_table_ = tagged_table(transmit.caps, receive.caps);
    rma_table_ = rma_table(transmit.caps);
    atomic_table_ = atomic_table(transmit.caps);
    is_enabled_ = true;
    if ((transmit.caps & FI_TAGGED) != 0) {
        sign_receipt();
    }
    return 0;
}

int Endpoint::control(int command, void* argument) {
    if (command == FI_ENABLE) {
        return enable();
    }
    if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) {
        return -FI_ENOSYS;
    }
    auto* flags = static_cast<std::uint64_t*>(argument);
    const std::uint64_t which = flags == nullptr ? 0 : *flags & (FI_TRANSMIT | FI_RECV);
    if (which != FI_TRANSMIT && which != FI_RECV) {
        return -FI_EINVAL;
    }
    Side& side = which == FI_TRANSMIT ? transmit : receive;
    if (command == FI_GETOPSFLAG) {
        *flags = side.op_flags;
        return 0;
    }
    if ((*flags & ~which & ~(which == FI_TRANSMIT ? transmit_op_flags : receive_op_flags)) != 0) {
        return -FI_EBADFLAGS;
    }
    side.op_flags = *flags & ~which;
    return 0;
}

int Endpoint::get_name(void* address, std::size_t* length) const {
    if (length == nullptr) {
        return -FI_EINVAL;
    }
    if (*length < WEFT_ADDRESS_SIZE) {
        *length = WEFT_ADDRESS_SIZE;
        return -FI_ETOOSMALL;
    }
    return -error_for(weft_worker_address(worker(), address, length));
}

int Endpoint::get_option(int level, int name, void* value, std::size_t* length) const {
    if (level != FI_OPT_ENDPOINT) {
        return -FI_ENOPROTOOPT;
    }
    if (value == nullptr || length == nullptr) {
        return -FI_EINVAL;
    }
    switch (name) {
    case FI_OPT_MIN_MULTI_RECV:
        return give_option(min_multi_receive, value, length);
    case FI_OPT_FI_HMEM_P2P:
        return give_option<int>(FI_HMEM_P2P_ENABLED, value, length);
    case cuda_api_permitted:
    case shared_memory_permitted:
        return give_option(true, value, length);
    default:
        return limit_for(name) == 0 ? -FI_ENOPROTOOPT : give_option(limit_for(name), value, length);
    }
}

int Endpoint::set_option(int level, int name, const void* value, std::size_t length) {
    if (level != FI_OPT_ENDPOINT) {
        return -FI_ENOPROTOOPT;
    }
    if (value == nullptr) {
        return -FI_EINVAL;
    }
    // Which paths may be taken is a matter of Weft's settings, for the whole domain.
    if (name == FI_OPT_FI_HMEM_P2P) {
        const std::optional<int> mode = read_option<int>(value, length);
        const bool leaves_the_choice = mode == FI_HMEM_P2P_ENABLED || mode == FI_HMEM_P2P_PREFERRED;
        return !mode ? -FI_EINVAL : leaves_the_choice ? 0 : -FI_EOPNOTSUPP;
    }
    if (name == cuda_api_permitted || name == shared_memory_permitted) {
        const std::optional<bool> permitted = read_option<bool>(value, length);
        return !permitted ? -FI_EINVAL : *permitted ? 0 : -FI_EOPNOTSUPP;
    }
    if (name != FI_OPT_MIN_MULTI_RECV && limit_for(name) == 0) {
        return -FI_ENOPROTOOPT;
    }
    const std::optional<std::size_t> size = read_option<std::size_t>(value, length);
    if (size && name == FI_OPT_MIN_MULTI_RECV) {
        min_multi_receive = *size;
        return 0;
    }
    return size && *size <= limit_for(name) ? 0 : -FI_EINVAL;
}

/// Only a receive that still waits for its message can be taken back.
int Endpoint::cancel(const void* context) {
    for (Operation& operation : operations.all()) {
        if ((operation.flags & FI_RECV) != 0 && operation.context == context &&
            weft_cancel(worker(), &operation) == WEFT_OK) {
            return 0;
        }
    }
    return -FI_ENOENT;
}

} // namespace weft::fi

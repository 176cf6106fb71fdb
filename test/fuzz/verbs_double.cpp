#include "fuzz/verbs_double.hpp"

#include "base/system.hpp"
#include "fuzz/fuzz.hpp"

#include <sys/eventfd.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

namespace weft::test::fuzz::verbs_double {
namespace {

struct Receive {
    std::uint64_t id;
    ibv_sge piece;
};

struct Request {
    ibv_send_wr work;
    ibv_sge piece;
    std::vector<std::byte> inline_bytes;
};

struct Cq : ibv_cq {
    std::deque<ibv_wc> entries;
    /// Nothing has come since a poll found it empty.
    bool is_drained = true;
};

struct Srq : ibv_srq {
    std::deque<Receive> receives;
};

struct Qp : ibv_qp {
    std::deque<Request> requests;
    std::deque<Receive> receives;
};

struct Adapter {
    std::mutex mutex;
    std::condition_variable drained;
    ibv_device device{};
    std::uint32_t last_number = 0;
    std::map<std::uint32_t, ibv_mr> regions;
    std::map<std::uint32_t, Qp> qps;
    Qp* attendant = nullptr;
    bool is_prompt = false;
};

/// It is never destroyed, since the attendant's thread outlasts `main`.
Adapter& adapter = *new Adapter;

template <typename Whole, typename Part>
int destroy(Part* part) {
    delete static_cast<Whole*>(part);
    return 0;
}

std::byte* unchecked(const ibv_sge& piece) {
    return reinterpret_cast<std::byte*>(piece.addr);
}

std::byte* registered(const ibv_sge& piece) {
    const auto region = adapter.regions.find(piece.lkey);
    CHECK(region != adapter.regions.end());
    CHECK(within(piece.addr - reinterpret_cast<std::uintptr_t>(region->second.addr), piece.length,
                 region->second.length));
    return unchecked(piece);
}

void complete(ibv_cq* queue, const ibv_wc& entry) {
    Cq& cq = *static_cast<Cq*>(queue);
    cq.entries.push_back(entry);
    cq.is_drained = false;
    if (cq.channel != nullptr) {
        eventfd_write(cq.channel->fd, 1);
    }
}

bool arrive(Qp& qp, Bytes bytes, std::optional<std::uint32_t> immediate) {
    std::deque<Receive>& receives =
        qp.srq != nullptr ? static_cast<Srq*>(qp.srq)->receives : qp.receives;
    if (qp.state != IBV_QPS_RTS || receives.empty()) {
        return false;
    }
    const Receive receive = receives.front();
    receives.pop_front();
    ibv_wc entry{.wr_id = receive.id,
                 .opcode = immediate ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
                 .byte_len = static_cast<std::uint32_t>(bytes.size()),
                 .qp_num = qp.qp_num};
    if (immediate) {
        entry.imm_data = *immediate;
    } else if (bytes.size() <= receive.piece.length) {
        std::copy(bytes.begin(), bytes.end(), registered(receive.piece));
    } else {
        entry.status = IBV_WC_LOC_LEN_ERR;
        qp.state = IBV_QPS_ERR;
    }
    complete(qp.recv_cq, entry);
    return true;
}

void arrive_at_attendant(Bytes datagram) {
    std::vector<std::byte> bytes(sizeof(ibv_grh) + datagram.size());
    std::copy(datagram.begin(), datagram.end(), bytes.begin() + sizeof(ibv_grh));
    arrive(*adapter.attendant, bytes, {});
}

void flush(Qp& qp) {
    for (const Request& request : std::exchange(qp.requests, {})) {
        complete(qp.send_cq,
                 {.wr_id = request.work.wr_id, .status = IBV_WC_WR_FLUSH_ERR, .qp_num = qp.qp_num});
    }
}

Carried end_oldest(Qp& qp, ibv_wc_status status) {
    Request request = std::move(qp.requests.front());
    qp.requests.pop_front();
    const ibv_send_wr& work = request.work;
    Carried carried{work.opcode, std::move(request.inline_bytes)};
    if (work.num_sge > 0 && (work.send_flags & IBV_SEND_INLINE) == 0) {
        std::byte* local = registered(request.piece);
        carried.bytes.assign(local, local + request.piece.length);
    }
    if (status != IBV_WC_SUCCESS || (work.send_flags & IBV_SEND_SIGNALED) != 0 ||
        qp.qp_type == IBV_QPT_UD) {
        complete(qp.send_cq, {.wr_id = work.wr_id, .status = status, .qp_num = qp.qp_num});
    }
    if (status != IBV_WC_SUCCESS) {
        qp.state = IBV_QPS_ERR;
        flush(qp);
    }
    return carried;
}

int post_send(ibv_qp* handle, ibv_send_wr* work, ibv_send_wr** /*refused*/) {
    const std::lock_guard lock(adapter.mutex);
    Qp& qp = *static_cast<Qp*>(handle);
    CHECK(qp.state == IBV_QPS_RTS || qp.state == IBV_QPS_ERR);
    for (; work != nullptr; work = work->next) {
        Request& request = qp.requests.emplace_back(Request{*work, *work->sg_list, {}});
        if (work->num_sge > 0 && (work->send_flags & IBV_SEND_INLINE) != 0) {
            request.inline_bytes = copy_of({unchecked(request.piece), request.piece.length});
        }
    }
    if (qp.state == IBV_QPS_ERR) {
        flush(qp);
    } else if (verbs::Datagram datagram{};
               qp.qp_type == IBV_QPT_UD &&
               read_exactly(end_oldest(qp, IBV_WC_SUCCESS).bytes, datagram) &&
               datagram.kind == verbs::Datagram::Kind::request) {
        std::swap(datagram.to, datagram.from);
        datagram.kind = verbs::Datagram::Kind::answer;
        arrive_at_attendant(bytes_of(datagram));
    }
    return 0;
}

template <typename Whole, typename Part>
int post_receive(Part* queue, ibv_recv_wr* work, ibv_recv_wr** /*refused*/) {
    const std::lock_guard lock(adapter.mutex);
    for (; work != nullptr; work = work->next) {
        static_cast<Whole*>(queue)->receives.push_back({work->wr_id, *work->sg_list});
    }
    return 0;
}

int poll(ibv_cq* queue, int most, ibv_wc* entries) {
    const std::lock_guard lock(adapter.mutex);
    for (auto& [number, qp] : adapter.qps) {
        while (adapter.is_prompt && qp.send_cq == queue && !qp.requests.empty()) {
            end_oldest(qp, IBV_WC_SUCCESS);
        }
    }
    Cq& cq = *static_cast<Cq*>(queue);
    int count = 0;
    for (; count < most && !cq.entries.empty(); cq.entries.pop_front()) {
        entries[count++] = cq.entries.front();
    }
    if (count == 0) {
        cq.is_drained = true;
        adapter.drained.notify_all();
    }
    return count;
}

} // namespace

bool deliver(std::uint32_t qp, Bytes bytes, std::optional<std::uint32_t> immediate) {
    const std::lock_guard lock(adapter.mutex);
    return arrive(adapter.qps.at(qp), bytes, immediate);
}

void deliver_datagram(Bytes bytes) {
    {
        const std::lock_guard lock(adapter.mutex);
        arrive_at_attendant(bytes);
    }
    await_attendant();
}

void await_attendant() {
    std::unique_lock lock(adapter.mutex);
    adapter.drained.wait(lock,
                         [] { return static_cast<Cq*>(adapter.attendant->recv_cq)->is_drained; });
}

std::optional<Carried> carry_out(std::uint32_t number, ibv_wc_status status) {
    const std::lock_guard lock(adapter.mutex);
    Qp& qp = adapter.qps.at(number);
    return qp.requests.empty() ? std::nullopt : std::optional(end_oldest(qp, status));
}

void be_prompt(bool on) {
    const std::lock_guard lock(adapter.mutex);
    adapter.is_prompt = on;
}

// What the module calls. The functions that need no device are the library's own.
extern "C" {

ibv_device** ibv_get_device_list(int* /*count*/) {
    static std::array<ibv_device*, 2> list = {&adapter.device, nullptr};
    return list.data();
}

void ibv_free_device_list(ibv_device** /*list*/) {}

const char* ibv_get_device_name(ibv_device* /*device*/) {
    return "double";
}

ibv_context* ibv_open_device(ibv_device* /*device*/) {
    auto* context = new ibv_context{.async_fd = eventfd(0, EFD_CLOEXEC)};
    context->ops.poll_cq = poll;
    context->ops.req_notify_cq = [](ibv_cq* /*cq*/, int /*solicited*/) { return 0; };
    context->ops.post_srq_recv = post_receive<Srq>;
    context->ops.post_send = post_send;
    context->ops.post_recv = post_receive<Qp>;
    return context;
}

int ibv_close_device(ibv_context* context) {
    close(context->async_fd);
    return destroy<ibv_context>(context);
}

int ibv_get_async_event(ibv_context* /*context*/, ibv_async_event* /*event*/) {
    return -1;
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* device) {
    *device = {.max_qp_rd_atom = 16,
               .max_qp_init_rd_atom = 16,
               .atomic_cap = IBV_ATOMIC_HCA,
               .max_srq = 16,
               .max_srq_wr = 1024,
               .phys_port_cnt = 1};
    return 0;
}

int(ibv_query_port)(ibv_context* /*context*/, std::uint8_t /*port*/, _compat_ibv_port_attr* port) {
    *reinterpret_cast<ibv_port_attr*>(port) = {.state = IBV_PORT_ACTIVE,
                                               .active_mtu = IBV_MTU_4096,
                                               .gid_tbl_len = 1,
                                               .max_msg_sz = 1U << 30U,
                                               .lid = 7};
    return 0;
}

ssize_t _ibv_query_gid_table(ibv_context* /*context*/, ibv_gid_entry* entries, std::size_t /*most*/,
                             std::uint32_t /*flags*/, std::size_t /*size*/) {
    entries[0] = {.port_num = 1, .gid_type = IBV_GID_TYPE_IB};
    entries[0].gid.raw[15] = 1;
    return 1;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
    return new ibv_pd{.context = context};
}

int ibv_dealloc_pd(ibv_pd* pd) {
    return destroy<ibv_pd>(pd);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* /*pd*/, void* address, std::size_t length, std::uint64_t /*iova*/,
                         unsigned /*access*/) {
    const std::lock_guard lock(adapter.mutex);
    const std::uint32_t key = ++adapter.last_number;
    return &(adapter.regions[key] = {.addr = address, .length = length, .lkey = key, .rkey = key});
}

int ibv_dereg_mr(ibv_mr* region) {
    const std::lock_guard lock(adapter.mutex);
    adapter.regions.erase(std::uint32_t{region->lkey});
    return 0;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    return new ibv_comp_channel{.context = context, .fd = eventfd(0, EFD_CLOEXEC)};
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    close(channel->fd);
    return destroy<ibv_comp_channel>(channel);
}

/// The module only clears the channel with it, and then polls.
int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** /*cq*/, void** /*context*/) {
    eventfd_t count = 0;
    eventfd_read(channel->fd, &count);
    return -1;
}

ibv_cq* ibv_create_cq(ibv_context* context, int /*entries*/, void* /*own*/,
                      ibv_comp_channel* channel, int /*vector*/) {
    return new Cq{{.context = context, .channel = channel}};
}

int ibv_destroy_cq(ibv_cq* cq) {
    return destroy<Cq>(cq);
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* /*wanted*/) {
    return new Srq{{.context = pd->context}};
}

int ibv_destroy_srq(ibv_srq* srq) {
    return destroy<Srq>(srq);
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* wanted) {
    const std::lock_guard lock(adapter.mutex);
    const std::uint32_t number = ++adapter.last_number;
    Qp& qp = adapter.qps[number] = {{.context = pd->context,
                                     .send_cq = wanted->send_cq,
                                     .recv_cq = wanted->recv_cq,
                                     .srq = wanted->srq,
                                     .qp_num = number,
                                     .qp_type = wanted->qp_type}};
    adapter.attendant = qp.qp_type == IBV_QPT_UD ? &qp : adapter.attendant;
    return &qp;
}

int ibv_modify_qp(ibv_qp* handle, ibv_qp_attr* wanted, int /*fields*/) {
    const std::lock_guard lock(adapter.mutex);
    Qp& qp = *static_cast<Qp*>(handle);
    qp.state = wanted->qp_state;
    if (qp.state == IBV_QPS_ERR) {
        flush(qp);
    } else if (qp.state == IBV_QPS_RESET) {
        qp.requests.clear();
        qp.receives.clear();
    }
    return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
    const std::lock_guard lock(adapter.mutex);
    adapter.qps.erase(std::uint32_t{qp->qp_num});
    return 0;
}

ibv_ah* ibv_create_ah(ibv_pd* /*pd*/, ibv_ah_attr* /*vector*/) {
    return new ibv_ah{};
}

int ibv_destroy_ah(ibv_ah* handle) {
    return destroy<ibv_ah>(handle);
}

} // extern "C"

} // namespace weft::test::fuzz::verbs_double

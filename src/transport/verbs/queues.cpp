#include "transport/verbs/queues.hpp"

#include <algorithm>

namespace weft::verbs {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t send_buffers_at_a_time = 32;
/// What a peer sends without credit: a report for each half of our window, and its farewell.
constexpr std::uint32_t free_frames = 3;

} // namespace

Result<std::unique_ptr<Queues>> Queues::create(const Port& port, ibv_comp_channel* channel) {
    std::unique_ptr<Queues> queues(new Queues(port));
    queues->srq_capacity_ = std::min(2 * port.settings.receive_buffers,
                                     static_cast<std::uint32_t>(port.device.max_srq_wr));
    // A queue that overflows is dead. The second budget is for farewells, and for the entries of
    // queue pairs that have been stopped.
    Result<Cq> cq = port.create_cq(queues->srq_capacity_ + 2 * send_budget, channel);
    WEFT_TRY(cq.status());
    queues->cq_ = std::move(*cq);
    ibv_srq_init_attr wanted{nullptr, {queues->srq_capacity_, 1, 0}};
    queues->srq_.reset(ibv_create_srq(port.pd(), &wanted));
    if (queues->srq_ == nullptr) {
        return port.error("make a shared receive queue", errno);
    }
    WEFT_TRY(queues->add_send_buffers());
    return queues;
}

/// Returns a list. The caller holds the mutex.
Result<Buffer*> Queues::allocate(std::uint32_t count) {
    Result<Pages> pages = port_.allocate(count * sizeof(Buffer));
    WEFT_TRY(pages.status());
    Buffer* list = nullptr;
    for (Buffer& buffer : std::span(reinterpret_cast<Buffer*>(pages->bytes.get()), count)) {
        buffer.next = std::exchange(list, &buffer);
        buffer.lkey = pages->region->lkey;
    }
    pages_.push_back(std::move(*pages));
    return list;
}

/// The budget bounds them. Those in use come back, so a failure only slows the sender.
Status Queues::add_send_buffers() {
    if (Clock::now() < next_try_) {
        return Status::again();
    }
    const std::lock_guard lock(mutex_);
    const Result<Buffer*> list = allocate(send_buffers_at_a_time);
    if (list.ok()) {
        free_ = *list;
    } else {
        next_try_ = Clock::now() + 1s;
    }
    return list.status();
}

/// The caller holds the mutex.
Status Queues::add_receive_buffers(std::uint32_t limit) {
    const std::uint32_t wanted =
        std::min({peers_ * (port_.settings.window + free_frames) + batch, limit, srq_capacity_});
    if (wanted > receive_buffers_) {
        const Result<Buffer*> list = allocate(wanted - receive_buffers_);
        WEFT_TRY(list.status());
        post(*list);
        receive_buffers_ = wanted;
    }
    return {};
}

Status Queues::add_peer() {
    const std::lock_guard lock(mutex_);
    ++peers_;
    Status added = add_receive_buffers(port_.settings.receive_buffers);
    return receive_buffers_ > 0 ? Status() : std::move(added);
}

void Queues::remove_peer() {
    const std::lock_guard lock(mutex_);
    --peers_;
}

void Queues::hold() {
    if (++held_ == receive_buffers_.load(std::memory_order_relaxed) / 2) [[unlikely]] {
        const std::lock_guard lock(mutex_);
        (void)add_receive_buffers(receive_buffers_ + held_);
    }
}

void Queues::replenish() {
    post(std::exchange(recycled_, nullptr));
}

void Queues::post(Buffer* list) const {
    while (list != nullptr) {
        std::array<ibv_sge, batch> pieces;
        std::array<ibv_recv_wr, batch> requests;
        std::size_t count = 0;
        for (; list != nullptr && count < batch; list = list->next, ++count) {
            pieces[count] = list->piece(max_frame);
            requests[count] = {reinterpret_cast<std::uintptr_t>(list), requests.data() + count + 1,
                               &pieces[count], 1};
        }
        requests[count - 1].next = nullptr;
        // There is room for every buffer. If the device has failed, an event says so.
        ibv_recv_wr* refused = nullptr;
        ibv_post_srq_recv(srq_.get(), requests.data(), &refused);
    }
}

} // namespace weft::verbs

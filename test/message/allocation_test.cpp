// Steady traffic allocates nothing and takes no lock, by any protocol. This program's operator new
// and pthread_mutex_lock count.
#include "support/side.hpp"
#include "support/starvation.hpp"

#include <dlfcn.h>

using namespace weft::test;

namespace {

thread_local std::size_t locks = 0;

} // namespace

extern "C" [[gnu::visibility("default")]] int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
    using Lock = int (*)(pthread_mutex_t*);
    static thread_local Lock next = nullptr;
    if (next == nullptr) {
        next = reinterpret_cast<Lock>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
    }
    ++locks;
    return next(mutex);
}

namespace {

/// Two workers that one thread drives, so that every round does the same.
class SteadyTraffic {
public:
    explicit SteadyTraffic(const Setup& setup)
        : sender_(setup), receiver_(setup), ep_(sender_.connect(receiver_.address())),
          source_id_(weft_ep_peer(receiver_.connect(sender_.address()))) {
        source_.fill(1);
        const auto handle = [](void* ended, const weft_am* /*message*/) {
            ++*static_cast<std::uint64_t*>(ended);
        };
        CHECK_OK(weft_am_set_handler(receiver_.worker, 1, handle, &ended_, nullptr));
    }

    /// Returns how many allocations it took.
    std::size_t round() {
        const std::size_t before = Starvation::requests();
        for (const std::size_t length : {0, 8, 3'000, 50'000, 300'000}) {
            receive(length, 1);
            send(length, 1, 0);
            settle();
            send(length, 1, WEFT_SYNCHRONOUS);
            poll_until([&] { return weft_peek(receiver_.worker, 0, 1, 1, {}, nullptr, 0) == 1; });
            receive(length, 1);
            settle();
            posted(weft_am_send(ep_, 1, "header", 6, source_.data(), length, &plain_));
            ++posted_;
            settle();
            const std::array<weft_piece, 2> pieces = {
                {{source_.data(), length / 2}, {source_.data() + length / 2, length / 2}}};
            posted(weft_send_list(ep_, pieces.data(), 2, sizeof pieces[0], 1, &plain_));
            receive(length, 1);
            settle();
            posted(weft_put(ep_, source_.data(), length, window_.key, 0, &plain_));
            settle();
            posted(weft_get(ep_, target_.data(), length, window_.key, 0, &plain_));
            settle();
        }
        // Out of order, so that both queues are indexed.
        for (std::uint64_t tag = 0; tag < 40; ++tag) {
            receive(8, tag);
            send(8, 100 + tag, 0);
        }
        poll_until([&] { return weft_peek(receiver_.worker, 0, 139, 255, {}, nullptr, 0) == 1; });
        for (std::uint64_t tag = 40; tag-- > 0;) {
            send(8, tag, 0);
            receive(8, 100 + tag);
        }
        settle();
        return Starvation::requests() - before;
    }

private:
    // Nothing here may allocate, as the CHECK_OK and waits of the support do.
    void posted(weft_status status) {
        CHECK(status == WEFT_OK);
        ++posted_;
    }

    void send(std::size_t length, std::uint64_t tag, std::uint32_t flags) {
        const auto params = sized(weft_op_params{.flags = flags, .counter = &ended_});
        posted(weft_send(ep_, source_.data(), length, tag, &params));
    }

    void receive(std::size_t length, std::uint64_t tag) {
        posted(weft_recv(receiver_.worker, target_.data(), length, source_id_, tag, WEFT_EXACT_TAG,
                         &plain_));
    }

    template <typename Done>
    void poll_until(const Done& done) {
        std::array<weft_completion, 16> entries;
        while (!done()) {
            for (const Side* side : {&sender_, &receiver_}) {
                const int count = weft_cq_poll(side->cq(), entries.data(), 16, sizeof entries[0]);
                for (int index = 0; index < count; ++index) {
                    CHECK(entries[index].status == WEFT_OK);
                }
            }
        }
    }

    void settle() {
        poll_until([&] { return ended_ == posted_; });
    }

    const Buffer source_{WEFT_MEMORY_HOST, 300'000};
    const Buffer target_{WEFT_MEMORY_HOST, 300'000};
    std::uint64_t posted_ = 0;
    std::uint64_t ended_ = 0;
    const weft_op_params plain_ = sized(weft_op_params{.counter = &ended_});
    Side sender_;
    Side receiver_;
    weft_ep* ep_;
    weft_peer_id source_id_;
    Window window_ = receiver_.window(WEFT_MEMORY_HOST, 300'000, 1);
};

} // namespace

WEFT_TEST(steady_traffic_neither_allocates_nor_locks) {
    for (const char* transports : {"all", "shm,cma", "tcp"}) {
        for (const char* protocol : {"auto", "read", "write", "halves", "stream"}) {
            set_subject(std::string(protocol) + " over " + transports);
            SteadyTraffic traffic({.settings = {{"TRANSPORTS", transports},
                                                {"PROGRESS", "caller"},
                                                {"CMA_PERMIT_PEERS", "y"},
                                                {"RNDV_PROTOCOL", protocol}}});
            locks = 0;
            CHECK(traffic.round() > 0);
            CHECK(locks > 0);
            for (int round = 0; round < 30; ++round) {
                traffic.round();
            }
            locks = 0;
            for (int round = 0; round < 30; ++round) {
                CHECK_EQUAL(traffic.round(), 0U);
            }
            CHECK_EQUAL(locks, 0U);
        }
    }
}

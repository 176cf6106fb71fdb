#include "field/field.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>

namespace weft::test {

std::chrono::milliseconds Stopwatch::time(Where where) const {
    if (started_.load() == Clock::time_point() || stopped_.load() < started_.load()) {
        where.blame("the scenario did not start and then stop the watch");
    }
    return std::chrono::duration_cast<std::chrono::milliseconds>(stopped_.load() - started_.load());
}

void check_in_time(std::chrono::milliseconds limit, const std::function<void(Stopwatch&)>& scenario,
                   Where where) {
    const char* stretch = std::getenv("CK_TIMEOUT_MULTIPLIER");
    const auto allowed = limit * std::max(1.0, stretch != nullptr ? std::atof(stretch) : 1);
    void* shared =
        mmap(nullptr, sizeof(Stopwatch), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    std::string times;
    for (int attempt = 0; attempt < 3; ++attempt) {
        Stopwatch& watch = *new (shared) Stopwatch;
        scenario(watch);
        const auto time = watch.time(where);
        if (time <= allowed) {
            munmap(shared, sizeof(Stopwatch));
            return;
        }
        times += show(time.count()) + " ms, ";
    }
    where.blame("it took " + times + "and the promise is " + show(limit.count()) + " ms");
}

bool has_messages() {
    return std::ranges::any_of(std::array{"shm", "tcp", "verbs", "ofi"}, transport_allowed);
}

void pass_message(Rank& rank, const Buffer& buffer, std::uint64_t seed, Where where) {
    if (rank.index() == 0) {
        buffer.fill(seed);
        rank.post(CALL(weft_send(rank.ep(1), buffer.data(), buffer.size(), seed, nullptr)), where);
        rank.expect(WEFT_OP_SEND, nullptr, where);
    } else {
        rank.post(CALL(weft_recv(rank.worker, buffer.data(), buffer.size(), WEFT_ANY_PEER, seed,
                                 WEFT_EXACT_TAG, nullptr)),
                  where);
        CHECK_EQUAL(rank.expect(WEFT_OP_RECV, nullptr, where).length, buffer.size());
        buffer.check_all(seed, {}, where);
    }
}

std::vector<WorkerAddress> add_workers(Side& side, std::size_t count) {
    std::vector<WorkerAddress> addresses(count);
    for (WorkerAddress& address : addresses) {
        weft_worker*& worker = side.neighbours.emplace_back();
        CHECK_OK(weft_worker_create(side.context, nullptr, &worker));
        std::size_t length = address.size();
        CHECK_OK(weft_worker_address(worker, address.data(), &length));
    }
    return addresses;
}

void set_limit(int resource, std::uint64_t value) {
    rlimit limit{};
    CHECK(getrlimit(resource, &limit) == 0);
    if (limit.rlim_max < value) {
        skip("it needs a limit of " + show(value) + ", and the hard one is " +
             show(limit.rlim_max));
    }
    limit.rlim_cur = value;
    CHECK(setrlimit(resource, &limit) == 0);
}

std::vector<int> descriptors() {
    std::vector<int> all;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        all.push_back(std::stoi(entry.path().filename()));
    }
    std::erase_if(all, [](int fd) { return fcntl(fd, F_GETFD) < 0; }); // The listing's own.
    return all;
}

std::vector<int> unix_sockets(int type, bool listening) {
    std::vector<int> found = descriptors();
    std::erase_if(found, [&](int fd) {
        const auto option = [fd](int name) {
            int value = 0;
            socklen_t length = sizeof value;
            return getsockopt(fd, SOL_SOCKET, name, &value, &length) == 0 ? value : -1;
        };
        // What the test was started with may be anybody's, and only such survive an exec.
        return fcntl(fd, F_GETFD) != FD_CLOEXEC || option(SO_DOMAIN) != AF_UNIX ||
               option(SO_TYPE) != type || (option(SO_ACCEPTCONN) == 1) != listening;
    });
    return found;
}

} // namespace weft::test

#include "support/rank.hpp"

namespace weft::test {

Rank::Rank(const Process& process, const Setup& setup, Where where)
    : Process(process), Side(setup, where), eps_(static_cast<std::size_t>(count())) {
    for (int rank = 0; rank < count(); ++rank) {
        send(rank, address(), where);
    }
    for (int rank = 0; rank < count(); ++rank) {
        addresses_.push_back(receive<WorkerAddress>(rank, where));
    }
    idle = [this] { poll(); };
}

const WorkerAddress& Rank::address_of(int rank) const {
    return addresses_.at(static_cast<std::size_t>(rank));
}

weft_ep* Rank::ep(int rank) {
    weft_ep*& ep = eps_.at(static_cast<std::size_t>(rank));
    if (ep == nullptr) {
        ep = connect(address_of(rank));
    }
    return ep;
}

void run_ranks(int count, const Setup& setup, const std::function<void(Rank&)>& part, Where where) {
    const auto play = [&](const Process& process) {
        Rank rank(process, setup, where);
        part(rank);
        rank.finish(where);
    };
    run_processes(count, play, where);
}

void run_ranks(int count, const std::function<void(Rank&)>& part, Where where) {
    run_ranks(count, {}, part, where);
}

} // namespace weft::test

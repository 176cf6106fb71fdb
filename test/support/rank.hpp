// A test of the public API across real processes: each rank is a Side in a Process of its own,
// which knows the others' addresses and polls its worker whenever it waits for them.
//
//     WEFT_TEST(a_put_lands) {
//         run_ranks(2, [](Rank& rank) {
//             const Window window = rank.window(WEFT_MEMORY_HOST, 100, rank.index());
//             const weft_key key = rank.exchange(window.key);
//             if (rank.index() == 0) {
//                 rank.put(rank.ep(), window.data(), 100, key);
//             }
//             rank.barrier();
//             window.check_all(0);
//         });
//     }
#pragma once

#include "support/side.hpp"

namespace weft::test {

class Rank : public Process, public Side {
public:
    /// Every process makes one at the same point: use this with run_processes where ranks differ in
    /// their set-up or environment.
    explicit Rank(const Process& process, const Setup& setup = {}, Where where = {});

    [[nodiscard]] const WorkerAddress& address_of(int rank) const;

    /// The endpoint to a rank, or to the other of two. It is made on first use.
    weft_ep* ep(int rank);
    weft_ep* ep() { return ep(other()); }

private:
    std::vector<WorkerAddress> addresses_;
    std::vector<weft_ep*> eps_;
};

/// A rank whose part has returned goes on polling until all have; its Windows have gone by then.
void run_ranks(int count, const Setup& setup, const std::function<void(Rank&)>& part,
               Where where = {});
void run_ranks(int count, const std::function<void(Rank&)>& part, Where where = {});

} // namespace weft::test

// What one worker's groups and aggregations share: messages, scratch memory, copies and reductions.
#pragma once

#include "collective/reminders.hpp"

#include <list>

namespace weft::collective {

class Circle;

class Workshop : Immovable {
public:
    struct Scratch {
        Bytespan bytes;
        MemoryInfo asked;
        bool is_taken;
    };
    struct GiveBack {
        void operator()(Scratch* scratch) const { scratch->is_taken = false; }
    };
    using Taken = std::unique_ptr<Scratch, GiveBack>;

    explicit Workshop(Worker& its_worker);
    ~Workshop();

    /// Makes `held` registered memory of this kind, and at least this long. What is given back is
    /// kept, since freeing pinned or GPU memory would wait for the program's running kernels.
    Status provide(Taken& held, MemoryInfo memory, std::uint64_t length);

    /// These return success, pending or an error. `segment` lasts until the completion.
    Status copy(const Bytespan& to, const Bytespan& from, Segment& segment, Completion& completion);
    Status reduce(const Reduction& reduction, MemoryInfo memory, Completion& completion);
    void reduce_on_host(const Reduction& reduction);

    /// For the lane that carries the messages to this peer; to none for null.
    Counter& counter(const char* operation, const char* protocol, const Peer* peer);

    Worker& worker;
    Engine& engine;
    Courier courier;
    Reminders reminders;
    /// Those that want a turn at the end of the poll.
    List<Circle, Circle> attention;

private:
    const InstructionSet& instructions_;
    Counter& on_host_;
    Counter& on_gpu_;
    std::list<Scratch> scratch_;
};

} // namespace weft::collective

// Watches for the end of work that the user has queued on a stream, or before an event.
#pragma once

#include "transport/cuda_common/platform.hpp"

#include <list>

namespace weft::cuda {

class Follower : Immovable {
public:
    explicit Follower(Platform& platform) : platform_(platform) {}

    /// These return pending or an error.
    Status follow_stream(CUstream stream, Completion& completion);
    Status follow_event(CUevent event, Completion& completion);

    /// Asks about a few watches in turn; about all of them if `thorough`.
    unsigned progress(bool thorough);

    [[nodiscard]] bool idle() const { return watching_.empty(); }

private:
    /// An event of our own, since the user may record theirs again or destroy it.
    struct Watch {
        Context context;
        /// It belongs to a primary context, which we hold: any other may be destroyed at any time.
        bool reusable = false;
        Owned<CUevent> event;
        /// Waits for the user's event. One for each watch, so that none waits for another.
        Owned<CUstream> relay;
        Completion* completion = nullptr;
    };
    using Watches = std::list<Watch>;

    Result<Watches::iterator> spare_watch(CUcontext handle);
    Status begin(Watches::iterator watch, Status recorded, Completion& completion);
    static Status record_stream(Watch& watch, CUstream stream);
    static Status record_event(Watch& watch, CUevent event);

    Platform& platform_;
    /// Watches move between these by splicing, which does not allocate.
    Watches watching_;
    Watches spare_;
};

} // namespace weft::cuda

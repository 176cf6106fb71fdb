// What completion queues and counters share: they drive the endpoints that are bound to them, and a
// program can wait on them.
#pragma once

#include "domain.hpp"

namespace weft::fi {

class Waitable : public DomainObject {
public:
    Waitable(Domain& domain, fi_wait_obj wait) : DomainObject(domain), wait_(wait) {}
    ~Waitable();

    /// Once for each binding of an endpoint that is enabled.
    void attach(Endpoint& endpoint);
    void detach(Endpoint& endpoint);

    /// FI_GETWAIT and FI_GETWAITOBJ.
    int control(int command, void* argument);

    /// The negative error of a bound endpoint whose worker can do no more, or zero. Its operations
    /// keep their buffers until it is closed, so they get no entries.
    int fault = 0;

protected:
    [[nodiscard]] bool can_wait() const { return wait_ != FI_WAIT_NONE; }
    [[nodiscard]] const std::vector<Endpoint*>& endpoints() const { return endpoints_; }

    /// fi_trywait. It takes its own turn.
    int arm_unless(const std::function<bool()>& has_news);

private:
    /// What FI_GETWAIT gives out: an epoll set of the bell and the endpoints' descriptors.
    struct Watch {
        Watch();
        void add(int fd) const;

        Bell bell;
        Descriptor set;
    };

    const Watch& watch();

    fi_wait_obj wait_;
    std::vector<Endpoint*> endpoints_;
    std::unique_ptr<Watch> watch_;
};

} // namespace weft::fi

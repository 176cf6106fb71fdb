#include "info/group.hpp"

namespace weft::tool {

void play_other_members(const Context& context, const Question& question, const Channel& channel) {
    std::vector<Address> members{channel.receive<Address>()};
    std::vector<Worker> workers;
    while (members.size() < question.ranks) {
        members.push_back(workers.emplace_back(context).address());
        channel.send(members.back());
    }
    std::vector<Group> groups;
    for (const Worker& worker : workers) {
        groups.emplace_back(worker, members);
    }
    for (std::size_t work = 0; !channel.readable(work == 0 ? 1 : 0);) {
        work = 0;
        for (const Worker& worker : workers) {
            work += worker.progress();
        }
    }
}

Group join_as_first_member(const Worker& worker, const Question& question, const Channel& channel) {
    std::vector<Address> members{worker.address()};
    channel.send(members.front());
    while (members.size() < question.ranks) {
        members.push_back(channel.receive<Address>());
    }
    return {worker, members};
}

} // namespace weft::tool

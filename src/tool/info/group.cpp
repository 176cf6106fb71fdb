#include "info/group.hpp"

namespace weft::tool {
namespace {

/// Stays empty while the members meet.
class GroupExplanation : public Explanation {
public:
    GroupExplanation(const Group& group, const weft_explain_params& params) {
        create(weft_group_explain, group.get(), &params);
    }
};

} // namespace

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

FirstMember::FirstMember(const Context& context, const Question& question, const Channel& channel)
    : worker_(context) {
    std::vector<Address> members{worker_.address()};
    channel.send(members.front());
    while (members.size() < question.ranks) {
        members.push_back(channel.receive<Address>());
    }
    group_ = Group(worker_, members);
}

Explanation FirstMember::explain(const Question& question) const {
    auto params = wrap::sized<weft_explain_params>();
    params.op = question.op;
    params.length = question.size;
    for (;;) {
        if (Explanation explanation = GroupExplanation(group_, params); explanation) {
            return explanation;
        }
        worker_.wait(1);
    }
}

} // namespace weft::tool

#include "provider/node.hpp"

#include <cstring>

namespace weft::test {
namespace {

std::vector<Node*> all_nodes;

/// libfabric can take a third of a second to start, so it does before the tests are forked.
const bool started = add_tests_later([] {
    fi_info* all = nullptr;
    fi_getinfo(fi_version(), nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &all);
    fi_freeinfo(all);
});

} // namespace

Info hints() {
    Info made(fi_allocinfo(), fi_freeinfo);
    made->fabric_attr->prov_name = strdup("weft");
    return made;
}

Info offer(const fi_info* hints) {
    fi_info* found = nullptr;
    const int result = fi_getinfo(fi_version(), nullptr, nullptr, 0, hints, &found);
    CHECK(result == 0 || result == -FI_ENODATA);
    return {result == 0 ? found : nullptr, fi_freeinfo};
}

Data pattern(std::size_t length, unsigned seed) {
    Data data(length);
    for (std::size_t index = 0; index < length; ++index) {
        data[index] = static_cast<unsigned char>((index + seed * 40503U) * 2654435761U >> 24);
    }
    return data;
}

Node::Node(const Options& options) : info(hints()) {
    info->caps = options.caps;
    info->domain_attr->mr_mode = options.mr_mode;
    info->domain_attr->threading = options.threading;
    info->domain_attr->data_progress = options.progress;
    info->domain_attr->av_type = options.av_type;
    info = offer(info.get());
    CHECK(info != nullptr);
    CHECK_OK(fi_fabric(info->fabric_attr, &fabric, nullptr));
    CHECK_OK(fi_domain(fabric, info.get(), &domain, nullptr));

    fi_av_attr av_attributes{};
    CHECK_OK(fi_av_open(domain, &av_attributes, &av, nullptr));
    CHECK_EQUAL(av_attributes.type, options.av_type);
    fi_cq_attr cq_attributes{};
    cq_attributes.format = options.format;
    cq_attributes.wait_obj = options.wait;
    cq_attributes.wait_cond = options.condition;
    CHECK_OK(fi_cq_open(domain, &cq_attributes, &cq, nullptr));
    fi_cntr_attr counter_attributes{};
    counter_attributes.wait_obj = options.wait;
    CHECK_OK(fi_cntr_open(domain, &counter_attributes, &counter, nullptr));
    CHECK_OK(fi_endpoint(domain, info.get(), &ep, nullptr));
    if (options.enabled) {
        CHECK_OK(fi_ep_bind(ep, &av->fid, 0));
        CHECK_OK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV | options.cq_binding));
        CHECK_OK(options.counted == 0 ? 0 : fi_ep_bind(ep, &counter->fid, options.counted));
        CHECK_OK(fi_enable(ep));
    }
    all_nodes.push_back(this);
}

Node::~Node() {
    std::erase(all_nodes, this);
    close_endpoint();
    while (!regions_.empty()) {
        close(regions_.back());
    }
    for (fid_t handle : {&counter->fid, &cq->fid, &av->fid, &domain->fid, &fabric->fid}) {
        CHECK_OK(fi_close(handle));
    }
}

Name Node::name() const {
    Name name{};
    std::size_t length = name.size();
    CHECK_OK(fi_getname(&ep->fid, name.data(), &length));
    CHECK_EQUAL(length, name.size());
    return name;
}

fi_addr_t Node::insert(const Name& name) {
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    CHECK_EQUAL(fi_av_insert(av, name.data(), 1, &address, 0, nullptr), 1);
    return address;
}

fid_mr* Node::expose(void* buffer, std::size_t length, std::uint64_t key, std::uint64_t access) {
    fid_mr* region = nullptr;
    CHECK_OK(fi_mr_reg(domain, buffer, length, access, 0, key, 0, &region, nullptr));
    return regions_.emplace_back(region);
}

void Node::close(fid_mr* region) {
    std::erase(regions_, region);
    CHECK_OK(fi_close(&region->fid));
}

void Node::close_endpoint() {
    if (ep != nullptr) {
        CHECK_OK(fi_close(&std::exchange(ep, nullptr)->fid));
    }
}

void progress_all() {
    for (const Node* node : all_nodes) {
        if (node->polls) {
            fi_cq_read(node->cq, nullptr, 0);
        }
    }
}

ssize_t retry(const std::function<ssize_t()>& post, Where where) {
    ssize_t result = 0;
    wait_until([&] { return (result = post()) != -FI_EAGAIN; }, "an answer other than -FI_EAGAIN",
               progress_all, where);
    return result;
}

fi_cq_tagged_entry Node::next(Where where) {
    fi_cq_tagged_entry entry{};
    if (retry([&] { return fi_cq_readfrom(cq, &entry, 1, &source); }, where) != 1) {
        const fi_cq_err_entry failure = next_failure(where);
        where.blame(std::string("an operation has failed: ") +
                    fi_cq_strerror(cq, failure.prov_errno, failure.err_data, nullptr, 0));
    }
    return entry;
}

fi_cq_err_entry Node::next_failure(Where where) {
    if (retry([&] { return fi_cq_read(cq, nullptr, 0); }, where) != -FI_EAVAIL) {
        where.blame("the next entry is not a failure");
    }
    fi_cq_err_entry failure{};
    CHECK_EQUAL(fi_cq_readerr(cq, &failure, 0), 1);
    return failure;
}

void Node::check_quiet(Where where) {
    const auto end = std::chrono::steady_clock::now() + 10ms;
    while (std::chrono::steady_clock::now() < end) {
        progress_all();
    }
    if (fi_cq_read(cq, nullptr, 0) != -FI_EAGAIN) {
        where.blame("there is an entry");
    }
}

Pair::Pair(const Options& first, const Options& second) : one(first), two(second) {
    CHECK_EQUAL(one.insert(two.name()), 0U);
    CHECK_EQUAL(two.insert(one.name()), 0U);
}

ssize_t send_tagged(Node& node, const Data& data, std::uint64_t tag, std::uint64_t flags,
                    void* context) {
    const iovec piece{const_cast<unsigned char*>(data.data()), data.size()};
    const fi_msg_tagged message{&piece, nullptr, 1, 0, tag, 0, context, ~tag};
    return fi_tsendmsg(node.ep, &message, flags);
}

ssize_t receive_tagged(Node& node, Data& room, std::uint64_t tag, std::uint64_t flags,
                       void* context) {
    const iovec piece{room.data(), room.size()};
    const fi_msg_tagged message{&piece, nullptr, 1, FI_ADDR_UNSPEC, tag, 0, context, 0};
    return fi_trecvmsg(node.ep, &message, flags);
}

} // namespace weft::test

// The C entry points for groups and their collectives.
#include "api/options.hpp"
#include "base/text.hpp"
#include "collective/collectives.hpp"
#include "wireup/address.hpp"

using namespace weft;
using namespace weft::api;
using namespace weft::collective;

namespace {

Status read_members(Worker& worker, const void* addresses, std::size_t count,
                    std::size_t address_size, Charter& charter) {
    if (count == 0 || count > most_members) {
        return invalid("a group has from 1 to ", most_members, " members, not ", count);
    }
    WEFT_TRY(require(addresses, "addresses"));
    const PackedAddress own = worker.address();
    std::map<std::pair<Secret, std::uint32_t>, std::uint32_t> ranks;
    for (std::uint32_t rank = 0; rank < count; ++rank) {
        const Result<PackedAddress> member = parse_address(
            {static_cast<const std::byte*>(addresses) + rank * address_size, address_size});
        if (!member.ok()) {
            return Status::error(member.status().code(), "rank ", rank, ": ",
                                 member.status().message());
        }
        if (const auto [known, is_new] = ranks.try_emplace({member->secret, member->worker}, rank);
            !is_new) {
            return invalid("ranks ", known->second, " and ", rank, " are the same worker");
        }
        charter.members.push_back(*member);
    }
    const auto found = ranks.find({own.secret, own.worker});
    if (found == ranks.end()) {
        return invalid("the worker's own address is not among the ", count);
    }
    charter.own = found->second;
    return {};
}

Status read_aggregators(const weft_group_params& params, const Settings& settings,
                        Charter& charter) {
    const bool given = params.aggregators != nullptr;
    for (const std::string& text :
         split(given ? params.aggregators : settings["WEFT_AGGREGATORS"].text, ',')) {
        const Result<PlaceName> place = PlaceName::parse(text);
        if (!place.ok() || place->host.empty() || place->port == 0) {
            return Status::error(given ? WEFT_ERR_INVALID_ARGUMENT : WEFT_ERR_INVALID_SETTING,
                                 given ? "params->aggregators" : "WEFT_AGGREGATORS", ": '", text,
                                 "' is not HOST:PORT");
        }
        charter.aggregators.push_back(*place);
    }
    if (charter.aggregators.size() > most_aggregators) {
        return invalid("a group has at most ", most_aggregators, " aggregators");
    }
    if (!charter.aggregators.empty()) {
        const Result<Secret> secret = choose_secret(params.secret, settings);
        WEFT_TRY(secret.status());
        charter.secret = aggregators_secret(*secret);
    }
    return {};
}

[[gnu::always_inline]] inline Status submit(weft_group* handle, const Order& order,
                                            const weft_op_params* params) {
    WEFT_TRY(check(handle));
    auto& group = *static_cast<Group*>(handle);
    Worker& worker = group.workshop.worker;
    Options options;
    WEFT_TRY(
        options.read(params, WEFT_SILENT | WEFT_AFTER_STREAM | WEFT_AFTER_EVENT, worker, group.cq));
    return accepting(worker, options.cq(),
                     [&] { return group.post(order, options.params(), options.cq()); });
}

weft_status post_order(const char* call, weft_group* group, const Order& order,
                       const weft_op_params* params) {
    return enter(call, [&] { return submit(group, order, params); });
}

weft_status post_blocks(const char* call, weft_group* group, const Order& order,
                        const weft_op_params* params) {
    return enter(call, [&]() -> Status {
        WEFT_TRY(require(order.counts, "the array of the blocks' sizes"));
        return submit(group, order, params);
    });
}

int read_number(const char* call, const weft_group* group, const std::uint32_t Circle::*number) {
    return enter_counting(call, [&](std::size_t& count) -> Status {
        WEFT_TRY(check(group));
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): check() refuses null
        count = static_cast<const Group*>(group)->*number;
        return {};
    });
}

} // namespace

weft_status weft_group_create(weft_worker* handle, const void* addresses, size_t count,
                              size_t address_size, const weft_group_params* given,
                              weft_group** group) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(require(group, "group"));
        *group = nullptr;
        WEFT_TRY(check(handle));
        auto& worker = *static_cast<Worker*>(handle);
        weft_group_params params{};
        WEFT_TRY(read_params(given, WEFT_GROUP_OFFLOAD | WEFT_GROUP_REDUCE_ON_HOST, params));
        const Result<CompletionQueue*> cq = choose_cq(params.cq, worker, worker.own_cq());
        WEFT_TRY(cq.status());

        const Settings& settings = worker.engine().settings;
        Charter charter;
        WEFT_TRY(read_members(worker, addresses, count, address_size, charter));
        WEFT_TRY(read_aggregators(params, settings, charter));
        charter.preference =
            (params.flags & WEFT_GROUP_OFFLOAD) != 0
                ? Preference::offload
                : static_cast<Preference>(settings["WEFT_COLLECTIVE_ALGORITHM"].number);
        const SettingValue& slice = settings["WEFT_COLLECTIVE_SLICE"];
        charter.slice = slice.is_word ? 0 : round_up(slice.number, slice_alignment);
        charter.may_reduce_on_gpu = (params.flags & WEFT_GROUP_REDUCE_ON_HOST) == 0;
        return in_turn(worker, [&]() -> Status {
            const Result<Group*> made =
                Collectives::of(worker).create_group(std::move(charter), params.id, **cq);
            WEFT_TRY(made.status());
            *group = *made;
            return {};
        });
    });
}

weft_status weft_group_destroy(weft_group* handle) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(handle));
        auto& group = *static_cast<Group*>(handle);
        return changing(group.workshop.worker, [&] {
            group.destroy();
            return Status();
        });
    });
}

int weft_group_rank(const weft_group* group) {
    return read_number(__func__, group, &Circle::own);
}

int weft_group_size(const weft_group* group) {
    return read_number(__func__, group, &Circle::ranks);
}

weft_status weft_group_explain(weft_group* handle, const weft_explain_params* given,
                               weft_explanation** explanation) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(require(explanation, "explanation"));
        *explanation = nullptr;
        WEFT_TRY(check(handle));
        weft_explain_params params{};
        WEFT_TRY(read_params(given, 0, params));
        const weft_op op = params.op == 0 ? WEFT_OP_ALLREDUCE : params.op;
        if (!is_collective(op)) {
            return invalid("params->op is no collective");
        }
        auto& group = *static_cast<Group*>(handle);
        return in_turn(group.workshop.worker, [&]() -> Status {
            Result<std::unique_ptr<Explanation>> made = group.explain(op, params.length);
            WEFT_TRY(made.status());
            *explanation = made->release();
            return {};
        });
    });
}

weft_status weft_allreduce(weft_group* group, const void* source, void* result, size_t count,
                           weft_datatype type, weft_reduction reduction,
                           const weft_op_params* params) {
    return post_order(__func__, group,
                      {WEFT_OP_ALLREDUCE, source, result, count, nullptr, type, reduction}, params);
}

weft_status weft_reduce_scatter(weft_group* group, const void* source, void* result, size_t count,
                                weft_datatype type, weft_reduction reduction,
                                const weft_op_params* params) {
    return post_order(__func__, group,
                      {WEFT_OP_REDUCE_SCATTER, source, result, count, nullptr, type, reduction},
                      params);
}

weft_status weft_reduce_scatter_blocks(weft_group* group, const void* source, void* result,
                                       const size_t* counts, weft_datatype type,
                                       weft_reduction reduction, const weft_op_params* params) {
    return post_blocks(__func__, group,
                       {WEFT_OP_REDUCE_SCATTER, source, result, 0, counts, type, reduction},
                       params);
}

weft_status weft_allgather(weft_group* group, const void* source, void* result, size_t length,
                           const weft_op_params* params) {
    return post_order(__func__, group, {WEFT_OP_ALLGATHER, source, result, length}, params);
}

weft_status weft_allgather_blocks(weft_group* group, const void* source, void* result,
                                  const size_t* lengths, const weft_op_params* params) {
    return post_blocks(__func__, group, {WEFT_OP_ALLGATHER, source, result, 0, lengths}, params);
}

weft_status weft_broadcast(weft_group* group, void* buffer, size_t length, int root,
                           const weft_op_params* params) {
    return post_order(__func__, group,
                      {.op = WEFT_OP_BROADCAST,
                       .source = buffer,
                       .result = buffer,
                       .count = length,
                       .root = root},
                      params);
}

weft_status weft_barrier(weft_group* group, const weft_op_params* params) {
    return post_order(__func__, group, {}, params);
}

size_t weft_datatype_size(weft_datatype type) {
    return describe(type).size;
}

const char* weft_datatype_name(weft_datatype type) {
    return describe(type).name;
}

const char* weft_reduction_name(weft_reduction reduction) {
    return name_of(reduction);
}

#include "collective/agreement.hpp"

#include "base/copy.hpp"

namespace weft::collective {
namespace {

Signature sign(const Plan& plan) {
    const Shape& shape = plan.shape;
    std::uint64_t detail = shape.root;
    for (const std::uint64_t bound : shape.bounds) {
        detail = mix(detail, bound);
    }
    return {shape.length,
            static_cast<std::uint32_t>(detail),
            static_cast<std::uint8_t>(shape.op),
            static_cast<std::uint8_t>(shape.type),
            static_cast<std::uint8_t>(shape.reduction),
            static_cast<std::uint8_t>(plan.algorithm)};
}

/// It has come from a peer, so it may hold anything.
std::string put_in_words(const Signature& signature) {
    const auto op = static_cast<weft_op>(signature.op);
    const Datatype type = describe(static_cast<weft_datatype>(signature.type));
    const char* reduction = name_of(static_cast<weft_reduction>(signature.reduction));
    if (!is_collective(op) || type.size == 0 || reduction == nullptr) {
        return "something unknown";
    }
    const char* blocks = signature.detail != 0 ? " in its own uneven blocks" : "";
    switch (op) {
    case WEFT_OP_BARRIER:
        return "barrier";
    case WEFT_OP_BROADCAST:
        return concat("broadcast of ", signature.length, " bytes from rank ", signature.detail);
    case WEFT_OP_ALLGATHER:
        return concat("allgather of ", signature.length, " bytes in all", blocks);
    default:
        return concat(name_of(op), " (", reduction, ") of ", signature.length / type.size, " ",
                      type.name, blocks);
    }
}

} // namespace

std::vector<Exchange> plan_exchanges(std::span<const std::uint32_t> line, std::uint32_t own) {
    const auto count = static_cast<std::uint32_t>(line.size());
    const auto position =
        static_cast<std::uint32_t>(std::find(line.begin(), line.end(), own) - line.begin());
    const std::uint32_t speakers = std::bit_floor(count);
    const std::uint32_t pairs = count - speakers;
    const bool is_paired = position < 2 * pairs;
    if (is_paired && position % 2 == 0) {
        return {{line[position + 1], true, true, 0, count, false}};
    }
    // The first position that a speaker stands for. The speaker itself is just before the next
    // one's.
    const auto first = [&](std::uint32_t speaker) { return speaker + std::min(speaker, pairs); };
    const std::uint32_t speaker = is_paired ? position / 2 : position - pairs;
    std::vector<Exchange> steps;
    if (is_paired) {
        steps.push_back({line[position - 1], false, true, position - 1, position, true});
    }
    for (std::uint32_t distance = 1; distance < speakers; distance *= 2) {
        const std::uint32_t partner = speaker ^ distance;
        const std::uint32_t lowest = partner & ~(distance - 1);
        steps.push_back({line[first(partner + 1) - 1], true, true, first(lowest),
                         first(lowest + distance), partner < speaker});
    }
    if (is_paired) {
        steps.push_back({line[position - 1], true, false, 0, 0, false});
    }
    return steps;
}

// Not zeroed, so that a group of short collectives touches few pages.
Agreement::Agreement(Circle& circle, Owner& owner)
    : circle_(circle), owner_(owner), own_(std::make_unique_for_overwrite<Message>()) {}

Agreement::Inbox::Inbox(Agreement& its_owner)
    : owner(its_owner), message(std::make_unique_for_overwrite<Message>()) {}

void Agreement::start(Passage& passage, std::span<const Exchange> steps) {
    try {
        while (inboxes_.size() < steps.size()) {
            inboxes_.push_back(std::make_unique<Inbox>(*this));
        }
    } catch (const std::bad_alloc&) {
        circle_.fail(
            Status::error(WEFT_ERR_NO_MEMORY, "there is no memory for the group's messages"),
            circle_.own);
        return;
    }
    passage_ = &passage;
    steps_ = steps;
    step_ = 0;
    for (std::size_t index = 0; index < steps.size(); ++index) {
        Inbox& inbox = *inboxes_[index];
        inbox.member = steps[index].member;
        inbox.is_pending = steps[index].receives;
    }
    rides_ = passage.plan.algorithm == Algorithm::doubling;
    heard_ = passage.source.memory.on_gpu() || passage.result.memory.on_gpu()
                 ? std::uint64_t{some_gpu}
                 : 0;
    own_->signature = sign(passage.plan);
    own_length_ = rides_ ? passage.source.length : 0;
    if (own_length_ > 0 && passage.source.memory.on_gpu()) [[unlikely]] {
        expect_all(steps);
        is_waiting_ = true;
        through_pinned(passage.source, true);
        return;
    }
    // The first message travels while the receives are posted. Outcomes come only in a poll.
    copy_bytes(own_->data.data(), {passage.source.address, own_length_});
    exchange();
    expect_all(steps);
}

void Agreement::expect_all(std::span<const Exchange> steps) {
    for (std::size_t index = 0; index < steps.size(); ++index) {
        if (Inbox& inbox = *inboxes_[index]; steps[index].receives) {
            circle_.receive(inbox.member, tag::agreement, span_of(*inbox.message), inbox);
        }
    }
}

void Agreement::exchange() {
    if (step_ == steps_.size()) {
        store();
        return;
    }
    const Exchange& step = steps_[step_];
    is_waiting_ = step.sends;
    if (step.sends) {
        circle_.send(step.member, tag::agreement,
                     span_of(*own_).part(0, sizeof(Signature) + own_length_), heard_, &for_sends_);
    } else {
        advance();
    }
}

void Agreement::send_ended(const weft_completion& entry) {
    if (circle_.account(steps_[step_].member, tag::agreement, entry)) [[likely]] {
        is_waiting_ = false;
        advance();
    }
}

void Agreement::Inbox::ended(const weft_completion& entry) {
    if (owner.circle_.account(member, tag::agreement, entry)) [[likely]] {
        is_pending = false;
        length = entry.length - sizeof(Signature);
        heard = entry.immediate;
        owner.advance();
    }
}

void Agreement::advance() {
    const Exchange& step = steps_[step_];
    Inbox& inbox = *inboxes_[step_];
    if (is_waiting_ || inbox.is_pending) {
        return;
    }
    if (step.receives && !merge(step, inbox)) [[unlikely]] {
        circle_.fail(Status::error(WEFT_ERR_PROTOCOL, circle_.name(step.member),
                                   " has sent a step of a collective with the wrong length"),
                     step.member);
        return;
    }
    ++step_;
    exchange();
}

/// False if what has come makes no sense.
bool Agreement::merge(const Exchange& step, Inbox& other) {
    if ((other.heard & disputed) != 0) [[unlikely]] {
        Dispute found{};
        std::memcpy(&found, other.message->data.data(), sizeof found);
        dispute(found);
        return other.length == sizeof found;
    }
    if (other.length > longest_ride || (heard_ & disputed) != 0) [[unlikely]] {
        return other.length <= longest_ride;
    }
    if (other.message->signature != own_->signature) [[unlikely]] {
        dispute({{own_->signature, other.message->signature}, {circle_.own, step.member}});
        return true;
    }
    heard_ |= other.heard & some_gpu;
    const Shape& shape = passage_->plan.shape;
    const std::uint64_t expected = !rides_ ? 0
                                   : shape.reduces()
                                       ? shape.length
                                       : shape.span(step.first, step.end, circle_.ranks).length;
    if (other.length != expected || expected == 0) {
        return other.length == expected;
    }
    if (step.end - step.first == circle_.ranks) {
        own_length_ = 0;
    } else if (shape.reduces()) {
        const Message& left = step.from_below ? *other.message : *own_;
        const Message& right = step.from_below ? *own_ : *other.message;
        const auto shift = std::countr_zero(describe(shape.type).size);
        circle_.workshop.reduce_on_host({own_->data.data(), left.data.data(), right.data.data(),
                                         shape.length >> shift, shape.type, shape.reduction});
        return true;
    }
    if (step.from_below || own_length_ == 0) {
        std::swap(own_, other.message);
        std::swap(own_length_, other.length);
    }
    std::memcpy(own_->data.data() + own_length_, other.message->data.data(), other.length);
    own_length_ += other.length;
    return true;
}

void Agreement::dispute(const Dispute& found) {
    heard_ |= disputed;
    std::memcpy(own_->data.data(), &found, sizeof found);
    own_length_ = sizeof found;
}

void Agreement::store() {
    if ((heard_ & disputed) != 0) [[unlikely]] {
        Dispute found{};
        std::memcpy(&found, own_->data.data(), sizeof found);
        const std::size_t low = found.ranks[0] < found.ranks[1] ? 0 : 1;
        conclude(Status::error(WEFT_ERR_MISMATCH, "the members disagree: rank ", found.ranks[low],
                               " has posted ", put_in_words(found.signatures[low]), ", and rank ",
                               found.ranks[1 - low], " ", put_in_words(found.signatures[1 - low])));
        return;
    }
    const Shape& shape = passage_->plan.shape;
    const Bytespan& result = passage_->result;
    // The root's buffer is only read, so it may be in use elsewhere or read-only.
    if (rides_ && result.length > 0 &&
        (shape.op != WEFT_OP_BROADCAST || shape.root != circle_.own)) {
        const std::byte* data = own_->data.data();
        if (shape.op == WEFT_OP_REDUCE_SCATTER) {
            data += shape.block(circle_.own, circle_.ranks).offset;
        }
        if (result.memory.on_gpu()) [[unlikely]] {
            std::memmove(own_->data.data(), data, result.length);
            through_pinned(result, false);
            return;
        }
        copy_bytes(result.address, {data, result.length});
    }
    conclude({});
}

void Agreement::conclude(Status verdict) {
    owner_.agreed(*std::exchange(passage_, nullptr), std::move(verdict), (heard_ & some_gpu) != 0);
}

void Agreement::through_pinned(const Bytespan& gpu, bool loads) {
    Workshop& workshop = circle_.workshop;
    loads_ = loads;
    circle_.hold(true);
    Status status =
        workshop.provide(pinned_, {WEFT_MEMORY_PINNED, gpu.memory.device}, longest_ride);
    if (status.ok()) {
        const Bytespan pinned = pinned_->bytes.part(0, gpu.length);
        if (!loads) {
            std::memcpy(pinned.address, own_->data.data(), gpu.length);
        }
        status = workshop.copy(loads ? pinned : gpu, loads ? gpu : pinned, segment_, *this);
    }
    if (!status.is_pending()) {
        complete(std::move(status));
    }
}

void Agreement::complete(Status status) {
    circle_.release(true);
    if (!status.ok()) {
        circle_.fail(std::move(status), circle_.own);
    }
    if (circle_.has_ended()) {
        return;
    }
    if (loads_) {
        std::memcpy(own_->data.data(), pinned_->bytes.address, own_length_);
        exchange();
    } else {
        conclude({});
    }
}

} // namespace weft::collective

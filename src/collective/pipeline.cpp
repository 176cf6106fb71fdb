#include "collective/pipeline.hpp"

namespace weft::collective {

void Pipeline::add(Passage& passage) {
    passage.stripes = passage.plan.stripes();
    passage.started = passage.ended = 0;
    if (passage.stripes == 0) {
        owner_.passed(passage);
        return;
    }
    passages_.push_back(passage);
    fill();
}

void Pipeline::fill() {
    if (std::exchange(filling_, true)) {
        return;
    }
    while (!circle_.has_ended()) {
        // No more than one for each slot is passed over.
        Passage* passage = passages_.front();
        while (passage != nullptr && passage->started == passage->stripes) {
            passage = passages_.next(*passage);
        }
        if (passage == nullptr) {
            break;
        }
        Slot& slot = slots_[(passage->first_slot + passage->started) % slot_count];
        if (!slot.is_free()) {
            break;
        }
        slot.start(*passage);
    }
    filling_ = false;
}

void Pipeline::Slot::start(Passage& passage) {
    Circle& circle = pipeline_.circle_;
    if (passage.plan.needs_slot()) {
        if (Status provided = circle.workshop.provide(scratch_, passage.slot_memory,
                                                      Plan::slices_in_slot * passage.plan.slice);
            !provided.ok()) {
            circle.fail(std::move(provided), circle.own);
            return;
        }
    }
    passage.plan.write_steps(passage.started++, steps_);
    passage_ = &passage;
    next_ = 0;
    run();
}

void Pipeline::Slot::run() {
    for (; next_ < steps_.size(); ++next_) {
        if (waits_for_gpu_ || pipeline_.circle_.has_ended() || !begin(steps_[next_])) {
            return;
        }
    }
    scratch_.reset(); // So that an idle group holds no memory.
    Passage& passage = *std::exchange(passage_, nullptr);
    if (++passage.ended == passage.stripes) {
        List<Passage, Passage>::remove(passage);
        pipeline_.owner_.passed(passage);
    }
    pipeline_.fill();
}

/// False if the step has to be tried again.
bool Pipeline::Slot::begin(const Step& step) {
    Circle& circle = pipeline_.circle_;
    const auto take = [&](Transfer::State state, Place place) -> Transfer& {
        Transfer& transfer = pipeline_.transfers_.take();
        transfer.slot = this;
        transfer.state = state;
        transfer.member = step.member;
        transfer.bytes = at(place, step.length);
        return transfer;
    };
    switch (step.kind) {
    case Step::Kind::send:
        ++sends_;
        circle.receive(step.member, tag::ready | number_, {},
                       take(Transfer::State::awaiting_receiver, step.from));
        return true;
    case Step::Kind::receive: {
        ++receives_;
        Transfer& transfer = take(Transfer::State::receiving, step.to);
        circle.receive(step.member, tag::data | number_, transfer.bytes, transfer);
        circle.send(step.member, tag::ready | number_, {}, 0, nullptr);
        return true;
    }
    case Step::Kind::copy:
        return await(circle.workshop.copy(at(step.to, step.length), at(step.from, step.length),
                                          segment_, *this));
    case Step::Kind::reduce: {
        const Shape& shape = passage_->plan.shape;
        const Reduction reduction{at(step.to, 0).address,
                                  at(step.from, 0).address,
                                  at(step.with, 0).address,
                                  step.length / std::max(describe(shape.type).size, 1U),
                                  shape.type,
                                  shape.reduction};
        return await(circle.workshop.reduce(reduction, passage_->slot_memory, *this));
    }
    case Step::Kind::await_receives:
        return receives_ == 0;
    case Step::Kind::await_all:
        break;
    }
    return receives_ == 0 && sends_ == 0;
}

/// For a copy or a reduction, which ends before the next step begins.
bool Pipeline::Slot::await(Status started) {
    Circle& circle = pipeline_.circle_;
    if (started.is_pending()) {
        waits_for_gpu_ = true;
        circle.hold(true);
    } else if (!started.ok()) {
        circle.fail(std::move(started), circle.own);
    }
    return true;
}

void Pipeline::Slot::complete(Status status) {
    waits_for_gpu_ = false;
    pipeline_.circle_.release(true);
    await(std::move(status));
    run();
}

void Pipeline::Transfer::ended(const weft_completion& entry) {
    slot->transfer_ended(*this, entry);
}

void Pipeline::Slot::transfer_ended(Transfer& transfer, const weft_completion& entry) {
    using State = Transfer::State;
    Circle& circle = pipeline_.circle_;
    const bool is_data = transfer.state != State::awaiting_receiver;
    if (!circle.account(transfer.member, is_data ? tag::data : tag::ready, entry)) {
        return;
    }
    if (!is_data) {
        transfer.state = State::sending;
        circle.send(transfer.member, tag::data | number_, transfer.bytes, 0, &transfer);
        return;
    }
    if (entry.length != transfer.bytes.length) [[unlikely]] {
        circle.fail(Status::error(WEFT_ERR_PROTOCOL, circle.name(transfer.member), " has sent ",
                                  entry.length, " bytes of a slice of ", transfer.bytes.length),
                    transfer.member);
        return;
    }
    --(transfer.state == State::receiving ? receives_ : sends_);
    pipeline_.transfers_.give_back(transfer);
    run();
}

Bytespan Pipeline::Slot::at(Place place, std::uint64_t length) const {
    const Bytespan& whole = place.area == Place::Area::source   ? passage_->source
                            : place.area == Place::Area::result ? passage_->result
                                                                : scratch_->bytes;
    return whole.part(place.offset, length);
}

} // namespace weft::collective

// An operation's options, and the reading of its entry. Include <weft/weft.hpp>.
#pragma once

#include <weft/cpp/owner.hpp>

namespace weft {
inline namespace api_v1 {

/// Throws if a completion entry reports a failure.
inline void throw_if_failed(const weft_completion& entry) {
    if (entry.status != WEFT_OK) {
        throw Error(entry.status,
                    entry.error != nullptr ? entry.error : weft_status_string(entry.status));
    }
}

/// A completion queue that something else owns.
class CqView {
public:
    explicit CqView(weft_cq* cq) noexcept : cq_(cq) {}
    [[nodiscard]] weft_cq* get() const noexcept { return cq_; }

    /// These make progress and return how many entries they took.
    std::size_t poll(weft_completion* entries, std::size_t capacity = 1) const {
        return wrap::checked(weft_cq_poll(cq_, entries, capacity, sizeof(*entries)));
    }
    std::size_t wait(weft_completion* entries, std::size_t capacity = 1,
                     int timeout_ms = -1) const {
        return wrap::checked(weft_cq_wait(cq_, entries, capacity, sizeof(*entries), timeout_ms));
    }

    /// Waits for the next entry, and throws if it reports a failure.
    weft_completion next() const {
        weft_completion entry{};
        while (wait(&entry) == 0) {
        }
        throw_if_failed(entry);
        return entry;
    }

private:
    weft_cq* cq_;
};

/// The options of one operation: `Options().context(&request).silent()`.
class Options {
public:
    // clang-format off
    Options& context(void* context) noexcept { params_.context = context; return *this; }
    Options& cq(CqView cq) noexcept { params_.cq = cq.get(); return *this; }
    Options& counter(std::uint64_t* counter) noexcept { params_.counter = counter; return *this; }
    Options& region(weft_region* region) noexcept { params_.region = region; return *this; }
    Options& flags(std::uint32_t flags) noexcept { params_.flags |= flags; return *this; }
    // clang-format on
    Options& region(const wrap::Owner<weft_region, wrap::deregister>& owner) noexcept {
        return region(owner.get());
    }
    Options& memory(weft_memory_kind kind, std::int32_t device = 0) noexcept {
        params_.memory = kind;
        params_.device = device;
        return *this;
    }
    Options& silent() noexcept { return flags(WEFT_SILENT); }
    Options& more() noexcept { return flags(WEFT_MORE); }
    Options& delivered() noexcept { return flags(WEFT_DELIVERED); }
    Options& inject() noexcept { return flags(WEFT_INJECT); }
    Options& signal_set(weft_key key, std::uint64_t offset, std::uint64_t value) noexcept {
        return signal(key, offset, value, WEFT_SIGNAL_SET);
    }
    Options& signal_add(weft_key key, std::uint64_t offset, std::uint64_t value) noexcept {
        return signal(key, offset, value, WEFT_SIGNAL_ADD);
    }
    Options& synchronous() noexcept { return flags(WEFT_SYNCHRONOUS); }
    Options& immediate(std::uint64_t value) noexcept {
        params_.immediate = value;
        return flags(WEFT_IMMEDIATE);
    }
    Options& multi_recv(std::uint64_t min_free = 0) noexcept {
        params_.min_free = min_free;
        return flags(WEFT_MULTI_RECV);
    }
    Options& tag_space(std::uint32_t space) noexcept {
        params_.tag_space = space;
        return *this;
    }
    Options& after_stream(void* stream) noexcept { return after(stream, WEFT_AFTER_STREAM); }
    Options& after_event(void* event) noexcept { return after(event, WEFT_AFTER_EVENT); }

    [[nodiscard]] const weft_op_params* get() const noexcept { return &params_; }

private:
    Options& after(void* marker, std::uint32_t flag) noexcept {
        params_.after = marker;
        return flags(flag);
    }

    Options& signal(weft_key key, std::uint64_t offset, std::uint64_t value,
                    std::uint32_t flag) noexcept {
        params_.signal_key = key;
        params_.signal_offset = offset;
        params_.signal_value = value;
        return flags(flag);
    }

    weft_op_params params_ = wrap::sized<weft_op_params>();
};

} // namespace api_v1
} // namespace weft

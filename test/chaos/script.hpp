// Fails calls of one kind at a chosen point.
#pragma once

#include "chaos/injector.hpp"

#include <atomic>
#include <string_view>
#include <thread>

namespace weft::test::chaos {

/// While it lives, it lets `skipped` of Weft's calls of one kind pass, and fails the next `times`.
/// With a thread, only its calls count.
class Script final : public Saboteur {
public:
    Script(Fault fault, std::string_view call, int skipped, int times = 1,
           std::thread::id thread = {})
        : fault_(fault), call_(call), skipped_(skipped), times_(times), thread_(thread) {
        employ(this);
    }
    Script(const Script&) = delete;
    Script& operator=(const Script&) = delete;
    ~Script() { employ(nullptr); }

    bool wants(Fault fault, const char* call) override {
        return fault == fault_ && call == call_ &&
               (thread_ == std::thread::id() || thread_ == std::this_thread::get_id());
    }

    bool strikes(Fault /*fault*/, const char* /*call*/, const char* /*where*/) override {
        const int number = calls_++;
        return number >= skipped_ && number < skipped_ + times_;
    }

    [[nodiscard]] bool has_struck() const { return calls_ > skipped_; }

private:
    Fault fault_;
    std::string_view call_;
    int skipped_;
    int times_;
    std::thread::id thread_;
    std::atomic<int> calls_{0};
};

} // namespace weft::test::chaos

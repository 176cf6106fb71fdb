// The memory that one side of --explain asks about: the real thing, wherever it can be had.
#pragma once

#include "info/reports.hpp"

#include <cstdlib>
#include <memory>
#include <string>

namespace weft::tool {

/// Some paths exist only for a process that uses the GPU, as both sides of a GPU program do.
/// Empty if this process can use none.
Memory gpu_foothold(const Context& context);

class Subject {
public:
    Subject(const Context& context, const Question& question, weft_memory_kind kind);

    /// Null if it could not be allocated.
    [[nodiscard]] void* address() const { return host_ ? host_.get() : memory_.get(); }
    [[nodiscard]] std::size_t length() const { return length_; }
    /// Why not; empty if it was.
    [[nodiscard]] const std::string& failure() const { return failure_; }

private:
    struct Free {
        void operator()(void* address) const { std::free(address); }
    };

    std::size_t length_;
    std::unique_ptr<void, Free> host_;
    Memory memory_;
    Memory foothold_;
    std::string failure_;
};

} // namespace weft::tool

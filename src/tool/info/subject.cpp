#include "info/subject.hpp"

#include <algorithm>

namespace weft::tool {
namespace {

/// A mere question must not take a machine's memory. No data moves, so the buffers may be shorter
/// than the size that is asked about.
constexpr std::uint64_t largest_allocation = std::uint64_t{16} << 20;

} // namespace

Memory gpu_foothold(const Context& context) {
    try {
        return {context, 256, WEFT_MEMORY_CUDA};
    } catch (const Error&) {
        return {}; // The side whose own memory needs the GPU says why.
    }
}

Subject::Subject(const Context& context, const Question& question, weft_memory_kind kind)
    : length_(std::clamp<std::uint64_t>(question.size, 1, largest_allocation)) {
    if (needs_gpu(question.memory.local) || needs_gpu(question.memory.remote)) {
        foothold_ = gpu_foothold(context);
    }
    if (kind == WEFT_MEMORY_HOST) {
        host_.reset(std::calloc(length_, 1));
        failure_ = host_ ? "" : "out of memory";
    } else {
        try {
            memory_ = Memory(context, length_, kind);
        } catch (const Error& error) {
            failure_ = error.what();
        }
    }
}

} // namespace weft::tool

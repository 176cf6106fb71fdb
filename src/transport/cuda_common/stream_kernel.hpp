// The kernel that does a channel's operation in stream order. It is plain C++ too, so that the
// driver's test double runs the very same logic.
#pragma once

#include <weft/device.cuh>

namespace weft {
namespace cuda {

/// It takes a StreamOperation by value. Only a direct transfer has more than one thread.
constexpr char stream_kernel_name[] = "weft_stream_operation";

/// On an H100 such blocks, each with one such slice, reach 0.99 of cudaMemcpy; one resident block
/// for each slice of 1 MiB reaches 0.91.
constexpr unsigned stream_kernel_threads = 512;
constexpr std::uint64_t stream_slice = std::uint64_t{64} << 10;

template <typename Group>
WEFT_CALLER weft_status run_stream_transfer(const StreamOperation& operation, Group group,
                                            unsigned block, unsigned blocks) {
    const device::Channel channel(operation.channel);
    const std::uint64_t total = operation.amount;
    const std::uint64_t slice = channel.is_direct() ? stream_slice : total;
    weft_status status = WEFT_OK;
    for (std::uint64_t done = block * slice; done < total && status == WEFT_OK;
         done += blocks * slice) {
        const std::uint64_t local = operation.local_offset + done;
        const std::uint64_t remote = operation.remote_offset + done;
        const std::uint64_t length = slice < total - done ? slice : total - done;
        status = operation.kind == StreamOperation::Kind::put
                     ? channel.put(local, remote, length, group)
                     : channel.get(local, remote, length, group);
    }
    return status == WEFT_OK && !channel.is_direct() ? channel.flush(operation.timeout_ns) : status;
}

template <typename Group>
WEFT_CALLER void run_stream_operation(const StreamOperation& operation, Group group, unsigned block,
                                      unsigned blocks) {
    const device::Channel channel(operation.channel);
    weft_status status = WEFT_OK;
    switch (operation.kind) {
    case StreamOperation::Kind::put:
    case StreamOperation::Kind::get:
        status = run_stream_transfer(operation, group, block, blocks);
        break;
    case StreamOperation::Kind::signal_add:
        status = channel.signal(operation.word, operation.amount);
        break;
    case StreamOperation::Kind::signal_set:
        status = channel.signal_set(operation.word, operation.amount);
        break;
    case StreamOperation::Kind::wait:
        status = channel.wait(operation.word, operation.amount, operation.timeout_ns);
        break;
    case StreamOperation::Kind::wait_next:
        status = channel.wait_next(operation.word, operation.amount, operation.timeout_ns);
        break;
    }
    if (status != WEFT_OK && group.rank() == 0) {
        channel.fail(status); // Nobody else would hear of it.
    }
}

} // namespace cuda
} // namespace weft

// Runs a test's kernel: on the GPU where nvcc compiles this, and otherwise on threads of the host.
//
//     launcher.launch(2, KERNEL {
//         EXPECT(channel.put(0, 0, 8, at.block.group), WEFT_OK);
//         return passed;
//     });
//     launcher.finish();
#pragma once

#include "cuda/gpu.hpp"
#include "support/processes.hpp"

#include <weft/device.cuh>

#ifndef __CUDACC__
#include <atomic>
#include <barrier>
#include <deque>
#include <thread>
#endif

namespace weft::test {

/// What a kernel's thread returns: `passed`, or its line and what it found there.
using Verdict = std::uint64_t;
inline constexpr Verdict passed = 0;

#define EXPECT(actual, expected)                                                     \
    if (const auto found = (actual); found != (expected)) {                          \
        return ::weft::test::Verdict{__LINE__} << 32 | static_cast<unsigned>(found); \
    }

/// One of the `count` groups of its kind in the kernel.
template <typename Group>
struct Share {
    Group group;
    unsigned index;
    unsigned count;
};

#ifdef __CUDACC__

#define KERNEL [=] __device__(const ::weft::test::Place& at) -> ::weft::test::Verdict
#define CHECK_CUDA(call) CHECK_EQUAL(std::string(cudaGetErrorName(call)), "cudaSuccess")

inline constexpr unsigned block_threads = 256;
using TestWarp = device::Warp;
using TestBlock = device::Block;

#else

#define KERNEL [=](const ::weft::test::Place& at) -> ::weft::test::Verdict

inline constexpr unsigned block_threads = 3;

class TestBlock {
public:
    struct Meeting {
        std::barrier<> barrier{block_threads};
        std::array<std::int64_t, block_threads> values{};
    };

    TestBlock(Meeting& meeting, unsigned rank) : meeting_(&meeting), rank_(rank) {}

    [[nodiscard]] unsigned rank() const { return rank_; }
    [[nodiscard]] static unsigned size() { return block_threads; }

    template <typename Step>
    auto lead(Step step) const {
        meeting_->barrier.arrive_and_wait();
        if (rank_ == 0) {
            meeting_->values[0] = static_cast<std::int64_t>(step());
        }
        meeting_->barrier.arrive_and_wait();
        return static_cast<decltype(step())>(meeting_->values[0]);
    }

    [[nodiscard]] bool any(bool condition) const {
        meeting_->barrier.arrive_and_wait();
        meeting_->values[rank_] = condition ? 1 : 0;
        meeting_->barrier.arrive_and_wait();
        return meeting_->values != decltype(meeting_->values){};
    }

private:
    Meeting* meeting_;
    unsigned rank_;
};
using TestWarp = TestBlock;

#endif

/// A thread and a warp are numbered within their block.
struct Place {
    Share<device::Thread> thread;
    Share<TestWarp> warp;
    Share<TestBlock> block;
};

#ifdef __CUDACC__

/// Blocks from `workers` on only hold their multiprocessors. `census` counts the blocks that have
/// started, and the workers that have ended. The bounds let these blocks take every thread there
/// is.
template <typename Kernel>
__global__ void __launch_bounds__(block_threads, 8)
    run_kernel(Kernel kernel, unsigned workers, std::uint64_t* census, Verdict* verdict) {
    namespace machine = device::machine;
    const auto await = [](const std::uint64_t* count, unsigned wanted) {
        const std::uint64_t start = machine::now_ns();
        while (machine::load(count) < wanted && machine::now_ns() - start < 60 * device::second) {
            machine::pause(10000);
        }
        return 0;
    };
    const TestBlock block;
    if (workers != gridDim.x) {
        block.lead([&] {
            machine::add(census, 1);
            return blockIdx.x < workers ? await(census, gridDim.x) : await(census + 1, workers);
        });
    }
    if (blockIdx.x < workers) {
        const Verdict own = kernel(Place{{{}, threadIdx.x, block_threads},
                                         {{}, threadIdx.x / 32, block_threads / 32},
                                         {{}, blockIdx.x, workers}});
        if (own != passed && machine::load(verdict) == passed) {
            machine::store(verdict, own);
        }
        if (threadIdx.x == 0) {
            machine::add(census + 1, 1);
        }
    }
}

#endif

/// Its kernels run one after another. While they do, the test's own thread does nothing for Weft.
class Launcher {
public:
    Launcher(const Launcher&) = delete;
    Launcher& operator=(const Launcher&) = delete;

    /// Makes the later kernels fill the GPU.
    bool fills_gpu = false;

#ifdef __CUDACC__
    explicit Launcher(int device) : device_(device) {
        CHECK_CUDA(cudaSetDevice(device));
        CHECK_CUDA(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
        CHECK_CUDA(cudaMalloc(&words_, 3 * sizeof *words_));
        CHECK_CUDA(cudaMemsetAsync(words_, 0, 3 * sizeof *words_, stream_));
    }
    ~Launcher() {
        cudaStreamDestroy(stream_);
        cudaFree(words_);
    }

    [[nodiscard]] void* stream() const {
        return stream_;
    }

    /// For a kernel that is launched while another is running.
    template <typename Kernel>
    void load(const Kernel& /*kernel*/) const {
        CHECK_CUDA(device::preload(run_kernel<Kernel>));
    }

    template <typename Kernel>
    void launch(unsigned blocks, const Kernel& kernel) {
        int each = 1;
        int multiprocessors = static_cast<int>(blocks);
        if (fills_gpu) {
            CHECK_CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, run_kernel<Kernel>,
                                                                     block_threads, 0));
            CHECK_CUDA(
                cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device_));
            CHECK_CUDA(cudaMemsetAsync(words_, 0, 2 * sizeof *words_, stream_));
        }
        run_kernel<<<each * multiprocessors, block_threads, 0, stream_>>>(kernel, blocks, words_,
                                                                          words_ + 2);
        CHECK_CUDA(cudaGetLastError());
    }

    [[nodiscard]] bool is_running() const {
        return cudaStreamQuery(stream_) == cudaErrorNotReady;
    }
#else
    /// On the driver's double there is a stream, which takes turns with the threads.
    explicit Launcher(int device) : stream_(device < 0 ? nullptr : new GpuStream(device)) {}
    ~Launcher() = default;

    [[nodiscard]] void* stream() {
        threads_.clear();
        return stream_->handle();
    }

    template <typename Kernel>
    void load(const Kernel& /*kernel*/) const {}

    template <typename Kernel>
    void launch(unsigned blocks, const Kernel& kernel) {
        join();
        running_ = blocks * block_threads;
        for (unsigned block = 0; block < blocks; ++block) {
            TestBlock::Meeting& meeting = meetings_.emplace_back();
            for (unsigned rank = 0; rank < block_threads; ++rank) {
                threads_.emplace_back([=, this, &meeting] {
                    const TestBlock team(meeting, rank);
                    Verdict none = passed;
                    verdict_.compare_exchange_strong(
                        none,
                        kernel({{{}, rank, block_threads}, {team, 0, 1}, {team, block, blocks}}));
                    meeting.barrier.arrive_and_drop();
                    --running_;
                });
            }
        }
    }

    [[nodiscard]] bool is_running() const {
        return running_ != 0;
    }
#endif

    /// Waits for the kernels, and the stream, and checks that they have passed.
    void finish(Where where = {}) {
        wait_until([&] { return !is_running(); }, "the kernel's end", {}, where);
        if (const Verdict verdict = join(); verdict != passed) {
            where.blame("the kernel found " + show(static_cast<int>(verdict)) + " at line " +
                        show(verdict >> 32));
        }
    }

private:
#ifdef __CUDACC__
    Verdict join() const {
        Verdict verdict = passed;
        CHECK_CUDA(
            cudaMemcpyAsync(&verdict, words_ + 2, sizeof verdict, cudaMemcpyDefault, stream_));
        CHECK_CUDA(cudaStreamSynchronize(stream_));
        return verdict;
    }

    int device_;
    cudaStream_t stream_ = nullptr;
    std::uint64_t* words_ = nullptr;
#else
    Verdict join() {
        threads_.clear();
        meetings_.clear();
        if (stream_ != nullptr) {
            stream_->synchronize();
        }
        return verdict_;
    }

    std::unique_ptr<GpuStream> stream_;
    std::atomic<unsigned> running_{0};
    std::atomic<Verdict> verdict_{passed};
    std::deque<TestBlock::Meeting> meetings_;
    std::vector<std::jthread> threads_;
#endif
};

} // namespace weft::test

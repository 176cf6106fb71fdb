// Two ranks trade data from inside their kernels: rank 0 sends ones and finds twos, and rank 1
// sends twos and finds ones. It uses two GPUs if there are two. Without a GPU it exits with
// status 77.
#include <weft/channel.hpp>
#include <weft/device.cuh>

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

using weft::device::Block;
using weft::device::Channel;

// A rank's buffer holds what it sends, and then what it receives.
constexpr unsigned blocks = 16;
constexpr unsigned words = 1 << 20;
constexpr size_t bytes = words * sizeof(unsigned);
constexpr uint64_t timeout = 30 * weft::device::second;

/// All that a peer needs. It may travel by any means; here, by a socket.
struct Card {
    weft::Address address;
    weft_key data_key;
    weft_key signal_key;
};

__device__ unsigned right_words;

/// Each block fills a slice, puts it, and adds one to the peer's signal word.
__global__ void send_all(Channel channel, unsigned* data, unsigned value) {
    constexpr unsigned slice = words / blocks;
    for (unsigned index = threadIdx.x; index < slice; index += blockDim.x) {
        data[blockIdx.x * slice + index] = value;
    }
    const uint64_t offset = blockIdx.x * (bytes / blocks);
    const weft_status status =
        channel.put_signal(offset, bytes + offset, bytes / blocks, 0, 1, Block());
    if (status != WEFT_OK) {
        channel.fail(status); // So that the host hears of it.
    }
}

__global__ void check_all(Channel channel, const unsigned* data, unsigned value) {
    weft_status status = channel.wait(0, blocks, timeout, Block());
    if (status == WEFT_OK) {
        unsigned right = 0;
        for (unsigned index = threadIdx.x; index < words; index += blockDim.x) {
            right += data[words + index] == value ? 1 : 0;
        }
        atomicAdd(&right_words, right);
        status = channel.flush(timeout, Block());
    }
    if (status != WEFT_OK) {
        channel.fail(status);
    }
}

void check(cudaError_t error) {
    if (error != cudaSuccess) {
        throw std::runtime_error(cudaGetErrorString(error));
    }
}

/// Returns the other rank's value, once that has come here too.
template <typename Plain>
Plain trade(int socket, Plain value) {
    if (send(socket, &value, sizeof(value), MSG_NOSIGNAL) != sizeof(value) ||
        recv(socket, &value, sizeof(value), MSG_WAITALL) != sizeof(value)) {
        throw std::runtime_error("the other rank has gone");
    }
    return value;
}

bool play(unsigned rank, int socket) {
    unsigned* data = nullptr;
    uint64_t* signal = nullptr;
    check(cudaMalloc(&data, 2 * bytes));
    check(cudaMalloc(&signal, sizeof(*signal)));
    check(cudaMemset(data, 0, 2 * bytes));
    check(cudaMemset(signal, 0, sizeof(*signal)));
    check(cudaDeviceSynchronize());
    check(weft::device::preload(send_all, check_all));

    const weft::Context context;
    const weft::Region data_region(context, data, 2 * bytes);
    const weft::Region signal_region(context, signal, sizeof(*signal));
    const weft::Worker worker(context, WEFT_WORKER_PROGRESS_THREAD);
    const Card peer = trade(socket, Card{worker.address(), data_region.key(), signal_region.key()});
    const weft::Ep ep(worker, peer.address);
    const weft::Channel channel(ep, data_region, peer.data_key, signal_region, peer.signal_key);
    trade(socket, 'r'); // Both are ready.

    send_all<<<blocks, 256>>>(channel.handle(), data, rank + 1);
    check_all<<<1, 256>>>(channel.handle(), data, 2 - rank);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    channel.check();
    trade(socket, 'd'); // Both are done, so the regions may go.

    unsigned right = 0;
    check(cudaMemcpyFromSymbol(&right, right_words, sizeof(right)));
    const auto [protocol, transport] = channel.path();
    std::printf("Rank %u found %u of %u %s (%s over %s)\n", rank, right, words,
                rank == 0 ? "twos" : "ones", protocol.c_str(), transport.c_str());
    return right == words;
}

int main() try {
    // The fork comes first, since CUDA does not survive one.
    int sockets[2];
    const pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 ? fork() : -1;
    if (child < 0) {
        throw std::runtime_error("cannot start a second process");
    }
    const unsigned rank = child == 0 ? 1 : 0;
    close(sockets[1 - rank]);

    int gpus = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&gpus); error != cudaSuccess || gpus == 0) {
        if (rank == 0) {
            std::fprintf(stderr, "There is no GPU: %s\n", cudaGetErrorString(error));
        }
        return 77;
    }
    check(cudaSetDevice(static_cast<int>(rank) % gpus));
    const bool right = play(rank, sockets[rank]);
    int status = 0;
    return right && (rank == 1 || (waitpid(child, &status, 0) == child && status == 0)) ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

// A loader: one stream fetches the next batch from another process while a second computes on the
// last. The host queues all the work at once, and only watches. Without a GPU it exits with status
// 77.
#include <weft/channel.hpp>
#include <weft/device.cuh>

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

constexpr unsigned batches = 32;
constexpr unsigned batch_words = 1 << 19;
constexpr size_t batch_bytes = batch_words * sizeof(unsigned);
constexpr unsigned threads = 256;

/// All that a client needs. It may travel by any means; here, by a socket.
struct Store {
    weft::Address address;
    weft_key key;
};

unsigned sample(size_t index) {
    return static_cast<unsigned>(index * 2654435761U) >> 12;
}

__device__ unsigned long long sums[batches];

/// It stands for a step of training. Each sample's weight is its place.
__global__ void compute(const unsigned* batch, unsigned number, weft::device::Channel channel) {
    const unsigned long long index = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(&sums[number], (index + 1) * batch[index]);
    if (index == 0) {
        channel.count();
    }
}

void check(cudaError_t error) {
    if (error != cudaSuccess) {
        throw std::runtime_error(cudaGetErrorString(error));
    }
}

/// Holds the samples in host memory until the client has gone. It needs no GPU.
int serve(int socket, pid_t client) {
    const weft::Context context;
    const weft::Memory memory(context, batches * batch_bytes);
    for (size_t index = 0; index < batches * batch_words; ++index) {
        static_cast<unsigned*>(memory.get())[index] = sample(index);
    }
    const weft::Region region(context, memory);
    const weft::Worker worker(context);
    const Store store{worker.address(), region.key()};
    send(socket, &store, sizeof(store), MSG_NOSIGNAL);

    int status = 0;
    while (waitpid(client, &status, WNOHANG) == 0) {
        worker.wait(10);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

bool verify() {
    unsigned long long found[batches];
    check(cudaMemcpyFromSymbol(found, sums, sizeof(found)));
    unsigned right = 0;
    for (unsigned number = 0; number < batches; ++number) {
        unsigned long long sum = 0;
        for (size_t index = 0; index < batch_words; ++index) {
            sum += (index + 1) * sample(size_t{number} * batch_words + index);
        }
        right += sum == found[number] ? 1 : 0;
    }
    std::printf("%u of %u batches gave the right sum\n", right, batches);
    return right == batches;
}

bool load(const Store& store) {
    unsigned* buffers = nullptr;
    check(cudaMalloc(&buffers, 2 * batch_bytes));
    check(weft::device::preload(compute));
    cudaStream_t fetching = nullptr;
    cudaStream_t computing = nullptr;
    check(cudaStreamCreateWithFlags(&fetching, cudaStreamNonBlocking));
    check(cudaStreamCreateWithFlags(&computing, cudaStreamNonBlocking));
    cudaEvent_t filled[2];
    cudaEvent_t used[2];
    for (cudaEvent_t* event : {&filled[0], &filled[1], &used[0], &used[1]}) {
        check(cudaEventCreateWithFlags(event, cudaEventDisableTiming));
    }

    const weft::Context context;
    const weft::Region region(context, buffers, 2 * batch_bytes);
    const weft::Worker worker(context, WEFT_WORKER_PROGRESS_THREAD);
    const weft::Ep ep(worker, store.address);
    weft_channel_params params{};
    params.local = region.get();
    params.key = store.key;
    const weft::Channel channel(ep, params);

    for (unsigned number = 0; number < batches; ++number) {
        const unsigned side = number % 2;
        check(cudaStreamWaitEvent(fetching, used[side]));
        channel.get(side * batch_bytes, number * batch_bytes, batch_bytes, fetching);
        check(cudaEventRecord(filled[side], fetching));

        check(cudaStreamWaitEvent(computing, filled[side]));
        compute<<<batch_words / threads, threads, 0, computing>>>(buffers + side * batch_words,
                                                                  number, channel.handle());
        check(cudaEventRecord(used[side], computing));
    }
    const auto [protocol, transport] = channel.path();
    std::printf("All is queued (%s over %s), and %llu batches have begun\n", protocol.c_str(),
                transport.c_str(), static_cast<unsigned long long>(channel.counter()));
    check(cudaGetLastError());
    check(cudaStreamSynchronize(computing));
    channel.check();
    return verify();
}

int main() try {
    // The fork comes first, since CUDA does not survive one.
    int sockets[2];
    const pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 ? fork() : -1;
    if (child < 0) {
        throw std::runtime_error("cannot start a second process");
    }
    close(sockets[child != 0]);
    if (child != 0) {
        return serve(sockets[0], child);
    }

    int gpus = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&gpus); error != cudaSuccess || gpus == 0) {
        std::fprintf(stderr, "There is no GPU: %s\n", cudaGetErrorString(error));
        return 77;
    }
    Store store{};
    return recv(sockets[1], &store, sizeof(store), MSG_WAITALL) == sizeof(store) && load(store) ? 0
                                                                                                : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

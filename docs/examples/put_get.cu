// One process writes into another's GPU memory, and reads it back. Kernels make and check the data.
// Without a GPU it exits with status 77.
#include <weft/weft.hpp>

#include <cuda_runtime.h>

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

constexpr unsigned words = 1 << 22;
constexpr size_t bytes = words * sizeof(unsigned);
constexpr unsigned threads = 256;

/// All that a peer needs. It may travel by any means; here, by a socket.
struct Target {
    weft::Address address;
    weft_key key;
};

__device__ unsigned wrong_words;

__device__ unsigned word_at(unsigned index) {
    return index * 2654435761U + 1;
}

__global__ void fill(unsigned* data) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    data[index] = word_at(index);
}

__global__ void count_wrong(const unsigned* data) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (data[index] != word_at(index)) {
        atomicAdd(&wrong_words, 1);
    }
}

void check(cudaError_t error) {
    if (error != cudaSuccess) {
        throw std::runtime_error(cudaGetErrorString(error));
    }
}

/// Zeroed, and ready for Weft to use. It lasts until the process ends.
unsigned* allocate() {
    unsigned* data = nullptr;
    check(cudaMalloc(&data, bytes));
    check(cudaMemset(data, 0, bytes));
    check(cudaDeviceSynchronize());
    return data;
}

bool verify(const char* what, const unsigned* data) {
    unsigned wrong = 0;
    count_wrong<<<words / threads, threads>>>(data);
    check(cudaGetLastError());
    check(cudaMemcpyFromSymbol(&wrong, wrong_words, sizeof(wrong)));
    std::printf("%s %zu MiB of GPU memory: %u wrong words\n", what, bytes >> 20, wrong);
    return wrong == 0;
}

/// Opens its memory, and serves until the other process is done.
bool be_target(int socket, pid_t initiator) {
    unsigned* data = allocate();
    const weft::Context context;
    const weft::Region region(context, data, bytes);
    const weft::Worker worker(context);
    const Target target{worker.address(), region.key()};
    send(socket, &target, sizeof(target), MSG_NOSIGNAL);

    int status = 0;
    while (waitpid(initiator, &status, WNOHANG) == 0) {
        worker.wait(10);
    }
    return status == 0 && verify("The target received", data);
}

bool be_initiator(int socket) {
    unsigned* outgoing = allocate();
    unsigned* incoming = allocate();
    Target target{};
    if (recv(socket, &target, sizeof(target), MSG_WAITALL) != sizeof(target)) {
        return false;
    }
    const weft::Context context;
    const weft::Worker worker(context);
    const weft::Ep ep(worker, target.address);

    cudaStream_t stream = nullptr;
    check(cudaStreamCreate(&stream));
    fill<<<words / threads, threads, 0, stream>>>(outgoing);
    check(cudaGetLastError());

    // The put follows the kernel without a wait here, and the fence keeps the get behind the put.
    while (!ep.put(outgoing, bytes, target.key, 0, weft::Options().after_stream(stream))) {
        worker.progress();
    }
    while (!ep.fence()) {
        worker.progress();
    }
    while (!ep.get(incoming, bytes, target.key)) {
        worker.progress();
    }
    worker.cq().next();
    worker.cq().next();
    return verify("The initiator read back", incoming);
}

int main() try {
    // The fork comes first, since CUDA does not survive one.
    int sockets[2];
    const pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 ? fork() : -1;
    if (child < 0) {
        throw std::runtime_error("cannot start a second process");
    }
    close(sockets[child != 0]);

    int gpus = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&gpus); error != cudaSuccess || gpus == 0) {
        if (child != 0) {
            std::fprintf(stderr, "There is no GPU: %s\n", cudaGetErrorString(error));
        }
        return 77;
    }
    return (child != 0 ? be_target(sockets[0], child) : be_initiator(sockets[1])) ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

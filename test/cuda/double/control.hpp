// What a test can do to the driver's double beyond CUDA's own calls. Functions are named without a
// version suffix. All of it concerns the calling process only. With CUDA_DOUBLE_PREDATES_TOOLKIT in
// the environment, it loads no kernels.
#pragma once

extern "C" {

/// The next `times` calls of the function return `result`, a CUresult, and do nothing.
void cuda_double_fail(const char* function, int result, int times);

/// As if a kernel had touched a bad address: the device's primary context drops its queued work,
/// and fails from now on.
void cuda_double_fault(int device);

/// While held, no stream runs anything, and closing an IPC handle and unpinning wait: as behind a
/// long kernel.
void cuda_double_hold(bool held);

/// Where the double of an adapter finds the byte at an address: elsewhere, for GPU memory.
void* cuda_double_bytes_at(void* address);

long cuda_double_calls(const char* function);

/// How much work has been queued for which a real GPU would switch between processes: kernels,
/// copies within GPUs, and small plain copies from the host.
long cuda_double_switches();

/// How much work has been queued that needs a multiprocessor: kernels, and copies within one GPU.
long cuda_double_computations();
}

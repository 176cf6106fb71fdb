/* Point-to-point messages on GPU memory. It opens CUDA's driver itself and has no kernel, so it
 * needs no toolkit and also runs on the driver's double. */
#include "test.h"

#include <dlfcn.h>
#include <stdint.h>

enum { ROWS = 6, STEPS = 5 };

static void* driver;

static void* find(const char* name) {
    void* function = dlsym(driver, name);
    CHECK(function != NULL);
    return function;
}

static void start_cuda(void) {
    int device = 0;
    int devices = 0;
    void* context = NULL;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(driver != NULL);
    CHECK(((int (*)(unsigned))find("cuInit"))(0) == 0);
    CHECK(((int (*)(int*))find("cuDeviceGetCount"))(&devices) == 0 && devices > 0);
    CHECK(((int (*)(int*, int))find("cuDeviceGet"))(&device, rank % devices) == 0);
    CHECK(((int (*)(void**, int))find("cuDevicePrimaryCtxRetain"))(&context, device) == 0);
    CHECK(((int (*)(void*))find("cuCtxSetCurrent"))(context) == 0);
}

static void* allocate_on_gpu(size_t bytes) {
    void* buffer = NULL;
    CHECK(((int (*)(void**, size_t))find("cuMemAlloc_v2"))(&buffer, bytes) == 0);
    return buffer;
}

static void free_on_gpu(void* buffer) {
    CHECK(((int (*)(void*))find("cuMemFree_v2"))(buffer) == 0);
}

/* MPI needs the data to be there, which a copy from pageable memory does not promise on return. */
static void copy(void* to, const void* from, size_t bytes) {
    CHECK(((int (*)(void*, const void*, size_t))find("cuMemcpy"))(to, from, bytes) == 0);
    CHECK(((int (*)(void*))find("cuStreamSynchronize"))(NULL) == 0);
}

static uint32_t first_value(size_t row, size_t column) {
    return (uint32_t)(row * 2654435761U + column * 40503U);
}

static uint32_t stencil(uint32_t above, uint32_t own, uint32_t below) {
    return 3 * above + 5 * own + 7 * below + 1;
}

/* Trades the first and last of the rank's rows for the ghost rows around them, in GPU memory. */
static void trade_rows(uint32_t* grid, size_t width, int blocking) {
    const int count = (int)width;
    uint32_t* const out[2] = {grid + width, grid + ROWS * width};
    uint32_t* const in[2] = {grid + (ROWS + 1) * width, grid};
    const int to[2] = {previous, next};
    MPI_Request requests[4] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL,
                               MPI_REQUEST_NULL};
    MPI_Status statuses[4];
    for (int way = 0; way < 2; ++way) {
        MPI_Irecv(in[way], count, MPI_UINT32_T, to[1 - way], way, WORLD, &requests[way]);
    }
    for (int way = 0; way < 2; ++way) {
        if (blocking) {
            MPI_Send(out[way], count, MPI_UINT32_T, to[way], way, WORLD);
        } else {
            MPI_Isend(out[way], count, MPI_UINT32_T, to[way], way, WORLD, &requests[2 + way]);
        }
    }
    MPI_Waitall(4, requests, statuses);
}

/* The whole periodic grid, computed without MPI or a GPU. */
static uint32_t* reference(size_t width) {
    const size_t rows = (size_t)ranks * ROWS;
    uint32_t* grid = allocate(rows * width * sizeof *grid);
    uint32_t* later = allocate(rows * width * sizeof *grid);
    for (size_t cell = 0; cell < rows * width; ++cell) {
        grid[cell] = first_value(cell / width, cell % width);
    }
    for (int step = 0; step < STEPS; ++step) {
        for (size_t row = 0; row < rows; ++row) {
            const uint32_t* above = grid + (row + rows - 1) % rows * width;
            const uint32_t* below = grid + (row + 1) % rows * width;
            for (size_t column = 0; column < width; ++column) {
                later[row * width + column] =
                    stencil(above[column], grid[row * width + column], below[column]);
            }
        }
        memcpy(grid, later, rows * width * sizeof *grid);
    }
    free(later);
    return grid;
}

static void halo_of_width(size_t width) {
    const size_t cells = ROWS * width;
    const size_t bytes = (cells + 2 * width) * sizeof(uint32_t);
    uint32_t* grid = allocate_on_gpu(bytes);
    uint32_t* seen = allocate(bytes);
    uint32_t* own = allocate(cells * sizeof *own);
    for (size_t cell = 0; cell < cells; ++cell) {
        own[cell] = first_value((size_t)rank * ROWS + cell / width, cell % width);
    }
    for (int step = 0; step < STEPS; ++step) {
        copy(grid + width, own, cells * sizeof *own);
        trade_rows(grid, width, step % 2);
        copy(seen, grid, bytes);
        for (size_t cell = 0; cell < cells; ++cell) {
            own[cell] = stencil(seen[cell], seen[cell + width], seen[cell + 2 * width]);
        }
    }
    uint32_t* expected = reference(width);
    CHECK(memcmp(own, expected + (size_t)rank * cells, cells * sizeof *own) == 0);
    free(expected);
    free(own);
    free(seen);
    free_on_gpu(grid);
}

static void halo_exchange_on_gpu_buffers(void) {
    const size_t widths[] = {1, 250, 1024, 1025, 20000, 700001};
    for (int step = 0; step < COUNT_OF(widths); ++step) {
        halo_of_width(widths[step]);
    }
}

static void between_gpu_and_host_buffers(void) {
    const int sizes[] = {1, 4000, 100000, 3 << 20};
    for (int step = 0; step < COUNT_OF(sizes); ++step) {
        const size_t size = (size_t)sizes[step];
        char* host = allocate(size);
        char* gpu = allocate_on_gpu(size);
        fill(host, size, rank + step);
        MPI_Sendrecv(host, sizes[step], MPI_BYTE, next, 0, gpu, sizes[step], MPI_BYTE, previous, 0,
                     WORLD, MPI_STATUS_IGNORE);
        memset(host, 0, size);
        MPI_Sendrecv(gpu, sizes[step], MPI_BYTE, previous, 1, host, sizes[step], MPI_BYTE, next, 1,
                     WORLD, MPI_STATUS_IGNORE);
        CHECK(matches(host, size, rank + step));
        free_on_gpu(gpu);
        free(host);
    }
}

void halo(void) {
    start_cuda();
    RUN(halo_exchange_on_gpu_buffers);
    RUN(between_gpu_and_host_buffers);
}

/* Only for an MPI that knows of CUDA: any other would read the GPU's memory with the processor. */
static void a_column_of_a_gpu_matrix(void) {
    enum { HEIGHT = 200, WIDTH = 3 };
    uint32_t host[HEIGHT * WIDTH];
    uint32_t* gpu = allocate_on_gpu(sizeof host);
    MPI_Datatype column;
    MPI_Type_vector(HEIGHT, 1, WIDTH, MPI_UINT32_T, &column);
    MPI_Type_commit(&column);
    for (int cell = 0; cell < HEIGHT * WIDTH; ++cell) {
        host[cell] = first_value((size_t)rank, (size_t)cell);
    }
    copy(gpu, host, sizeof host);
    MPI_Sendrecv(gpu, 1, column, next, 0, gpu + 1, 1, column, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    copy(host, gpu, sizeof host);
    for (size_t cell = 0; cell < HEIGHT * WIDTH; ++cell) {
        CHECK(host[cell] == (cell % WIDTH == 1 ? first_value((size_t)previous, cell - 1)
                                               : first_value((size_t)rank, cell)));
    }
    MPI_Type_free(&column);
    free_on_gpu(gpu);
}

void gpu_datatypes(void) {
    start_cuda();
    RUN(a_column_of_a_gpu_matrix);
}

/* The calls that Open MPI 5's CUDA support links to and the driver's double lacks, made of those
 * that it has. Preloaded, so that this support, and with it FI_HMEM, can be tested without a GPU.
 */
#include <stddef.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, INVALID_CONTEXT = 201, NOT_SUPPORTED = 801 };
enum { RANGE_START = 11, RANGE_SIZE = 12 };

int cuPointerGetAttributes(unsigned count, int* attributes, void** places, void* address);
int cuCtxGetCurrent(void** context);
int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active);
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);

int cuPointerGetAttribute(void* place, int attribute, void* address) {
    return cuPointerGetAttributes(1, &attribute, &place, address);
}

int cuMemGetAddressRange_v2(void** start, size_t* size, void* address) {
    int attributes[] = {RANGE_START, RANGE_SIZE};
    void* places[] = {start, size};
    const int result = cuPointerGetAttributes(2, attributes, places, address);
    return result == SUCCESS && *size == 0 ? INVALID_VALUE : result;
}

int cuCtxGetDevice(int* device) {
    void* current = NULL;
    unsigned flags = 0;
    int active = 0;
    cuCtxGetCurrent(&current);
    for (*device = 0; cuDevicePrimaryCtxGetState(*device, &flags, &active) == SUCCESS; ++*device) {
        void* primary = NULL;
        if (active && cuDevicePrimaryCtxRetain(&primary, *device) == SUCCESS) {
            cuDevicePrimaryCtxRelease_v2(*device);
            if (primary == current) {
                return SUCCESS;
            }
        }
    }
    return INVALID_CONTEXT;
}

/* The tests use neither pools nor virtual memory. */
int cuMemPoolGetAccess(void) {
    return NOT_SUPPORTED;
}

int cuMemGetAllocationPropertiesFromHandle(void) {
    return NOT_SUPPORTED;
}

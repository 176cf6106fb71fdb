/* The handles, statuses and small types that all of Weft's headers share. Include <weft/weft.h>. */
#ifndef WEFT_TYPES_H
#define WEFT_TYPES_H

#include <stddef.h>
#include <stdint.h>

/** The version of these headers. weft_version gives that of the loaded library. */
#define WEFT_VERSION_MAJOR 0
#define WEFT_VERSION_MINOR 1

#define WEFT_API __attribute__((visibility("default")))

/* WEFT_ENUM makes every int a valid value in C++ too, so that a wrong one can be refused. */
#ifdef __cplusplus
#define WEFT_BEGIN_DECLARATIONS extern "C" {
#define WEFT_END_DECLARATIONS }
#define WEFT_ENUM(name) enum name : int
#else
#define WEFT_BEGIN_DECLARATIONS
#define WEFT_END_DECLARATIONS
#define WEFT_ENUM(name) enum name
#endif

typedef struct weft_context weft_context;
typedef struct weft_worker weft_worker;
typedef struct weft_ep weft_ep;
typedef struct weft_region weft_region;
typedef struct weft_cq weft_cq;
typedef struct weft_op_params weft_op_params;

/** Names a region to peers. */
typedef uint64_t weft_key;

/** Names a peer to one worker. */
typedef uint64_t weft_peer_id;

/* clang-format off */
typedef WEFT_ENUM(weft_status) {
    WEFT_OK                   = 0,
    WEFT_AGAIN                = -1,  /**< No room just now: poll, then retry. */
    WEFT_ERR_INVALID_ARGUMENT = -2,
    WEFT_ERR_INVALID_HANDLE   = -3,  /**< Null, of another type, or of another context or worker. */
    WEFT_ERR_INVALID_ADDRESS  = -4,  /**< Cut, garbled, or of an unknown version. */
    WEFT_ERR_INVALID_SETTING  = -5,
    WEFT_ERR_INVALID_KEY      = -6,  /**< Never issued by that peer, or deregistered. */
    WEFT_ERR_OUT_OF_RANGE     = -7,
    WEFT_ERR_ACCESS_DENIED    = -8,
    WEFT_ERR_BUSY             = -9,  /**< The object is still in use. */
    WEFT_ERR_NO_MEMORY        = -10,
    WEFT_ERR_LIMIT            = -11, /**< A limit of Weft or the system; the text names it. */
    WEFT_ERR_UNSUPPORTED      = -12,
    WEFT_ERR_NO_PATH          = -13, /**< No allowed transport can do it; the text says why. */
    WEFT_ERR_SLOW_PATH        = -14, /**< Only a much slower path is left, and WEFT_STRICT is set. */
    WEFT_ERR_PEER_LOST        = -15,
    WEFT_ERR_PROTOCOL         = -16, /**< The peer sent something that makes no sense. */
    WEFT_ERR_DEVICE           = -17, /**< A driver or device failed. */
    WEFT_ERR_SYSTEM           = -18, /**< A system call failed. */
    WEFT_ERR_CANCELED         = -19,
    WEFT_ERR_FORKED           = -20, /**< The handle belongs to the parent process. */
    WEFT_ERR_INTERNAL         = -21,
    WEFT_ERR_TRUNCATED        = -22, /**< The message is longer than the buffer. */
    WEFT_ERR_NOT_FOUND        = -23,
    WEFT_ERR_TIMED_OUT        = -24,
    WEFT_ERR_MISMATCH         = -25, /**< The members of a group disagree. */
    WEFT_ERR_BROKEN           = -26  /**< The worker has broken down; see weft_worker_destroy. */
} weft_status;

typedef WEFT_ENUM(weft_op) {
    WEFT_OP_PUT            = 1,
    WEFT_OP_GET            = 2,
    WEFT_OP_FLUSH          = 3,
    WEFT_OP_PREPARE        = 4,
    WEFT_OP_DEREGISTER     = 5,
    WEFT_OP_PEER_CONNECTED = 6,
    WEFT_OP_PEER_LOST      = 7,
    WEFT_OP_SEND           = 8,
    WEFT_OP_RECV           = 9,
    WEFT_OP_RECV_PART      = 10, /**< One message of a multi-receive. */
    WEFT_OP_AM             = 11,
    WEFT_OP_ATOMIC         = 12,
    WEFT_OP_NOTIFICATION   = 13, /**< A peer's operation with WEFT_IMMEDIATE has ended. */
    WEFT_OP_CONNECT        = 14,
    WEFT_OP_ALLREDUCE      = 15,
    WEFT_OP_ALLGATHER      = 16,
    WEFT_OP_REDUCE_SCATTER = 17,
    WEFT_OP_BROADCAST      = 18,
    WEFT_OP_BARRIER        = 19
} weft_op;

typedef WEFT_ENUM(weft_memory_kind) {
    WEFT_MEMORY_DEFAULT      = 0, /**< Not stated. */
    WEFT_MEMORY_HOST         = 1, /**< malloc, mmap, the stack */
    WEFT_MEMORY_SHARED       = 2, /**< weft_mem_alloc's default */
    WEFT_MEMORY_PINNED       = 3, /**< cudaMallocHost, cudaHostRegister */
    WEFT_MEMORY_CUDA         = 4, /**< cudaMalloc */
    WEFT_MEMORY_CUDA_VMM     = 5, /**< cuMemCreate and cuMemMap */
    WEFT_MEMORY_CUDA_POOL    = 6, /**< cudaMallocAsync */
    WEFT_MEMORY_CUDA_MANAGED = 7  /**< cudaMallocManaged */
} weft_memory_kind;

typedef WEFT_ENUM(weft_atomic_op) {
    WEFT_ATOMIC_ADD          = 0,
    WEFT_ATOMIC_SWAP         = 1,
    WEFT_ATOMIC_COMPARE_SWAP = 2,
    WEFT_ATOMIC_AND          = 3,
    WEFT_ATOMIC_OR           = 4,
    WEFT_ATOMIC_XOR          = 5,
    WEFT_ATOMIC_MIN          = 6,
    WEFT_ATOMIC_MAX          = 7
} weft_atomic_op;

typedef WEFT_ENUM(weft_datatype) {
    WEFT_TYPE_INT8     = 1,
    WEFT_TYPE_UINT8    = 2,
    WEFT_TYPE_INT32    = 3,
    WEFT_TYPE_UINT32   = 4,
    WEFT_TYPE_INT64    = 5,
    WEFT_TYPE_UINT64   = 6,
    WEFT_TYPE_HALF     = 7,
    WEFT_TYPE_BFLOAT16 = 8,
    WEFT_TYPE_FLOAT    = 9,
    WEFT_TYPE_DOUBLE   = 10
} weft_datatype;

typedef WEFT_ENUM(weft_reduction) {
    WEFT_REDUCE_SUM     = 1,
    WEFT_REDUCE_PRODUCT = 2,
    WEFT_REDUCE_MIN     = 3,
    WEFT_REDUCE_MAX     = 4
} weft_reduction;

typedef WEFT_ENUM(weft_log_level) {
    WEFT_LOG_ERROR = 1,
    WEFT_LOG_WARN  = 2,
    WEFT_LOG_INFO  = 3,
    WEFT_LOG_DEBUG = 4
} weft_log_level;
/* clang-format on */

#endif

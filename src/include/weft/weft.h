/* Weft's C API: contexts, workers, endpoints, regions, completion queues, put and get.
 *
 * Conventions that hold for every call:
 *  - A call returns WEFT_OK (or a count), WEFT_AGAIN or an error, which is negative. After an error
 *    weft_last_error() says why, and nothing has happened, unless it is WEFT_ERR_BROKEN.
 *  - A `*_params` struct starts with its size. Zero in a field means the default, and a null
 *    pointer in place of the struct means all defaults. Unknown flags are an error.
 *  - A struct that a call fills is passed with its size, and an array of structs with the size of
 *    one element.
 *  - A context may be used from any thread. A worker, with its endpoints and queues, is used by
 *    one thread at a time, unless it was made thread-safe.
 */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <weft/types.h>

#include <weft/atomic.h>
#include <weft/calibration.h>
#include <weft/channel.h>
#include <weft/collective.h>
#include <weft/inspect.h>
#include <weft/listener.h>
#include <weft/message.h>
#include <weft/topology.h>

WEFT_BEGIN_DECLARATIONS

/* ---- Library ---------------------------------------------------------------------------- */

/** The version of the loaded library, such as "0.1.0". */
WEFT_API const char* weft_version(void);

/** A short, constant description of a status. */
WEFT_API const char* weft_status_string(weft_status status);

/** Why this thread's most recent failed call failed. Valid until its next failed call. */
WEFT_API const char* weft_last_error(void);

/* ---- Context: settings, transports and registered memory --------------------------------- */

typedef struct weft_setting {
    const char* name; /**< With or without the WEFT_ prefix, in any case. */
    const char* value;
} weft_setting;

/** Receives one log line, without a newline, on any thread. It must not call into Weft. */
typedef void (*weft_log_callback)(void* argument, weft_log_level level, const char* line);

typedef struct weft_context_params {
    uint32_t struct_size;
    uint32_t flags;
    /** These win over the environment, which wins over WEFT_CONFIG_FILE. */
    const weft_setting* settings;
    size_t setting_count;
    size_t setting_size;   /**< sizeof(weft_setting) */
    weft_log_callback log; /**< Default: standard error. */
    void* log_argument;
} weft_context_params;

/** Reads the settings, opens the transports and begins to listen for peers. A bad setting fails
 *  it, by name. A process may have several contexts. */
WEFT_API weft_status weft_context_create(const weft_context_params* params, weft_context** context);

/** Destroys the context and whatever is left of its workers, regions and allocations. Fails
 *  with WEFT_ERR_BUSY while a thread waits on one of its workers, and in a handler. */
WEFT_API weft_status weft_context_destroy(weft_context* context);

/* ---- Worker: one thread's resources ------------------------------------------------------- */

enum {
    /** Report WEFT_OP_PEER_CONNECTED and WEFT_OP_PEER_LOST on the worker's own queue. */
    WEFT_WORKER_PEER_EVENTS = 1 << 0,
    /** Any threads may use the worker, its endpoints and its queues at once, and wait at once. */
    WEFT_WORKER_THREAD_SAFE = 1 << 1,
    /** The same, and a thread of Weft's does the worker's work whenever no other does. So handlers
     *  run and counters rise at any time. WEFT_PROGRESS=thread sets it for all workers. */
    WEFT_WORKER_PROGRESS_THREAD = 1 << 2
};

typedef struct weft_worker_params {
    uint32_t struct_size;
    uint32_t flags;
    size_t cq_capacity; /**< Of the worker's own queue; see weft_cq_params. */
} weft_worker_params;

/** Makes a worker, with an address and a completion queue of its own. */
WEFT_API weft_status weft_worker_create(weft_context* context, const weft_worker_params* params,
                                        weft_worker** worker);

/** Destroys the worker with its endpoints and queues. Pending operations end without an entry, and
 *  their buffers are free on return. Never waits for a dead or idle peer. Fails with WEFT_ERR_BUSY
 *  while a thread waits on it, and in its handlers.
 *
 *  A worker breaks down if memory runs out in the middle of its work, or a handler throws. Then its
 *  peers lose it, its channels end, and its calls fail with WEFT_ERR_BROKEN, all but this one.
 *  If this one finds no memory, it fails too, and may be repeated. */
WEFT_API weft_status weft_worker_destroy(weft_worker* worker);

/** Bytes in a worker's address. */
#define WEFT_ADDRESS_SIZE 64

/** Writes the worker's address. `*length` is the room on entry and the bytes used on return.
 *  Whoever holds the address can connect, so treat it like a password. */
WEFT_API weft_status weft_worker_address(const weft_worker* worker, void* address, size_t* length);

/** The worker's own completion queue: the default of its endpoints. Null for a bad handle. */
WEFT_API weft_cq* weft_worker_cq(weft_worker* worker);

/** Does the work that is ready. Returns how much there was (0 when idle), or an error. */
WEFT_API int weft_worker_progress(weft_worker* worker);

/** Like weft_worker_progress, but spins briefly and then sleeps until there was work, a queue holds
 *  an entry, or the timeout has passed (0 is returned). A negative timeout never passes. On a
 *  thread-safe worker, all work counts that any thread has done since this one last called it. */
WEFT_API int weft_worker_wait(weft_worker* worker, int timeout_ms);

/** A descriptor for epoll or poll, owned by the worker. See weft_worker_arm. */
WEFT_API weft_status weft_worker_fd(const weft_worker* worker, int* fd);

/** WEFT_OK: the descriptor will become readable when the worker needs polling, so sleep on it.
 *  WEFT_AGAIN: there is work or an unread entry; poll, then arm again. Wake-ups may be spurious. */
WEFT_API weft_status weft_worker_arm(weft_worker* worker);

/** Ends the worker's current waits, or its next, and makes its descriptor readable. For any thread.
 */
WEFT_API weft_status weft_worker_wake(weft_worker* worker);

/* ---- Completion queue --------------------------------------------------------------------- */

typedef struct weft_cq_params {
    uint32_t struct_size;
    uint32_t flags;
    /** Posting returns WEFT_AGAIN while this many entries are unread (default 4,096). Operations
     *  that were already accepted still add theirs, in order; none is lost. */
    size_t capacity;
} weft_cq_params;

enum {
    /** `immediate` holds what the peer gave with WEFT_IMMEDIATE. */
    WEFT_ENTRY_IMMEDIATE = 1 << 0
};

/** The one final report of an accepted operation. */
typedef struct weft_completion {
    void* context; /**< weft_op_params.context */
    weft_op op;
    weft_status status;
    uint64_t length;   /**< Bytes moved; 0 after any failure but WEFT_ERR_TRUNCATED. */
    weft_peer_id peer; /**< 0 where no single peer is concerned. */
    const char* error; /**< Why it failed, else null. Valid until this thread's next read. */
    /** The rest is for receives and notifications. */
    uint64_t tag;
    uint64_t immediate;
    uint64_t sent_length; /**< More than `length` if the message was truncated. */
    void* buffer;         /**< Where the message begins. */
    uint32_t flags;       /**< WEFT_ENTRY_IMMEDIATE */
    uint32_t reserved;
} weft_completion;

/** Makes a queue beside the worker's own, which endpoints and operations may name. */
WEFT_API weft_status weft_cq_create(weft_worker* worker, const weft_cq_params* params,
                                    weft_cq** cq);

/** Fails with WEFT_ERR_BUSY while an endpoint or a pending operation names the queue. */
WEFT_API weft_status weft_cq_destroy(weft_cq* cq);

/** Makes progress on the worker and takes up to `capacity` entries. Returns how many, or an error.
 */
WEFT_API int weft_cq_poll(weft_cq* cq, weft_completion* entries, size_t capacity,
                          size_t entry_size);

/** Like weft_cq_poll, but spins briefly and then sleeps until there is an entry. Returns 0 once the
 *  timeout has passed or after weft_worker_wake. A negative timeout never passes. */
WEFT_API int weft_cq_wait(weft_cq* cq, weft_completion* entries, size_t capacity, size_t entry_size,
                          int timeout_ms);

/* ---- Options of one operation ------------------------------------------------------------- */

enum {
    /** No entry on success. Errors always come. */
    WEFT_SILENT = 1 << 0,
    /** More operations follow at once, so this one may wait to share their launch or write. The
     *  next operation without the flag, or the next poll, starts it. */
    WEFT_MORE = 1 << 1,
    /** Complete a put only when the data is visible at the target, and a send only when the
     *  message lies in the receiver's buffer. */
    WEFT_DELIVERED = 1 << 2,
    /** The source may be reused on return. For up to WEFT_INJECT_MAX bytes of host memory. */
    WEFT_INJECT = 1 << 3,
    /** Start only after the work now queued on the GPU stream `after`. */
    WEFT_AFTER_STREAM = 1 << 4,
    /** Start only after the GPU event `after`, as last recorded, has happened. */
    WEFT_AFTER_EVENT = 1 << 5,
    /** `immediate` travels with the operation, into an entry at the peer. For a put, get or atomic
     *  that is a WEFT_OP_NOTIFICATION on the peer worker's own queue, once it has succeeded. */
    WEFT_IMMEDIATE = 1 << 6,
    /** Complete a send only when a receive has matched it. */
    WEFT_SYNCHRONOUS = 1 << 7,
    /** The receive takes one message after another; see weft_recv. */
    WEFT_MULTI_RECV = 1 << 8,
    /** Once all the data of a put or get has arrived, atomically set the peer's 64-bit word at
     *  `signal_key` and `signal_offset` to `signal_value`, or add that to it. The operation
     *  completes after its signal. */
    WEFT_SIGNAL_SET = 1 << 9,
    WEFT_SIGNAL_ADD = 1 << 10
};

#define WEFT_INJECT_MAX 4096

struct weft_op_params {
    uint32_t struct_size;
    uint32_t flags;
    void* context;     /**< Returned in the completion entry. */
    weft_cq* cq;       /**< Default: the endpoint's queue. */
    uint64_t* counter; /**< Gains one on success, during a call on the worker. */
    /** A region that holds the local buffer, which saves asking the driver about it. */
    weft_region* region;
    void* after; /**< See WEFT_AFTER_STREAM and WEFT_AFTER_EVENT. */
    /** The local buffer's kind, if the caller knows it. Default: ask the driver. */
    weft_memory_kind memory;
    int32_t device;     /**< The GPU's ordinal, when `memory` names GPU memory. */
    uint64_t immediate; /**< See WEFT_IMMEDIATE. */
    uint64_t min_free;  /**< See WEFT_MULTI_RECV. */
    /** Sends and receives meet only within one space, below WEFT_TAG_SPACES. So layers that share a
     *  worker can each use all 64 bits of the tag. */
    uint32_t tag_space;
    uint32_t reserved;
    /** See WEFT_SIGNAL_SET. The word follows the rules of weft_atomic. */
    weft_key signal_key;
    uint64_t signal_offset;
    uint64_t signal_value;
};

/* ---- Memory ------------------------------------------------------------------------------- */

typedef struct weft_mem_params {
    uint32_t struct_size;
    uint32_t flags;
    weft_memory_kind memory; /**< Default: WEFT_MEMORY_SHARED. */
    int32_t device;          /**< The GPU's ordinal, for pinned and GPU memory. */
} weft_mem_params;

/** Allocates memory in the form that peers reach fastest: by default, zeroed host memory that peers
 *  on this host map directly. Register it to give them access. */
WEFT_API weft_status weft_mem_alloc(weft_context* context, size_t length,
                                    const weft_mem_params* params, void** address);

/** Fails with WEFT_ERR_BUSY while a region lies in the allocation. */
WEFT_API weft_status weft_mem_free(weft_context* context, void* address);

/** Tells what kind of memory a pointer leads to, and on which GPU (-1 for none). */
WEFT_API weft_status weft_mem_query(weft_context* context, const void* address,
                                    weft_memory_kind* memory, int32_t* device);

/** A plain blocking copy within this process, between any kinds of memory. */
WEFT_API weft_status weft_mem_copy(weft_context* context, void* to, const void* from,
                                   size_t length);

enum {
    /** What peers may do. Neither flag means both. */
    WEFT_REGION_READ = 1 << 0,
    WEFT_REGION_WRITE = 1 << 1,
    /** Peers name locations by the owner's virtual addresses, instead of by offsets. */
    WEFT_REGION_VIRTUAL_ADDRESSES = 1 << 2,
    /** The owner polls its workers all the time, so a path that needs this may be chosen for its
     *  speed. Otherwise such a path is used only where there is no direct one. */
    WEFT_REGION_POLLED = 1 << 3,
    /** Atomics on this host region are done by the context's first adapter that has them, so remote
     *  peers need no polling for them, and all others pay a trip through that adapter. Without such
     *  an adapter the flag does nothing. */
    WEFT_REGION_ADAPTER_ATOMICS = 1 << 4
};

typedef struct weft_region_params {
    uint32_t struct_size;
    uint32_t flags;
} weft_region_params;

/** Opens memory of any kind to the peers of all the context's workers. Regions may overlap. */
WEFT_API weft_status weft_region_register(weft_context* context, void* address, size_t length,
                                          const weft_region_params* params, weft_region** region);

/** The key by which peers name the region. Never reused; 0 for a bad handle. */
WEFT_API weft_key weft_region_key(const weft_region* region);

/** Ends the handle, and withdraws the key. Once that is complete no access through the key lands or
 *  succeeds, and the memory may be freed. It waits for accesses in flight, never for an idle peer.
 *  With `params->cq` it completes there as WEFT_OP_DEREGISTER; without, before the call returns.
 *  Let operations that use the region as their local buffer complete first. Fails with
 *  WEFT_ERR_BUSY while a channel uses it. Flags: SILENT. */
WEFT_API weft_status weft_region_deregister(weft_region* region, const weft_op_params* params);

/* ---- Endpoint: one peer ------------------------------------------------------------------- */

enum {
    /** The endpoint's atomics take effect in the order in which they were posted. */
    WEFT_EP_ORDERED_ATOMICS = 1 << 0
};

typedef struct weft_ep_params {
    uint32_t struct_size;
    uint32_t flags;
    weft_cq* cq; /**< Default: the worker's own queue. */
} weft_ep_params;

/** Makes an endpoint to the worker with this address. It connects on first use. */
WEFT_API weft_status weft_ep_create(weft_worker* worker, const void* address, size_t length,
                                    const weft_ep_params* params, weft_ep** ep);

/** Makes an endpoint to a peer that a completion entry named. */
WEFT_API weft_status weft_ep_create_for_peer(weft_worker* worker, weft_peer_id peer,
                                             const weft_ep_params* params, weft_ep** ep);

/** Ends the handle at once. Its pending operations go on, and complete as usual. */
WEFT_API weft_status weft_ep_destroy(weft_ep* ep);

/** The id that completion entries give this peer. Never reused; 0 for a bad handle. */
WEFT_API weft_peer_id weft_ep_peer(const weft_ep* ep);

/** Connects and looks up the keys now, so that their first use is fast and a wrong one is refused
 *  at posting. Completes as WEFT_OP_PREPARE. `count` may be 0. Flags: SILENT. */
WEFT_API weft_status weft_ep_prepare(weft_ep* ep, const weft_key* keys, size_t count,
                                     const weft_op_params* params);

/* ---- Put and get --------------------------------------------------------------------------
 * Posting never waits for the peer. WEFT_OK: accepted, and exactly one entry follows. WEFT_AGAIN:
 * poll, then retry. A wrong key or range is refused at posting once the key has been looked up,
 * and in the completion entry before that.
 * Flags: SILENT, MORE, DELIVERED, INJECT, IMMEDIATE, SIGNAL_SET, SIGNAL_ADD, AFTER_STREAM,
 * AFTER_EVENT. */

/** Writes to the peer's region. Completes when `buffer` may be reused. Puts are unordered. */
WEFT_API weft_status weft_put(weft_ep* ep, const void* buffer, size_t length, weft_key key,
                              uint64_t offset, const weft_op_params* params);

/** Reads from the peer's region. Completes when the data may be read, also by a later kernel. */
WEFT_API weft_status weft_get(weft_ep* ep, void* buffer, size_t length, weft_key key,
                              uint64_t offset, const weft_op_params* params);

typedef struct weft_segment {
    void* buffer;
    weft_key key;
    uint64_t offset;
    uint64_t length;
} weft_segment;

/** Many puts as one operation: checked and accepted whole, with one entry. Segments may differ in
 *  key and memory kind. The array may be reused on return. */
WEFT_API weft_status weft_put_batch(weft_ep* ep, const weft_segment* segments, size_t count,
                                    size_t segment_size, const weft_op_params* params);

/** Many gets as one operation, by the rules of weft_put_batch. */
WEFT_API weft_status weft_get_batch(weft_ep* ep, const weft_segment* segments, size_t count,
                                    size_t segment_size, const weft_op_params* params);

/** Later puts, gets, atomics and sends to this peer start only after all earlier puts, gets and
 *  atomics have ended. Has no entry. */
WEFT_API weft_status weft_ep_fence(weft_ep* ep);

/** Completes when all earlier puts, signals and atomics to this peer are visible there and all
 *  earlier gets have ended. It fails if one that was still pending fails. Flags: SILENT. */
WEFT_API weft_status weft_ep_flush(weft_ep* ep, const weft_op_params* params);

/** weft_ep_flush for every peer of the worker, with one entry. */
WEFT_API weft_status weft_worker_flush(weft_worker* worker, const weft_op_params* params);

WEFT_END_DECLARATIONS

#endif

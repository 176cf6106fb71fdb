/* Asking Weft what it has, what it would choose and why, and what it did. Include <weft/weft.h>.
 *
 * A listing call fills up to `capacity` elements and returns how many there are in all, or an
 * error. Its strings live as long as the object that was asked.
 */
#ifndef WEFT_INSPECT_H
#define WEFT_INSPECT_H

#include <weft/types.h>

WEFT_BEGIN_DECLARATIONS

/** "host", "shared", "pinned", "cuda", "cuda-vmm", "cuda-pool", "cuda-managed"; null for others. */
WEFT_API const char* weft_memory_kind_name(weft_memory_kind memory);

/** "put", "get", "flush" and so on; null for an unknown value. */
WEFT_API const char* weft_op_name(weft_op op);

/* ---- Settings and transports -------------------------------------------------------------- */

typedef struct weft_setting_info {
    const char* name;
    const char* type; /**< "yes/no", "number", "size", "duration", "text", or the choices. */
    const char* default_value;
    const char* value;
    const char* source; /**< "default", "file", "environment" or "program". */
    const char* help;
} weft_setting_info;

/** Lists every setting, the modules' too, with its value. A secret is not shown. */
WEFT_API int weft_context_settings(weft_context* context, weft_setting_info* settings,
                                   size_t capacity, size_t element_size);

/** One device of one transport; or, without a device, a transport or module that is missing. */
typedef struct weft_transport_info {
    const char* transport;
    const char* device;
    const char* summary;    /**< What the transport is for. */
    const char* missing;    /**< Why it cannot be used; null if it can. */
    const char* detail;     /**< What is known of the device. */
    const char* operations; /**< What it does natively, such as "put,get,message". */
    uint32_t local_kinds;   /**< Bit `1 << kind` for each weft_memory_kind it reaches here, */
    uint32_t remote_kinds;  /**< and at the peer. */
    double latency_us;      /**< Estimates for its typical use. */
    double bandwidth_gb_s;
    uint32_t flags; /**< WEFT_TRANSPORT_ADAPTER and the like. */
    uint32_t reserved;
} weft_transport_info;

enum {
    /** The device is a network adapter. */
    WEFT_TRANSPORT_ADAPTER = 1 << 0,
    /** It is missing through a fault, and not for lack of hardware or by a setting. */
    WEFT_TRANSPORT_FAULTY = 1 << 1
};

/** Lists the transports and their devices. Unlike the rest of Weft, it starts the drivers of
 *  devices that the program has not used. */
WEFT_API int weft_context_transports(weft_context* context, weft_transport_info* transports,
                                     size_t capacity, size_t element_size);

typedef struct weft_hardware_counter {
    const char* transport;
    const char* device;
    char name[64];
    uint64_t value;
} weft_hardware_counter;

/** What the devices themselves have counted, for all processes of the host, as it stands now. */
WEFT_API int weft_context_hardware_counters(weft_context* context, weft_hardware_counter* counters,
                                            size_t capacity, size_t element_size);

/* ---- Explanation -------------------------------------------------------------------------- */

typedef struct weft_explanation weft_explanation;

enum {
    /** For a send: it is posted while others to the peer are under way. */
    WEFT_EXPLAIN_BUSY = 1 << 0
};

typedef struct weft_explain_params {
    uint32_t struct_size;
    uint32_t flags;
    weft_op op; /**< Default: WEFT_OP_PUT. */
    /** Each side is a kind (default: host), or the real thing, which makes the answer exact. */
    weft_memory_kind local_memory;
    weft_memory_kind remote_memory;
    int32_t local_device;
    const void* buffer;
    weft_key key;
    uint64_t length;
} weft_explain_params;

enum {
    WEFT_CANDIDATE_CHOSEN = 1 << 0,
    /** It could do the operation. */
    WEFT_CANDIDATE_USABLE = 1 << 1,
    /** The target need not poll. */
    WEFT_CANDIDATE_DIRECT = 1 << 2,
    /** Its time comes from a calibration, and not from an estimate. */
    WEFT_CANDIDATE_MEASURED = 1 << 3,
    /** It is meant for such work, and the user could remove what its reason names. */
    WEFT_CANDIDATE_OBSTRUCTED = 1 << 4
};

typedef struct weft_candidate {
    const char* protocol;
    const char* transport;
    const char* device;
    const char* reason;  /**< Why it lost; null for the chosen one. */
    double predicted_us; /**< For one operation of the given length; 0 if it is not usable. */
    uint32_t flags;
    uint32_t reserved;
    /** The first range of lengths in which it is chosen; none if `wins_from > wins_to`. */
    uint64_t wins_from;
    uint64_t wins_to;
} weft_candidate;

/** Ranks every way of doing an operation on this endpoint. Returns WEFT_AGAIN while it connects or
 *  looks up the key: poll, then retry. */
WEFT_API weft_status weft_ep_explain(weft_ep* ep, const weft_explain_params* params,
                                     weft_explanation** explanation);

/** Lists the candidates: the chosen one first, if there is one, then the usable ones by time. */
WEFT_API int weft_explanation_candidates(const weft_explanation* explanation,
                                         weft_candidate* candidates, size_t capacity,
                                         size_t element_size);

/** The candidates as lines of text, for a log. Null for a bad handle. */
WEFT_API const char* weft_explanation_text(const weft_explanation* explanation);

/** Frees it, with its text and its candidates' strings. */
WEFT_API weft_status weft_explanation_destroy(weft_explanation* explanation);

/* ---- Counters ----------------------------------------------------------------------------- */

/** What a worker has started on one path. Each segment of a batch counts as an operation. */
typedef struct weft_counter {
    const char* operation;
    const char* protocol;
    const char* transport;
    const char* device;
    uint64_t count;
    uint64_t bytes;
} weft_counter;

/** Lists the paths that have been used. WEFT_STATS=y prints the same when the worker closes. */
WEFT_API int weft_worker_counters(weft_worker* worker, weft_counter* counters, size_t capacity,
                                  size_t element_size);

WEFT_END_DECLARATIONS

#endif

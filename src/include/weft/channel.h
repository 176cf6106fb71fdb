/* Channels: put, get and signals that a kernel or a CUDA stream starts. docs/gpu.md is the guide.
 * Include <weft/weft.h>.
 *
 * A channel joins a region of this process to one of a peer's, and two arrays of 64-bit signal
 * words: the peer's, which it raises, and this side's, on which it waits. Kernels use it through
 * <weft/device.cuh>.
 *
 * The calls on a channel, but for its creation and destruction, are for any thread at any time.
 * None of them waits for the GPU.
 */
#ifndef WEFT_CHANNEL_H
#define WEFT_CHANNEL_H

#include <weft/inspect.h>

WEFT_BEGIN_DECLARATIONS

typedef struct weft_channel weft_channel;

/** The words that a region of signals may hold. */
#define WEFT_SIGNALS_MAX 65536

enum {
    /** For threads of the host, in place of kernels and streams. It needs no GPU. */
    WEFT_CHANNEL_HOST = 1 << 0
};

/** Each of the four sides may be left out. */
typedef struct weft_channel_params {
    uint32_t struct_size;
    uint32_t flags;
    /** Puts read here, gets write here, and the peer's packets arrive here. */
    weft_region* local;
    /** The peer's region, which puts and packets write and gets read. */
    weft_key key;
    /** The words on which this side waits. Its kernels must be able to read them. */
    weft_region* signals;
    /** The peer's words. Only one channel at a time may signal to any one of them. */
    weft_key signal_key;
    /** Bounds the waits that take no timeout of their own: for the peer at creation, for room in
     *  the proxy's FIFO, and for the end of a stream's put or get (default: 60 s). */
    uint64_t timeout_ns;
    /** The GPU whose kernels use it, if neither of this side's regions lies on one. */
    int32_t device;
    uint32_t reserved;
} weft_channel_params;

/** Connects, looks up the keys, picks the path and loads Weft's kernels, and returns when that is
 *  done. The loading waits for running kernels, the first time on each GPU. The endpoint's worker
 *  needs WEFT_WORKER_PROGRESS_THREAD. The endpoint may be destroyed before the channel; this side's
 *  regions may not. */
WEFT_API weft_status weft_channel_create(weft_ep* ep, const weft_channel_params* params,
                                         weft_channel** channel);

/** Call it once the channel's kernels, streams and graphs have ended. It gives their operations a
 *  second to end, and then fails with WEFT_ERR_BUSY. A channel also ends with its worker. */
WEFT_API weft_status weft_channel_destroy(weft_channel* channel);

/** Of weft_device_channel, and of all that it points to. */
#define WEFT_DEVICE_VERSION 1

/** What a kernel gets, by value. Its fields are for <weft/device.cuh> alone. */
typedef struct weft_device_channel {
    uint32_t version;
    uint32_t rights;
    void* near;
    void* shared;
    void* fifo;
    uint64_t fifo_slots;
    uint64_t timeout_ns;
    void* local;
    uint64_t local_length;
    void* remote;
    uint64_t remote_base;
    uint64_t remote_length;
    void* signals;
    void* remote_signals;
    uint32_t signal_count;
    uint32_t remote_signal_count;
} weft_device_channel;

/** `size` is sizeof(weft_device_channel). The handle is valid as long as the channel. */
WEFT_API weft_status weft_channel_handle(const weft_channel* channel, weft_device_channel* handle,
                                         size_t size);

/** How the selector ranked the channel's paths; the protocols are "direct" and "proxy". */
WEFT_API weft_status weft_channel_explain(const weft_channel* channel,
                                          weft_explanation** explanation);

/** WEFT_OK, or the failure that has ended the channel, with its text in weft_last_error. */
WEFT_API weft_status weft_channel_status(const weft_channel* channel);

/* ---- A running kernel ---------------------------------------------------------------------- */

/** The sum of all that kernels have given to Channel::count. */
WEFT_API weft_status weft_channel_counter(const weft_channel* channel, uint64_t* counter);

/** Until weft_channel_resume, Channel::stop_requested is true, and waits for signals and packets
 *  end with WEFT_ERR_CANCELED. A stream's wait that ends so ends the channel. */
WEFT_API weft_status weft_channel_stop(weft_channel* channel);
WEFT_API weft_status weft_channel_resume(weft_channel* channel);

/* ---- In stream order -----------------------------------------------------------------------
 * Each queues its work on a cudaStream_t of the channel's GPU, and can be captured in a graph.
 * Ranges and rights are checked at once. A later failure, a wait's timeout included, ends the
 * channel: the stream goes on, later operations do nothing, and weft_channel_status says why. */

/** A put. What follows it in the stream starts once the data is visible at the target. */
WEFT_API weft_status weft_stream_put(weft_channel* channel, uint64_t local_offset,
                                     uint64_t remote_offset, uint64_t length, void* stream);

/** A get. What follows it in the stream may read the data. */
WEFT_API weft_status weft_stream_get(weft_channel* channel, uint64_t local_offset,
                                     uint64_t remote_offset, uint64_t length, void* stream);

/** Adds to the peer's word number `word`. `flags`: WEFT_SIGNAL_SET stores the value instead. */
WEFT_API weft_status weft_stream_signal(weft_channel* channel, uint32_t word, uint64_t value,
                                        uint32_t flags, void* stream);

enum {
    /** Wait for `value` more than all earlier such waits on the word have. So each replay of a
     *  graph waits for signals of its own. */
    WEFT_STREAM_WAIT_NEXT = 1 << 0
};

/** Holds the stream until this side's word number `word` has reached `value`. */
WEFT_API weft_status weft_stream_wait(weft_channel* channel, uint32_t word, uint64_t value,
                                      uint32_t flags, uint64_t timeout_ns, void* stream);

WEFT_END_DECLARATIONS

#endif

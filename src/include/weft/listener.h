/* Connecting by host and port, for servers whose clients come and go. Include <weft/weft.h>.
 *
 * A place is "HOST:PORT": "node7:7000", "192.0.2.7:7000" or "[2001:db8::7]:7000". Both sides prove
 * that they know a shared secret. After that they are ordinary peers, on the best path between
 * them: a client on the server's host gets shared memory.
 */
#ifndef WEFT_LISTENER_H
#define WEFT_LISTENER_H

#include <weft/types.h>

WEFT_BEGIN_DECLARATIONS

typedef struct weft_listener weft_listener;

enum {
    /** The worker becomes an aggregator for the groups that name this place, and serves them as it
     *  is polled. Only groups can connect here. weft-aggregator is such a program. */
    WEFT_LISTENER_AGGREGATOR = 1 << 0
};

typedef struct weft_listener_params {
    uint32_t struct_size;
    uint32_t flags;
    const char* secret; /**< Default: WEFT_SECRET. One of the two is required. */
} weft_listener_params;

/** Lets clients connect to the worker. Port 0 means any free port. Without a host (":7000") it
 *  listens on the interfaces of WEFT_TCP_INTERFACES. A worker made with WEFT_WORKER_PEER_EVENTS
 *  hears of each client's coming and going; weft_ep_create_for_peer leads back to it. */
WEFT_API weft_status weft_listener_create(weft_worker* worker, const char* place,
                                          const weft_listener_params* params,
                                          weft_listener** listener);

/** The port at which it listens; 0 for a bad handle. */
WEFT_API uint16_t weft_listener_port(const weft_listener* listener);

/** Closes the port. Clients that are connected stay so. A listener also ends with its worker. */
WEFT_API weft_status weft_listener_destroy(weft_listener* listener);

enum {
    /** While nothing listens at the place, try again until the timeout. */
    WEFT_CONNECT_WAIT = 1 << 0
};

typedef struct weft_connect_params {
    uint32_t struct_size;
    uint32_t flags;
    const char* secret; /**< Default: WEFT_SECRET. One of the two is required. */
    /** For the entry, or for weft_ep_connect's endpoint. Default: the worker's own. */
    weft_cq* cq;
    void* context; /**< Returned in weft_worker_connect's entry. */
    /** Default: WEFT_PEER_TIMEOUT. A negative timeout never passes. */
    int64_t timeout_ms;
} weft_connect_params;

/** Begins to connect to a listener, without blocking. Completes as WEFT_OP_CONNECT, with the
 *  server in the entry's `peer`, for weft_ep_create_for_peer. It fails with WEFT_ERR_ACCESS_DENIED
 *  if the secrets differ, WEFT_ERR_PEER_LOST if nothing listens there, WEFT_ERR_NOT_FOUND if the
 *  host's name is unknown, or WEFT_ERR_TIMED_OUT. */
WEFT_API weft_status weft_worker_connect(weft_worker* worker, const char* place,
                                         const weft_connect_params* params);

/** Like weft_worker_connect, but waits for the outcome, and makes the endpoint. */
WEFT_API weft_status weft_ep_connect(weft_worker* worker, const char* place,
                                     const weft_connect_params* params, weft_ep** ep);

WEFT_END_DECLARATIONS

#endif

/* Tagged messages and active messages. Include <weft/weft.h>.
 *
 * Posting follows the rules of put and get. Buffers may be of any size and kind of memory. One
 * sender's messages match in the order in which they were sent; they may complete in another.
 */
#ifndef WEFT_MESSAGE_H
#define WEFT_MESSAGE_H

#include <weft/types.h>

WEFT_BEGIN_DECLARATIONS

/** As a source: any peer. */
#define WEFT_ANY_PEER ((weft_peer_id)0)
/** As a mask: the whole tag must be equal. */
#define WEFT_EXACT_TAG UINT64_MAX
/** See weft_op_params.tag_space. */
#define WEFT_TAG_SPACES 4

/** One piece of a message's buffer. The pieces of a list are all host memory, or all on one GPU. */
typedef struct weft_piece {
    void* buffer;
    uint64_t length;
} weft_piece;

/* ---- Tagged messages ---------------------------------------------------------------------- */

/** Completes as WEFT_OP_SEND when `buffer` may be reused; a long message may wait for its receive.
 *  Flags: SILENT, MORE, INJECT, IMMEDIATE, SYNCHRONOUS, DELIVERED, AFTER_STREAM, AFTER_EVENT. */
WEFT_API weft_status weft_send(weft_ep* ep, const void* buffer, size_t length, uint64_t tag,
                               const weft_op_params* params);

/** Sends the pieces as one message. The array may be reused on return. */
WEFT_API weft_status weft_send_list(weft_ep* ep, const weft_piece* pieces, size_t count,
                                    size_t piece_size, uint64_t tag, const weft_op_params* params);

/** Takes the oldest message from `source` whose tag equals `tag` in the bits of `mask`, and
 *  completes as WEFT_OP_RECV, by default on the worker's own queue. A longer message fills the
 *  buffer and gives WEFT_ERR_TRUNCATED. A receive from one peer fails when that peer is lost.
 *  Flags: SILENT, MULTI_RECV, AFTER_STREAM, AFTER_EVENT.
 *
 *  With WEFT_MULTI_RECV, messages are laid one behind the other without gaps, and each gives a
 *  WEFT_OP_RECV_PART entry. Once the buffer is full, fewer than `min_free` bytes are left, or the
 *  next message does not fit, a WEFT_OP_RECV entry with the bytes used hands it back.
 *  A message that does not fit waits for the next receive, unless it is this one's first: then it
 *  is truncated. */
WEFT_API weft_status weft_recv(weft_worker* worker, void* buffer, size_t length,
                               weft_peer_id source, uint64_t tag, uint64_t mask,
                               const weft_op_params* params);

/** weft_recv into several pieces, which are filled in order. */
WEFT_API weft_status weft_recv_list(weft_worker* worker, const weft_piece* pieces, size_t count,
                                    size_t piece_size, weft_peer_id source, uint64_t tag,
                                    uint64_t mask, const weft_op_params* params);

/** Ends the oldest receive with this context that is still waiting for a message: it completes with
 *  WEFT_ERR_CANCELED. Returns WEFT_ERR_NOT_FOUND if there is none, as when it has been matched. */
WEFT_API weft_status weft_cancel(weft_worker* worker, void* context);

/** Names a message that has been set aside, until it is received or discarded. Never reused. */
typedef uint64_t weft_claim;

enum {
    /** Set the message aside, so that no receive matches it. */
    WEFT_PEEK_CLAIM = 1 << 0
};

typedef struct weft_peek_params {
    uint32_t struct_size;
    uint32_t flags;
    uint32_t tag_space;
    uint32_t reserved;
} weft_peek_params;

typedef struct weft_message_info {
    weft_peer_id peer;
    uint64_t tag;
    uint64_t length;
    uint64_t immediate;
    weft_claim claim; /**< 0 without WEFT_PEEK_CLAIM. */
    uint32_t flags;   /**< WEFT_ENTRY_IMMEDIATE */
    uint32_t reserved;
} weft_message_info;

/** Describes the message that such a receive would take; if there is none, it makes progress and
 *  looks once more. Returns 1 if there is one, 0 if not, or an error. `info` may be null unless the
 *  message is claimed. */
WEFT_API int weft_peek(weft_worker* worker, weft_peer_id source, uint64_t tag, uint64_t mask,
                       const weft_peek_params* params, weft_message_info* info, size_t info_size);

/** Receives a message that was set aside. It completes as weft_recv does. */
WEFT_API weft_status weft_recv_claimed(weft_worker* worker, weft_claim claim, void* buffer,
                                       size_t length, const weft_op_params* params);

/** weft_recv_claimed into several pieces. */
WEFT_API weft_status weft_recv_claimed_list(weft_worker* worker, weft_claim claim,
                                            const weft_piece* pieces, size_t count,
                                            size_t piece_size, const weft_op_params* params);

/** Drops a message that was set aside. Its send succeeds. Has no entry. */
WEFT_API weft_status weft_discard(weft_worker* worker, weft_claim claim);

/* ---- Active messages ---------------------------------------------------------------------- */

/** Handlers are numbered from 0 to one below this. */
#define WEFT_AM_IDS 256
#define WEFT_AM_HEADER_MAX 512

/** Valid, with its header and payload, until the handler returns. Both are 8-byte aligned. */
typedef struct weft_am {
    uint32_t struct_size;
    uint32_t id;
    weft_peer_id peer; /**< For weft_ep_create_for_peer. */
    const void* header;
    size_t header_length;
    const void* payload; /**< In host memory; null with WEFT_AM_CLAIM. */
    uint64_t length;
    weft_claim claim; /**< With WEFT_AM_CLAIM. */
} weft_am;

/** Runs inside a call that makes progress. It may post, but not poll, wait or destroy the worker.
 */
typedef void (*weft_am_handler)(void* argument, const weft_am* message);

enum {
    /** The handler gets a claim in place of the payload, and so chooses where that goes, GPU memory
     *  included: it calls weft_recv_claimed or weft_discard, at once or later. */
    WEFT_AM_CLAIM = 1 << 0
};

typedef struct weft_am_params {
    uint32_t struct_size;
    uint32_t flags;
} weft_am_params;

/** Sets or, with null, removes a handler. One sender's active messages are handled in the order in
 *  which they were sent, so one that has no handler yet waits, and the later ones with it. */
WEFT_API weft_status weft_am_set_handler(weft_worker* worker, uint32_t id, weft_am_handler handler,
                                         void* argument, const weft_am_params* params);

/** The header is host memory, and may be reused on return. Completes as WEFT_OP_AM when `payload`
 *  may be reused. Flags: as for weft_send, without IMMEDIATE. */
WEFT_API weft_status weft_am_send(weft_ep* ep, uint32_t id, const void* header,
                                  size_t header_length, const void* payload, size_t length,
                                  const weft_op_params* params);

WEFT_END_DECLARATIONS

#endif

/* Groups of workers, and operations in which all their members take part. Include <weft/weft.h>.
 *
 * Every member posts the same collectives in the same order. Posting follows the rules of put and
 * get. Several may be pending, and they may complete in another order. A collective advances only
 * while its worker is polled, and none completes before all members have posted it.
 *
 * Each buffer may be any kind of memory, whatever the other members use, and is aligned to its
 * type. Unless the operation is in place, `source` and `result` do not overlap.
 * Flags: SILENT, AFTER_STREAM, AFTER_EVENT. `params->region` may hold either buffer or both, and
 * `params->memory` speaks for both. The entry's length is that of the longer buffer.
 *
 * If members disagree on the collective or any of its sizes, types, reduction or root, it fails on
 * all of them with WEFT_ERR_MISMATCH; no buffer has changed, and the group stays usable. Any other
 * failure, such as a dead member, ends the group: results that were pending are undefined, and
 * later calls return the same error.
 */
#ifndef WEFT_COLLECTIVE_H
#define WEFT_COLLECTIVE_H

#include <weft/inspect.h>

WEFT_BEGIN_DECLARATIONS

typedef struct weft_group weft_group;

enum {
    /** Reduce on aggregators at every size: on those named, or else on the members themselves. */
    WEFT_GROUP_OFFLOAD = 1 << 0,
    /** This member reduces GPU data on the host, and so launches no kernel for it. */
    WEFT_GROUP_REDUCE_ON_HOST = 1 << 1
};

typedef struct weft_group_params {
    uint32_t struct_size;
    uint32_t flags;
    weft_cq* cq; /**< The default of its collectives. Default: the worker's own. */
    /** Groups of the same members and id meet in the order in which each member has made them. */
    uint64_t id;
    /** Places at which weft-aggregator listens, as in "node7:7000,node8:7000", in the same order
     *  for all members. Default: WEFT_AGGREGATORS. An empty text means none. */
    const char* aggregators;
    const char* secret; /**< The aggregators'. Default: WEFT_SECRET. */
} weft_group_params;

/** Makes a group of the workers whose addresses lie in this array, each of `address_size` bytes.
 *  All members pass the same list, which holds each of them once; a position in it is a rank.
 *  It does not block. The members meet as they poll, and if that fails so do the collectives. */
WEFT_API weft_status weft_group_create(weft_worker* worker, const void* addresses, size_t count,
                                       size_t address_size, const weft_group_params* params,
                                       weft_group** group);

/** Ends the handle at once. Pending collectives fail, here with WEFT_ERR_CANCELED, and so do those
 *  that other members post later; they hear of it once this worker is polled or destroyed. A long
 *  collective that has begun ends when its partners have polled. A group also ends with its worker.
 */
WEFT_API weft_status weft_group_destroy(weft_group* group);

/** This worker's rank, and the number of members; or an error. */
WEFT_API int weft_group_rank(const weft_group* group);
WEFT_API int weft_group_size(const weft_group* group);

/** Ranks the algorithms for `params->op` (default: WEFT_OP_ALLREDUCE), whose longer buffer has
 *  `params->length` bytes. Returns WEFT_AGAIN while the members meet: poll, then retry. */
WEFT_API weft_status weft_group_explain(weft_group* group, const weft_explain_params* params,
                                        weft_explanation** explanation);

/** Reduces all members' `count` elements, and gives each the same bits. In place: source == result.
 */
WEFT_API weft_status weft_allreduce(weft_group* group, const void* source, void* result,
                                    size_t count, weft_datatype type, weft_reduction reduction,
                                    const weft_op_params* params);

/** Reduces sources that have a block of `count` elements for each rank, and gives each rank its
 *  block. In place: `result` is this rank's block of `source`. */
WEFT_API weft_status weft_reduce_scatter(weft_group* group, const void* source, void* result,
                                         size_t count, weft_datatype type, weft_reduction reduction,
                                         const weft_op_params* params);

/** Lays all members' `length` bytes into each result, by rank. In place: `source` is this rank's
 *  block of `result`. */
WEFT_API weft_status weft_allgather(weft_group* group, const void* source, void* result,
                                    size_t length, const weft_op_params* params);

/** weft_reduce_scatter with blocks of different sizes, which lie one behind the other. The array
 *  has a size for each rank, is the same for all members, and may be reused on return. */
WEFT_API weft_status weft_reduce_scatter_blocks(weft_group* group, const void* source, void* result,
                                                const size_t* counts, weft_datatype type,
                                                weft_reduction reduction,
                                                const weft_op_params* params);

/** weft_allgather with blocks of different sizes, given as for weft_reduce_scatter_blocks. */
WEFT_API weft_status weft_allgather_blocks(weft_group* group, const void* source, void* result,
                                           const size_t* lengths, const weft_op_params* params);

/** Copies the root's buffer to every other member's. */
WEFT_API weft_status weft_broadcast(weft_group* group, void* buffer, size_t length, int root,
                                    const weft_op_params* params);

/** Completes once all members have posted it. */
WEFT_API weft_status weft_barrier(weft_group* group, const weft_op_params* params);

/** The bytes of one element; 0 for an unknown type. */
WEFT_API size_t weft_datatype_size(weft_datatype type);

/** "int8", "half", "bfloat16" and so on; null for an unknown value. */
WEFT_API const char* weft_datatype_name(weft_datatype type);

/** "sum", "product", "min", "max"; null for an unknown value. */
WEFT_API const char* weft_reduction_name(weft_reduction reduction);

WEFT_END_DECLARATIONS

#endif

/* Atomic operations on a word of a peer's region. Include <weft/weft.h>.
 *
 * All atomics and signals on one region are atomic with each other, whichever peers and paths they
 * come from. They are also atomic with the owner's own: the processor's for host memory, and a
 * kernel's for GPU memory. They are not atomic with puts and gets, nor, in a region with
 * WEFT_REGION_ADAPTER_ATOMICS, with the owner's own.
 *
 * Host memory that this process has mapped (weft_mem_alloc on this host, or its own) is changed
 * directly. For any other, the peer's worker must make progress, unless an adapter does them;
 * weft_ep_explain tells which.
 */
#ifndef WEFT_ATOMIC_H
#define WEFT_ATOMIC_H

#include <weft/types.h>

WEFT_BEGIN_DECLARATIONS

/** Combines the word at `offset` with `operand`; WEFT_ATOMIC_COMPARE_SWAP stores `operand` if the
 *  word equals `compare`, which the others ignore. `type` is an integer type of 32 or 64 bits; with
 *  32, the low halves count. The word's address at its owner must be a multiple of its size, and
 *  the region writable.
 *
 *  Unless `result` is null, the word's earlier value is written there, in the type's size. It
 *  may be memory of any kind, and the region must then be readable too.
 *
 *  Posting follows the rules of put and get. Completes as WEFT_OP_ATOMIC when the word has changed
 *  and `result` may be read. Atomics are unordered, but for a fence or WEFT_EP_ORDERED_ATOMICS.
 *  Flags: SILENT, MORE, DELIVERED, IMMEDIATE, AFTER_STREAM, AFTER_EVENT. */
WEFT_API weft_status weft_atomic(weft_ep* ep, weft_atomic_op op, weft_datatype type,
                                 uint64_t operand, uint64_t compare, void* result, weft_key key,
                                 uint64_t offset, const weft_op_params* params);

WEFT_END_DECLARATIONS

#endif

/* Storing measured times, by which later contexts then choose their paths. weft-info --calibrate
 * does all of this; a program needs it only to store measurements of its own. Include
 * <weft/weft.h>.
 */
#ifndef WEFT_CALIBRATION_H
#define WEFT_CALIBRATION_H

#include <weft/types.h>

WEFT_BEGIN_DECLARATIONS

/** What one path took at one length. */
typedef struct weft_timing {
    weft_op op; /**< WEFT_OP_PUT, WEFT_OP_GET or WEFT_OP_SEND. */
    /** Each is host (the default) or shared; or both are cuda, and lay on one and the same GPU. */
    weft_memory_kind local_memory;
    weft_memory_kind remote_memory;
    uint32_t reserved;
    const char* protocol; /**< These three as weft_ep_explain gives them. */
    const char* transport;
    const char* device;
    uint64_t length;
    double lone_us;     /**< One operation, from start to end. */
    double interval_us; /**< The time between two of a stream. */
} weft_timing;

/** Stores times that were measured between this process and the endpoint's peer, in the place that
 *  WEFT_CALIBRATION names. They replace those of the same operation, kinds of memory and kind of
 *  peer, and count only where they cover every usable path. Contexts that exist do not change.
 *
 *  Without timings it only checks that it could store some. `path`, unless null, gets the file's
 *  name, cut to `path_size` with its terminator. Returns WEFT_AGAIN while the endpoint connects:
 *  poll, then retry. */
WEFT_API weft_status weft_calibration_save(weft_ep* ep, const weft_timing* timings, size_t count,
                                           size_t element_size, char* path, size_t path_size);

WEFT_END_DECLARATIONS

#endif

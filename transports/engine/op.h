/* The life of a send or receive inside the engine. */
#ifndef WEFT_ENGINE_OP_H
#define WEFT_ENGINE_OP_H

#include "transports/engine/engine.h"

enum weft_op_stage {
    WEFT_OP_POSTED,  /* an unmatched receive in the list of recent ones */
    WEFT_OP_INDEXED, /* an unmatched receive in the index */
    WEFT_OP_QUEUED,  /* a send of which nothing has left */
    WEFT_OP_MOVING
};

static inline void weft_op_begin(struct weft_op *op, enum weft_op_stage stage,
                                 struct weft_envelope envelope, const struct weft_buffer *data)
{
    op->done = false;
    op->cancelled = false;
    op->stage = (uint8_t)stage;
    op->envelope = envelope;
    op->buffer.base = data->base;
    op->buffer.bytes = data->bytes;
    op->buffer.layout = data->layout;
    op->wakes = NULL;
    if (weft_unlikely(data->layout))
        weft_layout_retain(data->layout);
}

static inline void weft_op_complete(struct weft_op *op)
{
    op->done = true;
    if (weft_unlikely(op->buffer.layout))
        weft_layout_release(op->buffer.layout);
    if (weft_unlikely(op->wakes))
        weft_task_schedule(op->wakes);
}

#endif

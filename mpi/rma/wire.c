#include "mpi/rma/wire.h"

#include "runtime/memory.h"

#include <stdlib.h>

struct parcel {
    struct weft_task task;
    struct weft_op op;
    struct weft_window *window;
    char copy[];
};

static void parcel_left(struct weft_task *task)
{
    struct parcel *parcel = weft_container_of(task, struct parcel, task);
    parcel->window->parcels--;
    free(parcel);
}

static void dispatch(struct weft_window *window, struct parcel *parcel, int rank,
                     struct weft_envelope envelope, uint32_t signature,
                     const struct weft_buffer *data)
{
    parcel->task = (struct weft_task){.run = parcel_left};
    parcel->window = window;
    window->parcels++;
    weft_send_start(&parcel->op, window->comm->peers[rank], envelope, signature, data, 0);
    weft_follow(&parcel->op, &parcel->task);
}

void weft_send_parcel(struct weft_window *window, int rank, struct weft_envelope envelope,
                      const struct weft_buffer *data)
{
    dispatch(window, weft_alloc(sizeof(struct parcel)), rank, envelope, 0, data);
}

void weft_send_note(struct weft_window *window, int rank, struct weft_envelope envelope,
                    uint32_t signature, const void *note, size_t bytes)
{
    struct weft_buffer data = weft_plain_buffer(note, bytes);
    if (weft_send_now(window->comm->peers[rank], envelope, signature, &data))
        return;
    struct parcel *parcel = weft_alloc(sizeof *parcel + bytes);
    if (bytes > 0)
        data.base = memcpy(parcel->copy, note, bytes);
    dispatch(window, parcel, rank, envelope, signature, &data);
}

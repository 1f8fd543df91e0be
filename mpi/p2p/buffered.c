/* Buffered sends. The attached buffer sets how much may be pending; the copies live on the heap,
 * where they cannot fragment it. */
#include "mpi/p2p/route.h"

#include "runtime/memory.h"

#include <stdlib.h>

struct copy {
    struct weft_op op;
    struct weft_task sent;
    char payload[];
};

static void *attached_address;
static size_t attached_bytes, used_bytes;

static void discard(struct weft_task *task)
{
    struct copy *copy = weft_container_of(task, struct copy, sent);
    used_bytes -= copy->op.buffer.bytes + MPI_BSEND_OVERHEAD;
    free(copy);
}

bool weft_route_send_buffered(const struct weft_route *route)
{
    size_t bytes = route->data.bytes;
    size_t needed = bytes + MPI_BSEND_OVERHEAD;
    if (needed > attached_bytes - used_bytes)
        weft_poll();
    if (!weft_require(needed <= attached_bytes - used_bytes, MPI_ERR_BUFFER,
                      "a buffered send needs %zu bytes, and the attached buffer has %zu of %zu "
                      "free.\nGive MPI_Buffer_attach room for each pending message and its "
                      "MPI_BSEND_OVERHEAD.",
                      needed, attached_bytes - used_bytes, attached_bytes))
        return false;
    if (weft_route_send_now(route))
        return true;

    struct copy *copy = weft_alloc(sizeof *copy + bytes);
    struct weft_buffer packed = weft_plain_buffer(copy->payload, bytes);
    used_bytes += needed;
    copy->sent = (struct weft_task){.run = discard};
    weft_pack(&route->data, 0, copy->payload, bytes);
    weft_send_start(&copy->op, route->rank, route->envelope, 0, &packed, 0);
    if (copy->op.done)
        discard(&copy->sent);
    else
        copy->op.wakes = &copy->sent;
    return true;
}

static bool all_have_left(WEFT_UNUSED void *unused)
{
    return used_bytes == 0;
}

void weft_p2p_finalize(void)
{
    weft_wait_until(all_have_left, NULL);
}

static int attach(void *buffer, MPI_Count size)
{
    if (!weft_check_running() ||
        !weft_require(size >= 0, MPI_ERR_ARG, "the size %lld is negative.", (long long)size) ||
        !weft_require(buffer || size == 0, MPI_ERR_BUFFER, "the buffer is NULL.") ||
        !weft_require(attached_bytes == 0, MPI_ERR_BUFFER,
                      "a buffer is attached already. Call MPI_Buffer_detach first."))
        return weft_raise(NULL);
    attached_address = buffer;
    attached_bytes = (size_t)size;
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Buffer_attach, (void *buffer, int size), attach(buffer, size))
WEFT_FORWARD(MPI_Buffer_attach_c, (void *buffer, MPI_Count size), attach(buffer, size))

/* The size goes to whichever of the last two the call has. */
static int detach(void **address, int *size, MPI_Count *large_size)
{
    if (!weft_check_running() || !weft_check_pointer(address, "buffer_addr") ||
        !weft_require(size || large_size, MPI_ERR_ARG, "the argument 'size' is NULL."))
        return weft_raise(NULL);
    weft_wait_until(all_have_left, NULL);
    if (size)
        *size = attached_bytes > INT_MAX ? MPI_UNDEFINED : (int)attached_bytes;
    else
        *large_size = (MPI_Count)attached_bytes;
    *address = attached_address;
    attached_address = NULL;
    attached_bytes = 0;
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Buffer_detach, (void *buffer_addr, int *size), detach(buffer_addr, size, NULL))
WEFT_FORWARD(MPI_Buffer_detach_c, (void *buffer_addr, MPI_Count *size),
             detach(buffer_addr, NULL, size))

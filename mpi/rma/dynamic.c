/* The memory attached to a dynamic window. Only its owner knows it, and checks every access. */
#include "mpi/rma/window.h"
#include "runtime/memory.h"

/* How many regions start at or before the address. */
static size_t regions_up_to(const struct weft_window *window, uintptr_t address)
{
    size_t low = 0;
    for (size_t high = window->region_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (window->regions[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool covers(const struct weft_window *window, const void *memory, size_t bytes)
{
    uintptr_t start = (uintptr_t)memory;
    uintptr_t end;
    size_t next = regions_up_to(window, start);
    if (next == 0 || __builtin_add_overflow(start, bytes, &end))
        return false;
    uintptr_t reached = window->regions[next - 1].end;
    while (reached < end && next < window->region_count && window->regions[next].start == reached)
        reached = window->regions[next++].end;
    return end <= reached;
}

bool weft_is_attached(const struct weft_window *window, const struct weft_buffer *buffer,
                      size_t offset, size_t bytes)
{
    ptrdiff_t low, high;
    if (!weft_buffer_span(buffer, &low, &high))
        return false;
    if (covers(window, weft_displace(buffer->base, low), (size_t)high - (size_t)low))
        return true;
    /* The gaps of a datatype may span memory that is not attached. */
    for (size_t end = offset + bytes; buffer->layout && offset < end;) {
        struct iovec pieces[64];
        size_t count = weft_countof(pieces);
        offset += weft_buffer_pieces(buffer, offset, end - offset, pieces, &count);
        for (size_t i = 0; i < count; i++)
            if (!covers(window, pieces[i].iov_base, pieces[i].iov_len))
                return false;
    }
    return buffer->layout != NULL;
}

static bool check_dynamic(MPI_Win handle, struct weft_window **window)
{
    return weft_check_window(handle, window) &&
           weft_require((*window)->flavor == MPI_WIN_FLAVOR_DYNAMIC, MPI_ERR_RMA_FLAVOR,
                        "the window was not made by MPI_Win_create_dynamic.");
}

WEFT_API(MPI_Win_attach, MPI_Win win, void *base, MPI_Aint size)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!check_dynamic(win, &window) ||
        !weft_require(size >= 0, MPI_ERR_SIZE, "the size %ld is negative.", (long)size) ||
        (size > 0 && !weft_check_pointer(base, "base")))
        return weft_raise_on_window(window);

    struct weft_region region = {(uintptr_t)base, (uintptr_t)base + (uintptr_t)size};
    size_t at = regions_up_to(window, region.start);
    bool overlaps = (at > 0 && window->regions[at - 1].end > region.start) ||
                    (at < window->region_count && window->regions[at].start < region.end);
    if (!weft_require(!overlaps, MPI_ERR_RMA_ATTACH,
                      "the %ld bytes at %p overlap memory that is already attached.", (long)size,
                      base))
        return weft_raise_on_window(window);

    struct weft_region *regions = window->regions =
        weft_realloc(window->regions, window->region_count + 1, sizeof region);
    memmove(&regions[at + 1], &regions[at], (window->region_count++ - at) * sizeof region);
    regions[at] = region;
    return MPI_SUCCESS;
}

WEFT_API(MPI_Win_detach, MPI_Win win, const void *base)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!check_dynamic(win, &window))
        return weft_raise_on_window(window);
    struct weft_region *regions = window->regions;
    size_t next = regions_up_to(window, (uintptr_t)base);
    if (!weft_require(next > 0 && regions[next - 1].start == (uintptr_t)base, MPI_ERR_BASE,
                      "no memory was attached at %p.", base))
        return weft_raise_on_window(window);
    memmove(&regions[next - 1], &regions[next], (window->region_count-- - next) * sizeof *regions);
    return MPI_SUCCESS;
}

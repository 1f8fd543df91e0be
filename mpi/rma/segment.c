/* The memory that a window allocates. The ranks of a node share one segment: their controls, then
 * their parts in the order of their ranks. */
#include "coll/team.h"
#include "mpi/rma/window.h"
#include "runtime/job.h"
#include "runtime/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* The last short segment stays mapped, and reserved by its owner, for the next window of its
 * length: pages cost far more to map and to fault in than all else in making a window. A mapping
 * shows whatever its place holds, also once that has been reserved anew. */
enum { LONGEST_SPARE = 1 << 20 };
static struct weft_window_segment spare;

static void drop(const struct weft_window_segment *segment)
{
    if (segment->start)
        munmap(segment->start, segment->bytes);
    if (segment->reserved_here)
        weft_node_release(segment->place, segment->bytes);
}

static bool is_mate(const struct weft_window *window, int rank)
{
    return rank == window->comm->rank ||
           (weft_allocates(window->flavor) && weft_node.shares_memory &&
            weft_job.node_of[window->comm->peers[rank]] == weft_job.node_of[weft_job.rank]);
}

/* Returns the segment's length, or SIZE_MAX. With a `start`, also points the targets into it. */
static size_t lay_out(struct weft_window *window, int mates, bool contiguous, char *start)
{
    struct weft_control *control = (struct weft_control *)start;
    size_t page = (size_t)getpagesize();
    size_t end = (size_t)mates * sizeof *control;
    for (int rank = 0, seat = 0; rank < window->size; rank++) {
        struct weft_target *target = &window->targets[rank];
        if (!is_mate(window, rank))
            continue;
        if (start)
            target->control = &control[seat];
        if (weft_allocates(window->flavor)) {
            if (!contiguous || seat == 0)
                end = weft_round_up(end, page);
            if (start)
                target->memory = start + end;
            end += target->bytes;
            if (end > PTRDIFF_MAX)
                return SIZE_MAX;
        }
        seat++;
    }
    return end;
}

/* Shared pages are not counted until touched, when a lack of them kills the process. */
static bool host_could_hold(size_t bytes)
{
    enum { CERTAINLY = 1 << 20 };
    struct sysinfo host;
    return bytes <= CERTAINLY || sysinfo(&host) != 0 ||
           weft_require(bytes / host.mem_unit <= host.totalram + host.totalswap, MPI_ERR_NO_MEM,
                        "the window needs %zu MiB on this host, which has %zu MiB.", bytes >> 20,
                        (size_t)host.totalram * host.mem_unit >> 20);
}

static bool take_from_heap(struct weft_window *window)
{
    struct weft_window_segment *segment = &window->segment;
    size_t alignment =
        weft_allocates(window->flavor) ? (size_t)getpagesize() : _Alignof(struct weft_control);
    return weft_require(posix_memalign(&segment->start, alignment, segment->bytes) == 0,
                        MPI_ERR_NO_MEM, "cannot allocate %zu KiB.\nCheck 'ulimit -v'.",
                        segment->bytes >> 10);
}

static bool reserve(struct weft_window_segment *segment)
{
    if (spare.reserved_here && spare.bytes == segment->bytes) {
        segment->place = spare.place;
        spare.reserved_here = false;
    } else if (!weft_check_status(weft_node_reserve(segment->bytes, &segment->place))) {
        return false;
    }
    return segment->reserved_here = true;
}

static bool map(struct weft_window_segment *segment)
{
    if (!spare.start || spare.place != segment->place || spare.bytes != segment->bytes)
        return weft_check_status(weft_node_map(segment->place, segment->bytes, &segment->start));
    segment->start = spare.start;
    spare.start = NULL;
    return true;
}

/* The node's first rank reserves the segment. Every rank of the window takes part. */
static bool share(struct weft_window *window, struct weft_team *team, int first_mate, bool possible)
{
    struct weft_window_segment *segment = &window->segment;
    if (possible && segment->shared && first_mate == window->comm->rank)
        possible = reserve(segment);
    uint64_t place = segment->reserved_here ? segment->place : UINT64_MAX;
    uint64_t *places = weft_alloc((size_t)window->size * sizeof *places);
    weft_allgather(team, weft_plain_buffer(&place, sizeof place), places);
    segment->place = places[first_mate];
    free(places);
    if (!possible || !segment->shared)
        return possible;
    return weft_require(segment->place != UINT64_MAX, MPI_ERR_NO_MEM,
                        "rank %d could not reserve the window's memory.", first_mate) &&
           map(segment);
}

static bool all_succeeded(struct weft_team *team, bool succeeded)
{
    uint8_t everywhere = succeeded;
    struct weft_buffer flag = weft_plain_buffer(&everywhere, 1);
    weft_allreduce(team, flag, flag, WEFT_OP_MIN, WEFT_ELEMENT_UINT8);
    return succeeded && weft_require(everywhere, MPI_ERR_NO_MEM,
                                     "another rank could not allocate its part of the window.");
}

bool weft_window_map(struct weft_window *window, struct weft_team *team, bool contiguous)
{
    int mates = 0;
    int first_mate = 0;
    for (int rank = 0; rank < window->size; rank++)
        if (is_mate(window, rank) && mates++ == 0)
            first_mate = rank;
    window->all_mapped = mates == window->size;
    if (window->flavor == MPI_WIN_FLAVOR_SHARED && !window->all_mapped)
        return weft_misuse(MPI_ERR_RMA_SHARED,
                           "the communicator's ranks cannot all share memory. Make one whose ranks "
                           "can with MPI_Comm_split_type and MPI_COMM_TYPE_SHARED.");

    window->segment.shared = mates > 1;
    window->segment.bytes = lay_out(window, mates, contiguous, NULL);
    bool made = host_could_hold(window->segment.bytes) && (mates > 1 || take_from_heap(window));
    if (weft_allocates(window->flavor))
        made = share(window, team, first_mate, made);
    if (made) {
        lay_out(window, mates, contiguous, window->segment.start);
        /* The spare segment may have held data here. */
        memset(weft_own_target(window)->control, 0, sizeof(struct weft_control));
    }
    return weft_allocates(window->flavor) ? all_succeeded(team, made) : made;
}

void weft_window_unmap(struct weft_window *window)
{
    if (!window->segment.shared) {
        free(window->segment.start);
    } else if (window->segment.bytes > LONGEST_SPARE) {
        drop(&window->segment);
    } else {
        drop(&spare);
        spare = window->segment;
    }
}

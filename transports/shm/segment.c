#include "transports/shm/segment.h"

#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/engine/node.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define SLAB_BYTES ((uint64_t)1 << 42)

struct weft_shm_directory *weft_shm_directory;

static int segment_fd = -1;
static size_t bytes_per_pair;

/* The parts of this rank's slab that are reserved, ascending. */
static struct extent {
    uint64_t start, end;
} * reserved;
static size_t reserved_count;

static size_t whole_pages(size_t bytes)
{
    return weft_round_up(bytes, (size_t)getpagesize());
}

static size_t directory_bytes(void)
{
    return whole_pages(sizeof *weft_shm_directory +
                       (size_t)weft_job.local_size * sizeof(struct weft_shm_member));
}

static uint64_t pair_place(uint64_t low, uint64_t high)
{
    return directory_bytes() + (high * (high - 1) / 2 + low) * bytes_per_pair;
}

static uint64_t slabs_place(void)
{
    return pair_place(0, (uint64_t)weft_job.local_size);
}

uint64_t weft_segment_pair(int other)
{
    size_t own = (size_t)weft_job.local_rank;
    return pair_place(weft_min(own, (size_t)other), weft_max(own, (size_t)other));
}

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

int weft_shm_local_rank(int rank)
{
    const int *ranks = weft_job.local_ranks;
    if (ranks[weft_job.local_size - 1] - ranks[0] == weft_job.local_size - 1)
        return rank - ranks[0];
    const int *found =
        bsearch(&rank, ranks, (size_t)weft_job.local_size, sizeof rank, compare_ranks);
    return (int)(found - ranks);
}

weft_status weft_node_map(uint64_t place, size_t bytes, void **memory)
{
    *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, segment_fd, (off_t)place);
    if (*memory != MAP_FAILED)
        return WEFT_OK;
    *memory = NULL;
    return weft_fail(WEFT_NO_MEMORY,
                     "cannot map %zu KiB of shared memory: %s.\n"
                     "Check 'ulimit -v' and 'sysctl vm.max_map_count' on this host.",
                     bytes >> 10, strerror(errno));
}

weft_status weft_segment_create(size_t pair_bytes, int *fd)
{
    /* The size costs no memory, but it does count against the limit on files. */
    bytes_per_pair = pair_bytes;
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    if (limit.rlim_cur < slabs_place())
        return weft_fail(WEFT_NO_MEMORY,
                         "shared memory for %d ranks needs a file size limit of %zu KiB, and the "
                         "limit is %zu KiB.\nRaise 'ulimit -f' on this host.",
                         weft_job.local_size, (size_t)slabs_place() >> 10,
                         (size_t)limit.rlim_cur >> 10);
    uint64_t ranks = (uint64_t)weft_job.local_size;
    uint64_t slab_bytes = weft_min(SLAB_BYTES, (limit.rlim_cur - slabs_place()) / ranks);
    slab_bytes -= slab_bytes % (size_t)getpagesize();

    *fd = memfd_create("weft", MFD_CLOEXEC);
    if (*fd < 0 || ftruncate(*fd, (off_t)(slabs_place() + ranks * slab_bytes)) != 0)
        return weft_fail(WEFT_FAILED, "cannot create shared memory: %s.\nCheck 'ulimit -n'.",
                         strerror(errno));
    weft_status status = weft_segment_open(pair_bytes, *fd);
    if (status == WEFT_OK)
        weft_shm_directory->slab_bytes = slab_bytes;
    return status;
}

weft_status weft_segment_open(size_t pair_bytes, int fd)
{
    void *memory;
    segment_fd = fd;
    bytes_per_pair = pair_bytes;
    weft_status status = weft_node_map(0, directory_bytes(), &memory);
    weft_shm_directory = memory;
    return status;
}

void weft_segment_close(void)
{
    if (weft_shm_directory)
        munmap(weft_shm_directory, directory_bytes());
    if (segment_fd >= 0)
        close(segment_fd);
    free(reserved);
    weft_shm_directory = NULL;
    segment_fd = -1;
    reserved = NULL;
    reserved_count = 0;
}

weft_status weft_node_reserve(size_t bytes, uint64_t *place)
{
    uint64_t slab_bytes = weft_shm_directory->slab_bytes;
    uint64_t slab = slabs_place() + (uint64_t)weft_job.local_rank * slab_bytes;
    uint64_t needed = whole_pages(weft_max(1, bytes));
    size_t at = 0;
    for (*place = slab; at < reserved_count && reserved[at].start - *place < needed; at++)
        *place = reserved[at].end;
    if (bytes > slab + slab_bytes - *place || *place == slab + slab_bytes)
        return weft_fail(WEFT_NO_MEMORY,
                         "cannot reserve %zu KiB of shared memory: a rank may have %zu KiB.\n"
                         "Ask for less, or check 'ulimit -f' on this host.",
                         bytes >> 10, (size_t)slab_bytes >> 10);

    reserved = weft_realloc(reserved, reserved_count + 1, sizeof *reserved);
    memmove(&reserved[at + 1], &reserved[at], (reserved_count++ - at) * sizeof *reserved);
    reserved[at] = (struct extent){*place, *place + needed};
    return WEFT_OK;
}

void weft_node_release(uint64_t place, size_t bytes)
{
    size_t at = 0;
    while (at < reserved_count && reserved[at].start != place)
        at++;
    if (at == reserved_count)
        return;
    fallocate(segment_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)place,
              (off_t)whole_pages(weft_max(1, bytes)));
    memmove(&reserved[at], &reserved[at + 1], (--reserved_count - at) * sizeof *reserved);
}

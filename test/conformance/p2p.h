/* Most point-to-point tests send to the next rank of a ring, which works from one rank up. */
#ifndef WEFT_TEST_CONFORMANCE_P2P_H
#define WEFT_TEST_CONFORMANCE_P2P_H

#include "test/harness/conformance.h"

#define WORLD MPI_COMM_WORLD
#define NEXT ((world_rank + 1) % world_size)
#define PREVIOUS ((world_rank + world_size - 1) % world_size)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* One size for each way in which a message may travel; size_after gives -1 after the last. */
enum { TINY = 8, SMALL = 1000, MEDIUM = 20001, LARGE = 600003 };
static inline int size_after(int bytes)
{
    return bytes < TINY     ? TINY
           : bytes < SMALL  ? SMALL
           : bytes < MEDIUM ? MEDIUM
           : bytes < LARGE  ? LARGE
                            : -1;
}

static inline void *filled(size_t bytes, uint64_t seed)
{
    void *buffer = test_alloc(bytes);
    test_fill(buffer, bytes, seed);
    return buffer;
}

static inline int count_in(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline bool was_cancelled(const MPI_Status *status)
{
    int cancelled;
    MPI_Test_cancelled(status, &cancelled);
    return cancelled;
}

#define CHECK_STATUS(status, source, tag, bytes)                                                   \
    (CHECK_EQ((status).MPI_SOURCE, source), CHECK_EQ((status).MPI_TAG, tag),                       \
     CHECK_EQ(count_in(&(status), MPI_BYTE), bytes))

#endif

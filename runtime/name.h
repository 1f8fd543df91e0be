/* The name of a process among those of all jobs. It is a struct, so that neither a pointer nor a
 * rank can stand in for it, and holds its bytes in wire order, so that it can be sent as it is. */
#ifndef WEFT_RUNTIME_NAME_H
#define WEFT_RUNTIME_NAME_H

#include <endian.h>
#include <stdint.h>

struct weft_name {
    uint64_t opaque;
};

static inline struct weft_name weft_name_make(uint32_t job, int rank)
{
    return (struct weft_name){htole64((uint64_t)job << 32 | (uint32_t)rank)};
}

static inline uint32_t weft_name_job(struct weft_name name)
{
    return (uint32_t)(le64toh(name.opaque) >> 32);
}

/* Unsigned, so that one comparison with the job's size checks a name from the network. */
static inline uint32_t weft_name_rank(struct weft_name name)
{
    return (uint32_t)le64toh(name.opaque);
}

#endif

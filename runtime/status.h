/* How anything below mpi/ fails: a status to act on, and a reason for the user to read. */
#ifndef WEFT_RUNTIME_STATUS_H
#define WEFT_RUNTIME_STATUS_H

#define WEFT_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define weft_likely(condition) __builtin_expect(!!(condition), 1)
#define weft_unlikely(condition) __builtin_expect(!!(condition), 0)

typedef enum weft_status {
    WEFT_OK,
    WEFT_AGAIN,     /* nothing was taken: make progress, then retry */
    WEFT_ABSENT,    /* what was asked for does not exist here */
    WEFT_TRUNCATED, /* a message is longer than its receive */
    WEFT_MISMATCH,  /* the members of a collective disagree */
    WEFT_NO_MEMORY,
    WEFT_FAILED
} weft_status;

/* Records cause and remedy as this thread's reason, which may be an argument; returns `status`. */
__attribute__((cold)) WEFT_PRINTF(2) weft_status
    weft_fail(weft_status status, const char *format, ...);

/* The text of this thread's last weft_fail. */
const char *weft_reason(void);

#endif

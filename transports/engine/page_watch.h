/* Learns from the kernel (userfaultfd) when addresses stop naming the pages that they did. */
#ifndef WEFT_ENGINE_PAGE_WATCH_H
#define WEFT_ENGINE_PAGE_WATCH_H

#include <stdbool.h>
#include <stdint.h>

/* A range of pages, cut where one mapping ends and the next begins. */
struct weft_watched_pages {
    uintptr_t edges[5];
    unsigned pieces;
};

typedef void weft_pages_changed(uintptr_t start, uintptr_t end);

/* Starts to watch whole pages. False unless they are private, anonymous and can be watched: the
 * pages of a file or of shared memory can be replaced from outside, with no word to this process.
 * A mapping that was not yet watched is reported as changed. */
bool weft_pages_watch(struct weft_watched_pages *pages, uintptr_t start, uintptr_t end,
                      weft_pages_changed *changed);

/* False if the pages have changed in a way that weft_pages_changes may not report, or not yet. To
 * trust pages, ask this first and collect the changes afterwards. */
bool weft_pages_still_watched(const struct weft_watched_pages *pages);

/* Reports each range that was unmapped, moved or emptied since the last call, or a larger one. */
void weft_pages_changes(weft_pages_changed *changed);

/* Ends every watch, and the thread that served them. */
void weft_pages_unwatch_all(void);

#endif

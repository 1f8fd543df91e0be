/* The engine as a path sees it. A path finds its rails, connects, moves frames in order on a link,
 * moves chunks in bulk, and says how to sleep. It knows nothing of matching or of messages. */
#ifndef WEFT_ENGINE_PATH_H
#define WEFT_ENGINE_PATH_H

#include "runtime/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct weft_link;
struct weft_peer;

/* Every frame starts with this much header, so a path can align the payload behind it. */
enum { WEFT_FRAME_HEADER_BYTES = 24 };

/* How the other end of a link names exposed memory. The path chooses the content, little-endian. */
struct weft_remote_key {
    uint8_t bytes[24];
};

enum weft_access { WEFT_REMOTE_WRITE = 1, WEFT_REMOTE_READ = 2 };

/* A contiguous range that moves without passing through frames. */
struct weft_chunk {
    void *memory;
    size_t bytes;
    struct weft_remote_key key;
    void (*done)(struct weft_chunk *chunk, weft_status status);
    uint64_t path_state[6];
};

struct weft_link_ops {
    /* Room for the next frame, 8-byte aligned; NULL if the link is full for now. The frame must be
     * committed before any other call. */
    void *(*reserve)(struct weft_link *link, size_t bytes);
    /* Sends the reserved frame, in order on this link. */
    void (*commit)(struct weft_link *link, void *frame, size_t bytes);

    /* Bulk moves; NULL where frames do as well. WEFT_AGAIN: retry after progress. WEFT_NO_MEMORY:
     * this range cannot be pinned, so use frames. After WEFT_OK `done` fires once, from progress,
     * when the path has finished with the memory, also if the link dies. */

    /* Fills in chunk->key for one push by the peer; done fires when the bytes have landed. */
    weft_status (*expect)(struct weft_link *link, struct weft_chunk *chunk);
    /* Sends the bytes to the peer's expect, whose key is in chunk->key. */
    weft_status (*push)(struct weft_link *link, struct weft_chunk *chunk);
    /* Takes back an expect that the peer has said it will not push; done does not fire. */
    void (*withdraw)(struct weft_link *link, struct weft_chunk *chunk);

    /* Stops the link at once: afterwards it touches no chunk's memory and delivers no frame. */
    void (*stop)(struct weft_link *link);
};

/* One rail to one rank. The path owns the memory, until its close. */
struct weft_link {
    const struct weft_link_ops *ops;
    struct weft_peer *peer; /* set by weft_link_up */
    size_t max_frame;       /* header included; at least 1024 */
    size_t max_chunk;
    size_t eager_limit; /* longer messages wait for their receive */
};

struct weft_path {
    const char *name;
    /* Claims this rank's resources and publishes its address (weft_job_publish). On failure holds
     * nothing; WEFT_ABSENT means that this node has no such fabric. */
    weft_status (*open)(void);
    /* Optional: runs once every rank's address can be fetched. May block. */
    weft_status (*settle)(void);
    /* Starts links to `rank` on every rail that may reach it, and never blocks. WEFT_ABSENT if none
     * can, on which both ends agree. Links that the peer starts come up with no call. */
    weft_status (*connect)(int rank);
    /* Delivers frames, completions and failures; never blocks; returns whether there were any. */
    bool (*progress)(void);
    /* Before sleeping: arranges that news makes a watched descriptor ready. Returns the longest
     * safe sleep in microseconds, or -1 for no limit. One more progress comes before the sleep. */
    int (*arm)(void);
    /* Releases everything; no callback runs afterwards. */
    void (*close)(void);
};

/* The link can carry frames to `rank`, in both directions. Comes before its first frame. */
void weft_link_up(struct weft_link *link, int rank);

/* The link has failed for weft_reason(), and the path has stopped it. */
void weft_link_down(struct weft_link *link);

/* Hands over the link's next frame, 8-byte aligned, which is read only during the call. The engine
 * may reserve and commit frames on any link before it returns. */
void weft_frame_arrived(struct weft_link *link, const void *frame, size_t bytes);

/* A descriptor that wakes a sleeping rank. `ready` runs from progress: at once after a sleep, and
 * otherwise every so often, so it also suits listeners and event channels. */
struct weft_watch {
    int fd;
    void (*ready)(struct weft_watch *watch);
};

/* `events` are epoll's, level-triggered. A second call changes them; 0 ends the watch. */
void weft_watch(struct weft_watch *watch, uint32_t events);

#endif

/* The shared-memory path. Each direction of a pair has two rings. A frame takes a record in the
 * first, which begins with a stamp; the reader polls that stamp, so a short frame and the news of
 * it are one cache line. A long frame lies in the second ring, and its record is the stamp alone.
 */
#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "transports/engine/node.h"
#include "transports/engine/path.h"
#include "transports/shm/join.h"
#include "transports/shm/ring.h"
#include "transports/shm/segment.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    STAMP = sizeof(uint64_t),
    MAX_RECORD = 1024 + WEFT_LINE,
    MAX_SHORT_FRAME = MAX_RECORD - STAMP,
    LONG_FRAME_LEAD = WEFT_LINE - WEFT_FRAME_HEADER_BYTES, /* puts the payload on a line */

    /* Rings shrink as a node's ranks grow, so that a rank's rings together fit a budget. */
    MAX_RECORDS_RING = 32 << 10,
    MIN_RECORDS_RING = 8 << 10,
    MAX_LONG_RING = 512 << 10,
    MIN_LONG_RING = 32 << 10,
    RECORDS_BUDGET = 1 << 20,
    LONG_BUDGET = 8 << 20,
    PIECES_PER_RING = 16,
    MIN_PIECE = 4 << 10,

    /* A sweep looks at all peers, and stops polling the quiet ones if many are polled. */
    ROUNDS_PER_SWEEP = 4096,
    FEW_PEERS = 8
};

/* The shared head of one direction; its rings follow. */
struct direction {
    _Alignas(WEFT_SHM_APART) _Atomic uint64_t records_consumed;
    _Alignas(WEFT_SHM_APART) _Atomic uint64_t long_consumed;
    _Alignas(WEFT_SHM_APART) atomic_bool watched; /* if not, the writer must knock */
    struct {
        _Alignas(WEFT_SHM_APART) _Atomic uint64_t word;
    } counters[WEFT_NODE_COUNTERS];
};

struct end {
    struct weft_ring records, long_frames;
    struct direction *shared;
};

struct channel {
    struct weft_link link;
    struct end in, out;
    void *mapping;
    int local_rank;
    bool polled;
    uint64_t swept_at;
    /* Which lines of the outgoing records begin with payload, which could pass for a stamp. */
    bool holds_payload[(MAX_RECORDS_RING + MAX_RECORD) / WEFT_LINE];
};

static struct channel **channels; /* by local rank */
static struct channel **polled;
static int polled_count;
static unsigned rounds_to_sweep = ROUNDS_PER_SWEEP;
static struct weft_shm_member *own;
static size_t records_bytes, long_bytes, piece_bytes;

static size_t long_ring_place(void)
{
    return weft_round_up(sizeof(struct direction) + records_bytes + MAX_RECORD,
                         (size_t)getpagesize());
}

static size_t direction_bytes(void)
{
    return weft_round_up(long_ring_place() + long_bytes + WEFT_LINE + piece_bytes,
                         (size_t)getpagesize());
}

static inline size_t whole_lines(size_t bytes)
{
    return (bytes + WEFT_LINE - 1) & -(size_t)WEFT_LINE;
}

/* A stamp holds the frame's length above the low bits of the record's position, which tell it from
 * the stamps of earlier laps and from zero. */
static inline uint32_t mark_of(const struct weft_ring *records)
{
    return (uint32_t)records->position | 1;
}

static inline _Atomic uint64_t *stamp_of(const struct weft_ring *records)
{
    return (_Atomic uint64_t *)(void *)weft_ring_record(records);
}

__attribute__((noinline)) static void *reserve_long(struct end *out, size_t bytes)
{
    if (!weft_ring_has_room(&out->records, 2 * (size_t)WEFT_LINE) ||
        !weft_ring_has_room(&out->long_frames, whole_lines(LONG_FRAME_LEAD + bytes)))
        return NULL;
    /* One call costs less than a fault for each page. */
    if (out->long_frames.position == 0 && weft_job.local_size <= FEW_PEERS)
        madvise(out->long_frames.lines, long_bytes, MADV_POPULATE_WRITE);
    return weft_ring_record(&out->long_frames) + LONG_FRAME_LEAD;
}

static void *reserve(struct weft_link *link, size_t bytes)
{
    struct end *out = &weft_container_of(link, struct channel, link)->out;
    if (weft_unlikely(bytes > MAX_SHORT_FRAME))
        return reserve_long(out, bytes);
    /* The line after the record must be free too: commit may clear it. */
    if (!weft_ring_has_room(&out->records, whole_lines(STAMP + bytes) + WEFT_LINE))
        return NULL;
    return weft_ring_record(&out->records) + STAMP;
}

__attribute__((noinline)) static void knock(struct channel *channel)
{
    struct weft_shm_member *reader = &weft_shm_directory->members[channel->local_rank];
    atomic_store(&channel->out.shared->watched, true);
    atomic_fetch_or(&reader->knocks[weft_job.local_rank / 64 % WEFT_SHM_KNOCK_WORDS],
                    (uint64_t)1 << weft_job.local_rank % 64);
    atomic_store(&reader->knocked, 1);
    weft_bell_ring(channel->local_rank);
}

static inline void publish(struct channel *channel, size_t span, size_t bytes)
{
    struct weft_ring *records = &channel->out.records;
    _Atomic uint64_t *stamp = stamp_of(records);
    uint64_t value = (uint64_t)bytes << 32 | mark_of(records);

    weft_ring_advance(records, span);
    bool *next_holds_payload = &channel->holds_payload[weft_ring_offset(records) / WEFT_LINE];
    if (weft_unlikely(*next_holds_payload)) {
        atomic_store_explicit(stamp_of(records), 0, memory_order_relaxed);
        *next_holds_payload = false;
    }
    atomic_store_explicit(stamp, value, memory_order_release);

    atomic_signal_fence(memory_order_seq_cst);
    if (weft_unlikely(!atomic_load_explicit(&channel->out.shared->watched, memory_order_relaxed)))
        knock(channel);
}

__attribute__((noinline)) static void commit_several_lines(struct channel *channel, size_t bytes)
{
    if (bytes > MAX_SHORT_FRAME) {
        weft_ring_advance(&channel->out.long_frames, whole_lines(LONG_FRAME_LEAD + bytes));
        publish(channel, WEFT_LINE, bytes);
        return;
    }
    size_t span = whole_lines(STAMP + bytes);
    bool *first = &channel->holds_payload[weft_ring_offset(&channel->out.records) / WEFT_LINE];
    publish(channel, span, bytes);
    memset(first + 1, true, span / WEFT_LINE - 1);
}

static void commit(struct weft_link *link, void *frame, size_t bytes)
{
    (void)frame;
    struct channel *channel = weft_container_of(link, struct channel, link);
    if (weft_likely(STAMP + bytes <= WEFT_LINE))
        publish(channel, WEFT_LINE, bytes);
    else
        commit_several_lines(channel, bytes);
}

static const struct weft_link_ops link_ops = {.reserve = reserve, .commit = commit};

static struct end end_at(char *memory)
{
    struct direction *shared = (struct direction *)(void *)memory;
    return (struct end){
        {(char *)(shared + 1), records_bytes, .consumed = &shared->records_consumed},
        {memory + long_ring_place(), long_bytes, .consumed = &shared->long_consumed},
        shared,
    };
}

static struct channel *channel_to(int local_rank)
{
    if (channels[local_rank])
        return channels[local_rank];
    struct channel *channel = channels[local_rank] = weft_alloc_zeroed(1, sizeof *channel);
    if (weft_node_map(weft_segment_pair(local_rank), 2 * direction_bytes(), &channel->mapping) !=
        WEFT_OK)
        weft_die(1, "%s", weft_reason());

    char *upward = channel->mapping;
    char *downward = upward + direction_bytes();
    bool is_above = local_rank > weft_job.local_rank;
    channel->out = end_at(is_above ? upward : downward);
    channel->in = end_at(is_above ? downward : upward);
    channel->local_rank = local_rank;
    channel->link.ops = &link_ops;
    channel->link.max_frame = WEFT_FRAME_HEADER_BYTES + piece_bytes;
    channel->link.eager_limit = long_bytes / 4;
    weft_link_up(&channel->link, weft_job.local_ranks[local_rank]);
    return channel;
}

_Atomic uint64_t *weft_node_counter(int receiver, int sender, unsigned which)
{
    bool receives = receiver == weft_job.rank;
    struct channel *channel = channels[weft_shm_local_rank(receives ? sender : receiver)];
    return &(receives ? channel->in : channel->out).shared->counters[which].word;
}

__attribute__((noinline)) static void deliver_long(struct channel *channel, size_t bytes)
{
    struct end *in = &channel->in;
    weft_frame_arrived(&channel->link, weft_ring_record(&in->long_frames) + LONG_FRAME_LEAD, bytes);
    bool freed = weft_ring_consume(&in->long_frames, whole_lines(LONG_FRAME_LEAD + bytes));
    freed |= weft_ring_consume(&in->records, WEFT_LINE);
    if (freed && weft_node_has_sleepers())
        weft_bell_ring(channel->local_rank);
}

/* One frame a call: the next may be for a receive that the program is about to post. */
static inline bool deliver(struct channel *channel)
{
    struct weft_ring *records = &channel->in.records;
    uint64_t stamp = atomic_load_explicit(stamp_of(records), memory_order_acquire);
    if ((uint32_t)stamp != mark_of(records))
        return false;
    size_t bytes = stamp >> 32;
    if (weft_unlikely(bytes > MAX_SHORT_FRAME)) {
        deliver_long(channel, bytes);
        return true;
    }
    weft_frame_arrived(&channel->link, weft_ring_record(records) + STAMP, bytes);
    if (weft_ring_consume(records, whole_lines(STAMP + bytes)) && weft_node_has_sleepers())
        weft_bell_ring(channel->local_rank);
    return true;
}

static void start_polling(struct channel *channel)
{
    if (!channel->polled)
        polled[polled_count++] = channel;
    channel->polled = true;
}

static bool answer_knocks(void)
{
    if (!atomic_exchange(&own->knocked, 0))
        return false;
    for (int word = 0; word < WEFT_SHM_KNOCK_WORDS && 64 * word < weft_job.local_size; word++)
        for (uint64_t bits = atomic_exchange(&own->knocks[word], 0); bits; bits &= bits - 1)
            for (int rank = 64 * word + __builtin_ctzll(bits); rank < weft_job.local_size;
                 rank += 64 * WEFT_SHM_KNOCK_WORDS)
                if (rank != weft_job.local_rank)
                    start_polling(channel_to(rank));
    return true;
}

/* A writer may miss that it is no longer watched, and not knock. The next sweep finds its frame. */
static void sweep(void)
{
    rounds_to_sweep = ROUNDS_PER_SWEEP;
    bool trims = polled_count > FEW_PEERS;
    polled_count = 0;
    for (int rank = 0; rank < weft_job.local_size; rank++) {
        struct channel *channel = channels[rank];
        if (!channel)
            continue;
        struct weft_ring *records = &channel->in.records;
        bool stays = channel->polled && (!trims || channel->swept_at != records->position);
        if (channel->polled && !stays)
            atomic_store(&channel->in.shared->watched, false);
        channel->swept_at = records->position;
        channel->polled = false;
        if (stays || (uint32_t)atomic_load(stamp_of(records)) == mark_of(records))
            start_polling(channel);
    }
}

__attribute__((noinline)) static bool review_peers(void)
{
    if (rounds_to_sweep == 0)
        sweep();
    return answer_knocks();
}

static bool progress(void)
{
    bool worked = false;
    if (weft_unlikely(--rounds_to_sweep == 0 ||
                      atomic_load_explicit(&own->knocked, memory_order_relaxed)))
        worked = review_peers();
    for (int i = 0; i < polled_count; i++)
        worked |= deliver(polled[i]);
    return worked;
}

static int arm(void)
{
    weft_bell_arm();
    for (int i = 0; i < polled_count; i++)
        atomic_store(&polled[i]->in.shared->watched, false);
    rounds_to_sweep = 1;
    return -1;
}

static size_t ring_bytes(size_t budget, size_t least, size_t most)
{
    while (most > least && most * (size_t)weft_job.local_size > budget)
        most /= 2;
    return most;
}

static weft_status open_path(void)
{
    if (weft_job.local_size == 1)
        return weft_fail(WEFT_ABSENT, "this rank is alone on its node.");
    records_bytes = ring_bytes(RECORDS_BUDGET, MIN_RECORDS_RING, MAX_RECORDS_RING);
    long_bytes = ring_bytes(LONG_BUDGET, MIN_LONG_RING, MAX_LONG_RING);
    piece_bytes = weft_max(MIN_PIECE, long_bytes / PIECES_PER_RING);
    return weft_join_announce();
}

static weft_status settle(void)
{
    weft_status status = weft_join_meet(2 * direction_bytes());
    if (status != WEFT_OK)
        return status;
    own = &weft_shm_directory->members[weft_job.local_rank];
    channels = weft_alloc_zeroed((size_t)weft_job.local_size, sizeof(struct channel *));
    polled = weft_alloc_zeroed((size_t)weft_job.local_size, sizeof(struct channel *));
    weft_node =
        (struct weft_node){true, weft_shm_directory->crowded, weft_shm_directory->copies_across,
                           &weft_shm_directory->sleepers};
    weft_bell_listen();
    return WEFT_OK;
}

static weft_status connect_to(int rank)
{
    if (weft_job.node_of[rank] != weft_job.node_of[weft_job.rank])
        return weft_fail(WEFT_ABSENT, "rank %d is on another node.", rank);
    channel_to(weft_shm_local_rank(rank));
    return WEFT_OK;
}

static void close_path(void)
{
    static const atomic_uint no_sleepers;
    for (int rank = 0; channels && rank < weft_job.local_size; rank++) {
        if (channels[rank])
            munmap(channels[rank]->mapping, 2 * direction_bytes());
        free(channels[rank]);
    }
    free(channels);
    free(polled);
    channels = polled = NULL;
    polled_count = 0;
    weft_node = (struct weft_node){.sleepers = &no_sleepers};
    weft_bell_close();
    weft_segment_close();
}

const struct weft_path weft_shm_path = {
    .name = "shm",
    .open = open_path,
    .settle = settle,
    .connect = connect_to,
    .progress = progress,
    .arm = arm,
    .close = close_path,
};

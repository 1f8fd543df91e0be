/* The shared-memory path. A pair's memory is touched only when it talks, and a rank polls only the
 * channels that are in use; the writer of any other knocks. */
#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/shm/channel.h"
#include "transports/shm/join.h"

#include <stdlib.h>

/* A sweep looks at every channel, and stops polling the quiet ones if many are polled. */
enum { ROUNDS_PER_SWEEP = 4096, FEW_PEERS = 8 };

static struct weft_channel **channels; /* by local rank */
static struct weft_channel **polled;
static int polled_count;
static unsigned rounds_to_sweep = ROUNDS_PER_SWEEP;
static struct weft_shm_member *own;

static struct weft_channel *channel_to(int local_rank)
{
    if (!channels[local_rank]) {
        channels[local_rank] = weft_channel_open(local_rank);
        weft_link_up(&channels[local_rank]->link, weft_job.local_ranks[local_rank]);
    }
    return channels[local_rank];
}

_Atomic uint64_t *weft_node_counter(int receiver, int sender, unsigned which)
{
    bool receives = receiver == weft_job.rank;
    struct weft_channel *channel = channels[weft_shm_local_rank(receives ? sender : receiver)];
    return &(receives ? channel->in : channel->out).shared->counters[which].word;
}

bool weft_node_has_room(int rank, size_t bytes)
{
    return weft_channel_has_room(channels[weft_shm_local_rank(rank)], bytes);
}

static void start_polling(struct weft_channel *channel)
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
static bool sweep(void)
{
    bool trims = polled_count > FEW_PEERS;
    bool found = false;
    rounds_to_sweep = ROUNDS_PER_SWEEP;
    polled_count = 0;
    for (int rank = 0; rank < weft_job.local_size; rank++) {
        struct weft_channel *channel = channels[rank];
        if (!channel)
            continue;
        bool stays = channel->polled && (!trims || channel->swept_mark != channel->in.mark);
        if (channel->polled && !stays)
            atomic_store(&channel->in.shared->watched, false);
        channel->swept_mark = channel->in.mark;
        channel->polled = false;
        if (!stays && weft_channel_deliver(channel))
            stays = found = true;
        if (stays)
            start_polling(channel);
    }
    return found;
}

__attribute__((noinline)) static bool progress_all(void)
{
    bool worked = rounds_to_sweep == 0 && sweep();
    if (atomic_load_explicit(&own->knocked, memory_order_relaxed))
        worked |= answer_knocks();
    for (int i = 0; i < polled_count; i++)
        worked |= weft_channel_deliver(polled[i]);
    return worked;
}

static bool progress(void)
{
    if (--rounds_to_sweep == 0 || polled_count != 1 ||
        atomic_load_explicit(&own->knocked, memory_order_relaxed))
        return progress_all();
    return weft_channel_deliver(polled[0]);
}

static int arm(void)
{
    weft_bell_arm();
    for (int i = 0; i < polled_count; i++)
        atomic_store(&polled[i]->in.shared->watched, false);
    rounds_to_sweep = 1;
    return -1;
}

static weft_status open_path(void)
{
    if (weft_job.local_size == 1)
        return weft_fail(WEFT_ABSENT, "this rank is alone on its node.");
    return weft_join_announce();
}

static weft_status settle(void)
{
    weft_status status = weft_join_meet(weft_channels_plan());
    if (status != WEFT_OK)
        return status;
    own = &weft_shm_directory->members[weft_job.local_rank];
    channels = weft_alloc_zeroed((size_t)weft_job.local_size, sizeof(struct weft_channel *));
    polled = weft_alloc_zeroed((size_t)weft_job.local_size, sizeof(struct weft_channel *));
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
    for (int rank = 0; channels && rank < weft_job.local_size; rank++)
        if (channels[rank])
            weft_channel_close(channels[rank]);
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

#include "coll/mismatch.h"

#include "coll/board.h"
#include "runtime/message.h"

#include <ctype.h>
#include <stdio.h>

static const char *const kind_names[1 << WEFT_SIGNATURE_FORM] = {
    [WEFT_BARRIER] = "barrier",
    [WEFT_BCAST] = "bcast",
    [WEFT_GATHER] = "gather",
    [WEFT_GATHERV] = "gatherv",
    [WEFT_SCATTER] = "scatter",
    [WEFT_SCATTERV] = "scatterv",
    [WEFT_ALLGATHER] = "allgather",
    [WEFT_ALLGATHERV] = "allgatherv",
    [WEFT_ALLTOALL] = "alltoall",
    [WEFT_ALLTOALLV] = "alltoallv",
    [WEFT_ALLTOALLW] = "alltoallw",
    [WEFT_REDUCE] = "reduce",
    [WEFT_ALLREDUCE] = "allreduce",
    [WEFT_REDUCE_SCATTER] = "reduce_scatter",
    [WEFT_REDUCE_SCATTER_BLOCK] = "reduce_scatter_block",
    [WEFT_SCAN] = "scan",
    [WEFT_EXSCAN] = "exscan",
    [WEFT_NEIGHBOR_ALLGATHER] = "neighbor_allgather",
    [WEFT_NEIGHBOR_ALLGATHERV] = "neighbor_allgatherv",
    [WEFT_NEIGHBOR_ALLTOALL] = "neighbor_alltoall",
    [WEFT_NEIGHBOR_ALLTOALLV] = "neighbor_alltoallv",
    [WEFT_NEIGHBOR_ALLTOALLW] = "neighbor_alltoallw",
};

static const char remedy[] = "All ranks of a communicator must make the same collective calls in "
                             "the same order, with the same root, size and operation.";

struct text {
    char letters[96];
};

static unsigned field(uint32_t signature, int from, int to)
{
    return signature >> from & ((1U << (to - from)) - 1);
}

static struct text name_of(uint32_t signature)
{
    const char *kind = kind_names[field(signature, 0, WEFT_SIGNATURE_FORM)];
    unsigned form = field(signature, WEFT_SIGNATURE_FORM, WEFT_SIGNATURE_OPERATION);
    struct text name = {"a function that makes or uses a communicator or window"};
    if (kind && form == WEFT_NONBLOCKING)
        snprintf(name.letters, sizeof name.letters, "MPI_I%s", kind);
    else if (kind && form != WEFT_OWN_USE)
        snprintf(name.letters, sizeof name.letters, "MPI_%c%s%s", toupper(kind[0]), kind + 1,
                 form == WEFT_PERSISTENT ? "_init" : "");
    return name;
}

/* The first thing that sets one account apart from another, if that is not the call itself. */
static struct text difference(struct weft_account one, struct weft_account other)
{
    uint32_t differing = one.signature ^ other.signature;
    unsigned operation = field(one.signature, WEFT_SIGNATURE_OPERATION, WEFT_SIGNATURE_ROOT);
    struct text text = {""};
    if (one.number != other.number)
        snprintf(text.letters, sizeof text.letters, " as collective %lld of the communicator",
                 one.number + 1LL);
    else if (field(differing, 0, WEFT_SIGNATURE_OPERATION))
        return text;
    else if (operation && field(differing, WEFT_SIGNATURE_OPERATION, WEFT_SIGNATURE_ROOT))
        snprintf(text.letters, sizeof text.letters, " with %s",
                 weft_operation_names[operation - 1]);
    else if (field(differing, WEFT_SIGNATURE_ROOT, WEFT_SIGNATURE_SIZE))
        snprintf(text.letters, sizeof text.letters, " with root %u%s",
                 field(one.signature, WEFT_SIGNATURE_ROOT, WEFT_SIGNATURE_SIZE),
                 weft_job.size > WEFT_SIGNED_ROOTS ? " (modulo 1024)" : "");
    else if (one.bytes != SIZE_MAX)
        snprintf(text.letters, sizeof text.letters, " with %zu bytes", one.bytes);
    else
        snprintf(text.letters, sizeof text.letters, " with another size");
    return text;
}

void weft_mismatch(struct weft_account one, struct weft_account other)
{
    weft_die(1, "mismatched collectives: rank %d called %s%s, but rank %d on %s called %s%s.\n%s",
             one.rank, name_of(one.signature).letters, difference(one, other).letters, other.rank,
             weft_job_host_of(other.rank), name_of(other.signature).letters,
             difference(other, one).letters, remedy);
}

static _Noreturn void mismatch_with(const struct weft_call *call, int rank, uint32_t signature,
                                    size_t own_bytes, size_t other_bytes)
{
    int32_t number = call->envelope.tag;
    weft_mismatch((struct weft_account){weft_job.rank, number, call->signature, own_bytes},
                  (struct weft_account){rank, number, signature, other_bytes});
}

void weft_mismatch_in_message(const struct weft_call *call, const struct weft_op *received)
{
    /* A message that is only a part of the data does not tell the sender's size. */
    bool whole = !call->what->bytes || received->buffer.bytes == call->what->bytes;
    size_t sent = received->message_bytes;
    bool tells = whole && (!call->what->bytes || call->team->remote.size ||
                           weft_size_hash(sent) == received->signature >> WEFT_SIGNATURE_SIZE);
    mismatch_with(call, received->envelope.source, received->signature,
                  whole ? received->buffer.bytes : call->what->bytes, tells ? sent : SIZE_MAX);
}

void weft_look_for_mismatch(const struct weft_call *call)
{
    struct weft_envelope any = {call->envelope.context, WEFT_ANY, call->envelope.tag};
    const struct weft_arrival *arrival = weft_probe(any);
    if (arrival && arrival->signature != call->signature)
        mismatch_with(call, arrival->rank, arrival->signature, call->what->bytes, SIZE_MAX);

    const struct weft_crew *crew = &call->team->all;
    if (crew->layers)
        crew = &crew->layers->node;
    if (crew->board)
        weft_board_look_for_mismatch(crew->board, call);
}

static void refuse_leftover(const struct weft_arrival *arrival)
{
    if (!(arrival->envelope.context & WEFT_TEAM_CONTEXT))
        return;
    struct weft_account sender = {arrival->rank, arrival->envelope.tag, arrival->signature,
                                  SIZE_MAX};
    struct weft_account other_root = sender;
    other_root.signature ^= 1U << WEFT_SIGNATURE_ROOT;
    unsigned kind = field(sender.signature, 0, WEFT_SIGNATURE_FORM);
    bool rooted = (kind >= WEFT_BCAST && kind <= WEFT_SCATTERV) || kind == WEFT_REDUCE;
    weft_die(1,
             "mismatched collectives: rank %d on %s called %s%s as collective %lld of a "
             "communicator, but rank %d made no call that matches it.\n%s",
             sender.rank, weft_job_host_of(sender.rank), name_of(sender.signature).letters,
             rooted ? difference(sender, other_root).letters : "", sender.number + 1LL,
             weft_job.rank, remedy);
}

void weft_watch_for_leftovers(void)
{
    weft_on_leftover = refuse_leftover;
}

/* Scans. Within a node they combine strictly from left to right, as a board does. */
#include "coll/algorithms.h"
#include "coll/board.h"

enum { PIECE = 256 << 10 };

/* n - 1 rounds and the least work: each member extends the result of the one before it. */
static bool scan_in_chain(struct weft_step *step, const struct weft_crew *crew, const char *in,
                          char *out, size_t bytes, bool exclusive)
{
    int rank = crew->rank;
    WEFT_BEGIN(step);
    if (rank) {
        weft_step_reserve(step, exclusive ? 2 * bytes : bytes);
        weft_recv_from(step, crew, rank - 1, weft_plain_buffer(step->scratch, bytes));
        WEFT_AWAIT_MESSAGES(step);
        step->data = exclusive ? step->scratch + bytes : out;
        if (!exclusive || rank + 1 < crew->size)
            weft_combine(step->call->what->reduction, step->data, step->scratch, in, bytes);
    }
    if (rank + 1 < crew->size)
        weft_send_to(step, crew, rank + 1, weft_plain_buffer(rank ? step->data : in, bytes));
    if (exclusive == (rank > 0))
        weft_assign(weft_plain_buffer(out, bytes),
                    weft_plain_buffer(rank ? step->scratch : in, bytes));
    WEFT_AWAIT_MESSAGES(step);
    WEFT_END(step);
}

/* log2(n) rounds in which data moves only upwards, so that calls and pieces follow each other
 * closely. An exclusive scan first shifts the data up by one member. */
static bool scan_by_doubling(struct weft_step *step, const struct weft_crew *crew, const char *in,
                             char *out, size_t bytes, bool exclusive)
{
    int rank = crew->rank, lowest = exclusive;
    WEFT_BEGIN(step);
    if (rank > lowest || (rank && in == out))
        weft_step_reserve(step, bytes);
    step->data = (char *)in;
    if (exclusive) {
        step->data = in == out ? step->scratch : out;
        if (rank + 1 < crew->size)
            weft_send_to(step, crew, rank + 1, weft_plain_buffer(in, bytes));
        if (rank)
            weft_recv_from(step, crew, rank - 1, weft_plain_buffer(step->data, bytes));
        WEFT_AWAIT_MESSAGES(step);
        if (!rank)
            return true;
        weft_assign(weft_plain_buffer(out, bytes), weft_plain_buffer(step->data, bytes));
        step->data = out;
    }
    for (step->index = 1; step->index < crew->size; step->index *= 2) {
        if (step->index < crew->size - rank)
            weft_send_to(step, crew, rank + step->index, weft_plain_buffer(step->data, bytes));
        if (rank - step->index >= lowest)
            weft_recv_from(step, crew, rank - step->index, weft_plain_buffer(step->scratch, bytes));
        else if (step->index == 1)
            weft_assign(weft_plain_buffer(out, bytes), weft_plain_buffer(step->data, bytes));
        WEFT_AWAIT_MESSAGES(step);
        if (rank - step->index >= lowest) {
            weft_combine(step->call->what->reduction, out, step->scratch, step->data, bytes);
            step->data = out;
        }
    }
    WEFT_END(step);
}

bool weft_do_scan(struct weft_step *step, struct weft_crew *crew, const char *in, char *out,
                  size_t bytes, bool exclusive)
{
    if (crew->size == 1)
        return exclusive || weft_do_reduce(step, crew, in, out, bytes, 0);
    struct weft_board *board = weft_board_to_reduce(step->call, crew, bytes);
    if (board) {
        weft_board_scan(board, in, out, bytes, exclusive);
        return true;
    }
    size_t most = weft_cut_at(step->call->what->reduction, PIECE, bytes);
    WEFT_BEGIN(step);
    for (step->offset = 0; step->offset < bytes; step->offset += most)
        WEFT_AWAIT(step, (crew->local ? scan_in_chain : scan_by_doubling)(
                             step + 1, crew, in + step->offset,
                             weft_displace(out, (ptrdiff_t)step->offset),
                             weft_min(most, bytes - step->offset), exclusive));
    WEFT_END(step);
}

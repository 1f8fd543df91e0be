#include "coll/board.h"

#include "coll/mismatch.h"
#include "coll/pair.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_BOARDS = 32, WORTH_A_BOARD = 256 << 10, CALLS_BEFORE_RETRY = 4096 };

#define NOWHERE UINT64_MAX

struct weft_board_memory {
    atomic_int leaving, left;
    struct weft_desk desks[];
};

static int board_count;

/* Boards that this rank reserved and has left, while others may not have. */
static struct weft_board *retired;

static void unmap(struct weft_board *board)
{
    if (board->memory)
        munmap(board->memory, board->bytes);
    free(board->pair);
    free(board);
    board_count--;
}

static void release_deserted(void)
{
    for (struct weft_board **link = &retired; *link;) {
        struct weft_board *board = *link;
        if (atomic_load(&board->memory->left) != 0) {
            *link = board->next_retired;
            weft_node_release(board->place, board->bytes);
            unmap(board);
        } else {
            link = &board->next_retired;
        }
    }
}

/* The first member's word goes to all, or else the others' words are and-ed into its own. */
static bool pass_word(struct weft_step *step, const struct weft_crew *crew, uint64_t *word,
                      bool outward)
{
    bool first = crew->rank == 0;
    WEFT_BEGIN(step);
    for (step->index = first; step->index < (first ? crew->size : 1); step->index++) {
        memcpy(step->room, word, sizeof *word);
        (first == outward ? weft_send_to : weft_recv_from)(
            step, crew, step->index, weft_plain_buffer(step->room, sizeof *word));
        WEFT_AWAIT_MESSAGES(step);
        uint64_t passed;
        memcpy(&passed, step->room, sizeof passed);
        *word = outward ? passed : *word & passed;
    }
    WEFT_END(step);
}

/* Persistent calls, which have boards of their own, leave some for communicators. */
static struct weft_board *propose(const struct weft_call *call, const struct weft_crew *crew)
{
    struct weft_board *board = weft_alloc_zeroed(1, sizeof *board);
    board->crew = crew;
    board->number_and_parity = crew->rank & 1U;
    board->bytes =
        weft_round_up(sizeof *board->memory + (size_t)crew->size * sizeof(struct weft_desk),
                      (size_t)getpagesize());
    release_deserted();
    board->usable =
        board_count++ < (call->what->form == WEFT_PERSISTENT ? MOST_BOARDS / 2 : MOST_BOARDS);
    if (crew->rank || !board->usable || weft_node_reserve(board->bytes, &board->place) != WEFT_OK)
        board->place = NOWHERE;
    return board;
}

static void try_to_map(struct weft_board *board)
{
    void *memory = NULL;
    board->usable = board->usable && board->place != NOWHERE &&
                    weft_node_map(board->place, board->bytes, &memory) == WEFT_OK;
    if (board->usable) {
        board->memory = memory;
        board->desks = board->memory->desks;
        board->own = &board->desks[board->crew->rank];
    }
}

/* Any member may lack the memory, or have boards enough; then none uses this one. */
bool weft_board_set_up(struct weft_step *step, struct weft_crew *crew)
{
    if (!step->resume_at)
        step->data = (char *)propose(step->call, crew);
    struct weft_board *board = (void *)step->data;
    WEFT_BEGIN(step);
    WEFT_AWAIT(step, pass_word(step + 1, crew, &board->place, true));
    try_to_map(board);
    WEFT_AWAIT(step, pass_word(step + 1, crew, &board->usable, false));
    WEFT_AWAIT(step, pass_word(step + 1, crew, &board->usable, true));
    if (board->usable) {
        crew->board = board;
        if (weft_is_pair(step->call->team))
            board->pair = weft_pair_create(board->desks, crew->rank);
    } else {
        if (board->place != NOWHERE && crew->rank == 0)
            weft_node_release(board->place, board->bytes);
        unmap(board);
    }
    WEFT_END(step);
}

bool weft_board_is_due(const struct weft_call *call, struct weft_crew *crew)
{
    bool large = call->what->bytes >= WORTH_A_BOARD && !call->team->remote.size;
    if (--crew->calls_before_board &&
        !(large && crew->calls_before_board < WEFT_CALLS_BEFORE_BOARD))
        return false;
    crew->calls_before_board = CALLS_BEFORE_RETRY;
    return true;
}

void weft_board_consider(struct weft_call *call, struct weft_crew *crew)
{
    struct weft_step steps[2];
    weft_step_init(steps, call);
    if (weft_board_is_due(call, crew))
        weft_board_set_up(steps, crew);
}

static struct weft_account account_in(const struct weft_board *board,
                                      const struct weft_notice *notice)
{
    int member = board->crew->size == 2
                     ? (int)(notice->number_and_parity & 1)
                     : (int)(((const char *)notice - (const char *)board->desks) /
                             (ptrdiff_t)sizeof *board->desks);
    return (struct weft_account){weft_job_rank_of(board->crew, member),
                                 (int32_t)(notice->number_and_parity >> 1), notice->signature,
                                 notice->bytes == UINT32_MAX ? SIZE_MAX : notice->bytes};
}

static struct weft_account account_of(const struct weft_call *call, size_t bytes)
{
    return (struct weft_account){weft_job.rank, call->envelope.tag, call->signature, bytes};
}

struct sighting {
    const struct weft_notice *notice;
    uint64_t round; /* 0 if the notice was changing */
    uint32_t history;
};

static struct sighting sight(const struct weft_notice *notice)
{
    struct sighting seen = {notice, atomic_load_explicit(&notice->round, memory_order_acquire), 0};
    seen.history = atomic_load_explicit(&notice->history, memory_order_acquire);
    if (atomic_load_explicit(&notice->round, memory_order_relaxed) != seen.round)
        seen.round = 0;
    return seen;
}

/* Members that both post in a round may read nothing from each other, and so differ unnoticed. This
 * finds the earliest such round that is still on the board. */
static void audit(const struct weft_board *board)
{
    size_t used = board->pair ? WEFT_NOTICES : weft_min(board->rounds + 1, WEFT_NOTICES);
    struct sighting latest[WEFT_NOTICES] = {0}, one = {.round = UINT64_MAX}, other = one;
    for (int member = 0; member < board->crew->size; member++) {
        for (size_t i = 0; i < used; i++) {
            struct sighting seen = sight(&board->desks[member].notices[i]);
            struct sighting *known = &latest[seen.round % WEFT_NOTICES];
            if (seen.round > known->round) {
                *known = seen;
            } else if (seen.round && seen.round == known->round && seen.history != known->history &&
                       seen.round < one.round) {
                one = *known;
                other = seen;
            }
        }
    }
    if (one.notice)
        weft_mismatch(account_in(board, one.notice), account_in(board, other.notice));
}

void weft_board_leave(struct weft_board *board)
{
    if (atomic_fetch_add(&board->memory->leaving, 1) == board->crew->size - 1) {
        audit(board);
        atomic_store(&board->memory->left, 1);
    }
    if (board->crew->rank == 0) {
        board->next_retired = retired;
        retired = board;
        release_deserted();
    } else {
        unmap(board);
    }
}

static void compare_with(const struct weft_board *board, const struct weft_call *call,
                         const struct weft_notice *notice, uint64_t round)
{
    if (atomic_load_explicit(&notice->round, memory_order_acquire) != round)
        return;
    struct weft_account other = account_in(board, notice);
    if (other.number == call->envelope.tag && other.signature != call->signature)
        weft_mismatch(account_of(call, call->what->bytes), other);
}

/* Nobody can overwrite what others have posted in a round that this member has yet to close. */
void weft_board_look_for_mismatch(const struct weft_board *board, const struct weft_call *call)
{
    uint64_t round = atomic_load_explicit(&board->own->closed, memory_order_relaxed) + 1;
    if (!board->pair) {
        for (int member = 0; member < board->crew->size; member++)
            compare_with(board, call, &board->desks[member].notices[round % WEFT_NOTICES], round);
    } else if (round > board->rounds) {
        const struct weft_pair *pair = board->pair;
        compare_with(board, call, pair->notices[pair->notice_top % WEFT_PAIR_NOTICES].memory,
                     round);
    } else {
        audit(board);
    }
}

void weft_board_wake_all(const struct weft_board *board)
{
    for (int member = 0; member < board->crew->size; member++)
        if (member != board->crew->rank)
            weft_node_wake(weft_job_rank_of(board->crew, member));
}

struct awaited {
    struct weft_call *call;
    const _Atomic uint64_t *counter;
    uint64_t value;
};

static bool is_reached(const struct awaited *awaited)
{
    return atomic_load_explicit(awaited->counter, memory_order_acquire) >= awaited->value;
}

static bool is_over(void *argument)
{
    struct awaited *awaited = argument;
    if (is_reached(awaited))
        return true;
    if (weft_time_to_suspect(awaited->call))
        weft_look_for_mismatch(awaited->call);
    return false;
}

static void await(const struct weft_board *board, const _Atomic uint64_t *counter, uint64_t value)
{
    struct awaited awaited = {board->call, counter, value};
    for (int spins = board->crew->crowded ? 0 : WEFT_BOARD_SPINS; spins; spins--, weft_relax())
        if (is_reached(&awaited))
            return;
    weft_wait_until(is_over, &awaited);
}

void weft_board_await_notice(struct weft_board *board, const struct weft_notice *notice,
                             uint64_t round)
{
    await(board, &notice->round, round);
    if (weft_unlikely(atomic_load_explicit(&notice->history, memory_order_relaxed) !=
                      board->history)) {
        audit(board);
        weft_mismatch(account_of(board->call, board->call_bytes), account_in(board, notice));
    }
}

uint64_t weft_board_closed_by_all(struct weft_board *board)
{
    uint64_t closed = UINT64_MAX;
    for (int member = 0; member < board->crew->size; member++)
        closed = weft_min(closed,
                          atomic_load_explicit(&board->desks[member].closed, memory_order_acquire));
    return board->closed_by_all = closed;
}

void weft_board_await_closed(struct weft_board *board, uint64_t round)
{
    for (int member = 0; member < board->crew->size; member++)
        await(board, &board->desks[member].closed, round);
    weft_board_closed_by_all(board);
}

/* Waits for more than the room it needs, so as not to fight the readers for each line they free. */
void weft_board_await_room(struct weft_board *board)
{
    uint64_t wanted = atomic_load_explicit(&board->own->closed, memory_order_relaxed);
    while (wanted > 0 && board->rounds - wanted < WEFT_NOTICES * 3 / 4 &&
           board->position - board->ends[(wanted - 1) % WEFT_NOTICES] <= WEFT_BOARD_RING * 3 / 4)
        wanted--;

    weft_board_await_closed(board, wanted);
    board->free_from = board->ends[board->closed_by_all % WEFT_NOTICES];
}

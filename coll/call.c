#include "coll/call.h"

#include "coll/mismatch.h"
#include "coll/pair.h"

static void return_messages(struct weft_call *call)
{
    if (call->messages != call->usual_messages)
        weft_scratch_return(call->messages);
}

void weft_expect_messages(struct weft_step *step, int count)
{
    struct weft_call *call = step->call;
    if (count <= call->capacity)
        return;
    return_messages(call);
    call->messages = weft_scratch_take((size_t)count * sizeof *call->messages);
    call->capacity = count;
}

void weft_send_to(struct weft_step *step, const struct weft_crew *crew, int member,
                  struct weft_buffer data)
{
    struct weft_call *call = step->call;
    int rank = weft_job_rank_of(crew, member);
    if (weft_send_now(rank, call->envelope, call->signature, &data))
        return;
    struct weft_message *message = &call->messages[call->posted++];
    message->incoming = false;
    weft_send_start(&message->op, rank, call->envelope, call->signature, &data,
                    call->blocking ? WEFT_SEND_ATTENDED : 0);
}

void weft_recv_from(struct weft_step *step, const struct weft_crew *crew, int member,
                    struct weft_buffer data)
{
    struct weft_call *call = step->call;
    struct weft_message *message = &call->messages[call->posted++];
    struct weft_envelope envelope = call->envelope;
    envelope.source = weft_job_rank_of(crew, member);
    message->incoming = true;
    weft_recv_start(&message->op, envelope, &data);
}

/* Receives are checked in any order, since the one that shows a mismatch may not be the first. */
static void check_received(const struct weft_call *call, const struct weft_message *message)
{
    const struct weft_op *op = &message->op;
    if (message->incoming && op->done &&
        weft_unlikely(op->signature != call->signature || op->message_bytes != op->buffer.bytes))
        weft_mismatch_in_message(call, op);
}

static bool next_is_done(void *argument)
{
    struct weft_call *call = argument;
    if (call->messages[call->settled].op.done)
        return true;
    if (weft_time_to_suspect(call)) {
        for (int i = call->settled; i < call->posted; i++)
            check_received(call, &call->messages[i]);
        weft_look_for_mismatch(call);
    }
    return false;
}

bool weft_call_settle(struct weft_call *call)
{
    for (; call->settled < call->posted; call->settled++) {
        struct weft_message *message = &call->messages[call->settled];
        if (!message->op.done) {
            if (!call->blocking) {
                message->op.wakes = &call->task;
                return false;
            }
            weft_wait_until(next_is_done, call);
        }
        check_received(call, message);
    }
    call->posted = call->settled = 0;
    return true;
}

static inline void prepare(struct weft_call *call, struct weft_team *team,
                           const struct weft_collective *what, bool blocking)
{
    if (weft_unlikely(!team->placed)) {
        weft_team_place(team);
        weft_watch_for_leftovers();
    }
    call->what = what;
    call->team = team;
    call->envelope =
        (struct weft_envelope){team->context, weft_job.rank, weft_next_call_number(team)};
    call->signature = weft_signature_of(what, team->remote.size != 0);
    call->blocking = blocking;
    call->board = NULL;
    call->polls = 0;
    call->posted = call->settled = 0;
    call->capacity = WEFT_USUAL_MESSAGES;
    call->messages = call->usual_messages;
}

static bool is_empty(void *queue)
{
    return weft_list_is_empty(queue);
}

void weft_collective_run(struct weft_team *team, const struct weft_collective *what)
{
    struct weft_call call;
    prepare(&call, team, what, true);
    if (weft_pair_serves(team, what)) {
        if (weft_unlikely(!weft_list_is_empty(&team->queue)))
            weft_wait_until(is_empty, &team->queue);
        call.board = weft_board_enter(&call, &team->all);
    }
    weft_step_init(call.steps, &call);
    weft_call_advance(&call);
    return_messages(&call);
}

void weft_pair_await(struct weft_team *team, size_t bytes)
{
    struct weft_board *board = team->all.board;
    struct weft_call call;
    struct weft_collective what = {.bytes = bytes};
    team->calls--;
    prepare(&call, team, &what, true);
    call.signature = board->signature;
    board->call = &call;
    weft_board_await_notice(board, board->pair->notice_to_read, board->rounds);
    board->call = NULL;
}

struct background_call {
    struct weft_call call;
    struct weft_collective what;
    enum { QUEUED, SETTING_UP, RUNNING } stage;
    struct weft_list in_queue, *queue;
    struct weft_crew *crew;

    /* Members may start persistent calls in different orders, so each has a board of its own. */
    struct weft_crew own_crew;
    struct weft_list own_queue;

    int block_count;
    struct weft_buffer blocks[]; /* every buffer of `what`, for the sake of its layout */
};

static void leave_queue(struct background_call *kept)
{
    weft_list_remove(&kept->in_queue);
    if (!weft_list_is_empty(kept->queue))
        weft_task_schedule(
            &weft_container_of(kept->queue->next, struct background_call, in_queue)->call.task);
}

/* Returns whether the call may go on: it has entered the board, or there is none. */
static bool take_turn(struct background_call *kept)
{
    struct weft_call *call = &kept->call;
    if (kept->queue->next != &kept->in_queue)
        return false;
    if (kept->stage == QUEUED && !kept->crew->board && weft_board_is_due(call, kept->crew))
        kept->stage = SETTING_UP;
    if (kept->stage == SETTING_UP && !weft_board_set_up(call->steps, kept->crew))
        return false;
    kept->stage = RUNNING;
    weft_step_init(call->steps, call);
    call->board = weft_board_enter(call, kept->crew);
    if (!call->board)
        leave_queue(kept);
    return true;
}

static bool advance(struct background_call *kept)
{
    struct weft_call *call = &kept->call;
    if (kept->stage != RUNNING && !take_turn(kept))
        return false;
    if (!call->board)
        return weft_call_advance(call);

    /* The engine must hear of work on the board, or it would take this rank for idle. */
    uint64_t rounds = call->board->rounds;
    bool over = weft_call_advance(call);
    if (over)
        leave_queue(kept);
    else if (call->board->rounds != rounds)
        weft_task_schedule(&call->task);
    else
        weft_task_poll(&call->task);
    return over;
}

static void resume(struct weft_task *task)
{
    struct background_call *kept = weft_container_of(task, struct background_call, call.task);
    if (!advance(kept))
        return;
    struct weft_task *done = kept->call.done;
    if (kept->what.form == WEFT_OWN_USE)
        weft_call_destroy(&kept->call);
    done->run(done);
}

static void keep_blocks(struct background_call *kept, struct weft_blocks *blocks, int count)
{
    struct weft_buffer *copies = &kept->blocks[kept->block_count];
    copies[0] = blocks->first;
    if (blocks->each)
        blocks->each = memcpy(copies + 1, blocks->each, (size_t)count * sizeof *copies);
    kept->block_count += 1 + count;
    for (int i = 0; i <= count; i++)
        if (copies[i].layout)
            weft_layout_retain(copies[i].layout);
}

struct weft_call *weft_call_create(struct weft_team *team, const struct weft_collective *what)
{
    int peers =
        team->remote.size && what->kind != WEFT_REDUCE_SCATTER ? team->remote.size : team->all.size;
    int sends = !what->send.each ? 0 : what->neighbors ? what->neighbors->target_count : peers;
    int recvs = !what->recv.each ? 0 : what->neighbors ? what->neighbors->source_count : peers;
    struct background_call *kept =
        weft_scratch_take(sizeof *kept + (size_t)(sends + recvs + 2) * sizeof *kept->blocks);

    kept->what = *what;
    kept->block_count = 0;
    keep_blocks(kept, &kept->what.send, sends);
    keep_blocks(kept, &kept->what.recv, recvs);
    team->references++;
    prepare(&kept->call, team, &kept->what, false);
    kept->call.task = (struct weft_task){.run = resume};
    kept->crew = &team->all;
    kept->queue = &team->queue;
    if (what->form == WEFT_PERSISTENT) {
        kept->own_crew = team->all;
        kept->own_crew.board = NULL;
        kept->own_crew.calls_before_board = WEFT_CALLS_BEFORE_BOARD;
        kept->crew = &kept->own_crew;
        kept->queue = &kept->own_queue;
        weft_list_init(kept->queue);
    }
    return &kept->call;
}

bool weft_call_start(struct weft_call *call, struct weft_task *done)
{
    struct background_call *kept = weft_container_of(call, struct background_call, call);
    call->done = done;
    kept->stage = weft_pair_serves(call->team, call->what) ? QUEUED : RUNNING;
    if (kept->stage == QUEUED)
        weft_list_append(kept->queue, &kept->in_queue);
    weft_step_init(call->steps, call);
    return advance(kept);
}

void weft_call_destroy(struct weft_call *call)
{
    struct background_call *kept = weft_container_of(call, struct background_call, call);
    for (int i = 0; i < kept->block_count; i++)
        if (kept->blocks[i].layout)
            weft_layout_release(kept->blocks[i].layout);
    if (kept->crew == &kept->own_crew && kept->own_crew.board)
        weft_board_leave(kept->own_crew.board);
    weft_team_release(call->team);
    return_messages(call);
    weft_scratch_return(kept);
}

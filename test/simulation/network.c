/* Stands in for the engine. */
#include "test/simulation/network.h"

#include "runtime/memory.h"
#include "test/harness/test.h"
#include "transports/engine/node.h"

#include <math.h>
#include <stdlib.h>

struct message {
    struct weft_list queue;
    struct weft_envelope envelope;
    uint32_t signature;
    int round;
    double arrival_us, wire_us, overhead_us;
    size_t bytes;
    char data[];
};

struct rank {
    struct weft_list arrived, posted, tasks;
    struct weft_task finish;
    struct weft_call *call;
    bool finished, awake;
    int round;
    size_t sent, received;
    double clock_us, sent_until_us, received_until_us;
};

static const struct machine *model;
static struct rank *ranks;
static int *awake, awake_count;

struct weft_node weft_node;
void (*weft_on_leftover)(const struct weft_arrival *arrival);

static void schedule_on(int index, struct weft_task *task)
{
    weft_list_append(&ranks[index].tasks, &task->queue);
    if (!ranks[index].awake)
        awake[awake_count++] = index;
    ranks[index].awake = true;
}

void weft_task_schedule(struct weft_task *task)
{
    schedule_on(weft_job.rank, task);
}

static void deliver(int index, struct message *message, struct weft_op *op)
{
    struct rank *rank = &ranks[index];
    if (model->carries_data && message->bytes == op->buffer.bytes && message->bytes)
        memcpy(op->buffer.base, message->data, message->bytes);
    op->done = true;
    op->signature = message->signature;
    op->message_bytes = message->bytes;
    if (op->wakes)
        schedule_on(index, op->wakes);

    rank->round = rank->round > message->round ? rank->round : message->round;
    rank->received += message->bytes;
    rank->received_until_us = fmax(message->arrival_us, rank->received_until_us + message->wire_us);
    rank->clock_us = fmax(rank->clock_us, rank->received_until_us) + message->overhead_us;
    free(message);
}

static bool matches(struct weft_envelope a, struct weft_envelope b)
{
    return a.context == b.context && a.source == b.source && a.tag == b.tag;
}

bool weft_send_now(int to, struct weft_envelope envelope, uint32_t signature,
                   const struct weft_buffer *data)
{
    struct rank *rank = &ranks[weft_job.rank];
    const struct link *link = model->node_of[to] == model->node_of[weft_job.rank]
                                  ? &model->in_node
                                  : &model->between_nodes;
    double wire_us = (double)data->bytes / link->bytes_per_us;
    rank->sent += data->bytes;
    rank->clock_us += link->overhead_us;
    rank->sent_until_us = fmax(rank->sent_until_us, rank->clock_us) + wire_us;

    struct message *message = weft_alloc(sizeof *message + (model->carries_data ? data->bytes : 0));
    *message = (struct message){.envelope = envelope,
                                .signature = signature,
                                .round = rank->round + 1,
                                .arrival_us = rank->sent_until_us + link->latency_us,
                                .wire_us = wire_us,
                                .overhead_us = link->overhead_us,
                                .bytes = data->bytes};
    if (model->carries_data && data->bytes)
        memcpy(message->data, data->base, data->bytes);

    struct weft_list *posted = &ranks[to].posted;
    for (struct weft_list *node = posted->next; node != posted; node = node->next) {
        struct weft_op *op = weft_container_of(node, struct weft_op, queue);
        if (matches(op->envelope, envelope)) {
            weft_list_remove(node);
            deliver(to, message, op);
            return true;
        }
    }
    weft_list_append(&ranks[to].arrived, &message->queue);
    return true;
}

void weft_recv_start(struct weft_op *op, struct weft_envelope envelope,
                     const struct weft_buffer *data)
{
    *op = (struct weft_op){.envelope = envelope, .buffer = *data};
    struct rank *rank = &ranks[weft_job.rank];
    for (struct weft_list *node = rank->arrived.next; node != &rank->arrived; node = node->next) {
        struct message *message = weft_container_of(node, struct message, queue);
        if (matches(message->envelope, envelope)) {
            weft_list_remove(node);
            deliver(weft_job.rank, message, op);
            return;
        }
    }
    weft_list_append(&rank->posted, &op->queue);
}

static void finish(struct weft_task *task)
{
    weft_container_of(task, struct rank, finish)->finished = true;
}

static void run_tasks(void)
{
    while (awake_count) {
        weft_job.rank = awake[--awake_count];
        struct rank *rank = &ranks[weft_job.rank];
        while (!weft_list_is_empty(&rank->tasks)) {
            struct weft_task *task = weft_container_of(rank->tasks.next, struct weft_task, queue);
            weft_list_remove(&task->queue);
            task->run(task);
        }
        rank->awake = false;
    }
}

struct cost simulate(const struct machine *machine, const struct weft_collective *parts)
{
    model = machine;
    ranks = weft_alloc_zeroed((size_t)model->ranks, sizeof *ranks);
    awake = weft_alloc_zeroed((size_t)model->ranks, sizeof *awake);
    weft_job = (struct weft_job){.size = model->ranks,
                                 .node_of = model->node_of,
                                 .local_size = model->ranks,
                                 .host = "simulation"};
    weft_node = (struct weft_node){.crowded = model->crowded};
    int *residents = weft_alloc_zeroed((size_t)model->ranks, sizeof *residents);
    for (int i = 0; i < model->ranks; i++) {
        weft_list_init(&ranks[i].arrived);
        weft_list_init(&ranks[i].posted);
        weft_list_init(&ranks[i].tasks);
        ranks[i].finish.run = finish;
        residents[model->node_of[i]]++;
        if (model->node_of[i] >= weft_job.node_count)
            weft_job.node_count = model->node_of[i] + 1;
    }

    for (int i = 0; i < model->ranks; i++) {
        weft_job.rank = i;
        weft_node.shares_memory = residents[model->node_of[i]] > 1;
        struct weft_team *team = weft_team_create(0, i, model->ranks, NULL);
        ranks[i].call = weft_call_create(team, &parts[i]);
        weft_team_release(team);
        ranks[i].finished = weft_call_start(ranks[i].call, &ranks[i].finish);
    }
    run_tasks();

    struct cost cost = {0};
    for (int i = 0; i < model->ranks; i++) {
        struct rank *rank = &ranks[i];
        CHECK_MSG(rank->finished && weft_list_is_empty(&rank->arrived),
                  "rank %d of %d is stuck, or has a stray message, in kind %d", i, model->ranks,
                  parts->kind);
        weft_call_destroy(rank->call);
        cost.rounds = cost.rounds > rank->round ? cost.rounds : rank->round;
        cost.bytes = weft_max(cost.bytes, weft_max(rank->sent, rank->received));
        cost.microseconds = fmax(cost.microseconds, rank->clock_us);
    }
    free(residents);
    free(awake);
    free(ranks);
    return cost;
}

weft_status weft_node_reserve(size_t bytes, uint64_t *place)
{
    *place = 0;
    return weft_fail(WEFT_NO_MEMORY, "the simulation has no %zu bytes of shared memory.", bytes);
}

/* Only blocking calls use the rest of the engine, and only a send that cannot go at once. */
static void unexpected(void)
{
    FAIL("a call that does not block waited, or used shared memory");
}

#define UNEXPECTED(name)                                                                           \
    extern void name##_stand_in(void) __asm__(#name) __attribute__((alias("unexpected")))

UNEXPECTED(weft_send_start);
UNEXPECTED(weft_task_poll);
UNEXPECTED(weft_probe);
UNEXPECTED(weft_progress);
UNEXPECTED(weft_wait_until);
UNEXPECTED(weft_node_release);
UNEXPECTED(weft_node_map);
UNEXPECTED(weft_node_wake);

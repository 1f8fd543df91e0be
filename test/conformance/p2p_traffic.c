/* Seeded random traffic among all ranks, from one thread and from several. */
#include "test/conformance/p2p.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH = 48, THREADS = 3 };

struct message {
    int from, to, tag, bytes;
    uint64_t seed;
    char *out, *in;
};

/* Every rank draws the same batch, and posts its own part of it, sends and receives each in the
 * batch's order, but interleaved at random. Each message must then land in its own receive. */
static void exchange_batch(MPI_Comm comm, uint64_t *shared, uint64_t *own)
{
    struct message messages[BATCH];
    MPI_Request requests[2 * BATCH];
    for (struct message *m = messages; m < messages + BATCH; m++) {
        int bits = (int)(test_random_from(shared) % (test_light ? 17 : 20));
        *m = (struct message){.seed = test_random_from(shared)};
        m->from = (int)(test_random_from(shared) % world_size);
        m->to = (int)(test_random_from(shared) % world_size);
        m->tag = (int)(test_random_from(shared) % 3);
        m->bytes = (int)(test_random_from(shared) % (1 << bits));
    }

    for (int sent = 0, posted = 0; sent < BATCH || posted < BATCH;) {
        uint64_t choice = test_random_from(own);
        bool sends = posted == BATCH || (sent < BATCH && choice & 1);
        struct message *m = &messages[sends ? sent : posted];
        MPI_Request *request = &requests[sends ? BATCH + sent++ : posted++];
        *request = MPI_REQUEST_NULL;
        if (sends && m->from == world_rank) {
            m->out = malloc(m->bytes + 1);
            test_fill(m->out, m->bytes, m->seed);
            (choice & 6 ? MPI_Isend : MPI_Issend)(m->out, m->bytes, MPI_BYTE, m->to, m->tag, comm,
                                                  request);
        } else if (!sends && m->to == world_rank) {
            m->in = malloc(m->bytes + 1);
            MPI_Irecv(m->in, m->bytes, MPI_BYTE, m->from, choice & 6 ? m->tag : MPI_ANY_TAG, comm,
                      request);
        }
        if ((choice & 0x70) == 0)
            MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &(int){0}, MPI_STATUS_IGNORE);
    }

    for (;;) {
        int index;
        MPI_Status status;
        MPI_Waitany(2 * BATCH, requests, &index, &status);
        if (index == MPI_UNDEFINED)
            break;
        struct message *m = &messages[index % BATCH];
        if (index < BATCH) {
            CHECK_STATUS(status, m->from, m->tag, m->bytes);
            CHECK_FILLED(m->in, m->bytes, m->seed);
        }
        free(index < BATCH ? m->in : m->out);
    }
}

struct stream {
    MPI_Comm comm;
    uint64_t seed;
    int number, batches;
    long sum;
};

static void *exchange_batches(void *argument)
{
    struct stream *stream = argument;
    uint64_t shared = stream->seed, own = stream->seed + world_rank + 1;
    for (int batch = 0; batch < stream->batches; batch++)
        exchange_batch(stream->comm, &shared, &own);
    return NULL;
}

TEST(p2p_traffic, random_messages)
{
    exchange_batches(&(struct stream){
        .comm = WORLD, .seed = test_random(), .batches = (int)test_scale(2, 100, 3000)});
}

TEST(p2p_traffic, all_flood_one_with_blocking_sends)
{
    int count = (int)test_scale(200, 20000, 500000);
    int *next = test_alloc(world_size * sizeof *next);
    for (int i = 0; world_rank > 0 && i < count; i++)
        MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
    for (long i = 0; world_rank == 0 && i < (long)count * (world_size - 1); i++) {
        int value;
        MPI_Status status;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        CHECK_EQ(value, next[status.MPI_SOURCE]++);
    }
}

/* Gives each thread a communicator of its own, and returns the total of the threads' sums. */
static long run_threads(void *(*body)(void *), int batches)
{
    struct stream streams[THREADS];
    pthread_t threads[THREADS];
    long sum = 0;
    for (int i = 0; i < THREADS; i++) {
        streams[i] = (struct stream){.seed = test_random(), .number = i, .batches = batches};
        MPI_Comm_dup(WORLD, &streams[i].comm);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, body, &streams[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&streams[i].comm);
        sum += streams[i].sum;
    }
    return sum;
}

TEST(p2p_threads, random_messages)
{
    NEED_THREADS();
    run_threads(exchange_batches, (int)test_scale(2, 20, 500));
}

/* One thread sends, and the others compete for its messages. */
static void *send_or_compete(void *argument)
{
    struct stream *stream = argument;
    for (int i = 1; stream->number == 0 && i <= (THREADS - 1) * stream->batches; i++)
        MPI_Ssend(&i, 1, MPI_INT, NEXT, i, WORLD);
    for (int i = 0; stream->number > 0 && i < stream->batches; i++) {
        MPI_Message message;
        MPI_Status status;
        int value;
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
        MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        CHECK_EQ(value, status.MPI_TAG);
        stream->sum += value;
    }
    return NULL;
}

TEST(p2p_threads, matched_probes_give_each_message_to_one_thread)
{
    NEED_THREADS();
    int each = (int)test_scale(10, 100, 5000);
    long count = (THREADS - 1L) * each;
    CHECK_EQ(run_threads(send_or_compete, each), count * (count + 1) / 2);
}

/* A token goes round the threads of one rank, so only a sibling can wake a blocked thread. */
static void *pass_token(void *argument)
{
    struct stream *stream = argument;
    for (int lap = 0; lap < stream->batches; lap++) {
        int token = lap * THREADS;
        if (stream->number == 0)
            MPI_Ssend(&(int){token + 1}, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
        MPI_Recv(&token, 1, MPI_INT, 0, stream->number, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        CHECK_EQ(token, lap * THREADS + (stream->number > 0 ? stream->number : THREADS));
        if (stream->number > 0)
            MPI_Send(&(int){token + 1}, 1, MPI_INT, 0, (stream->number + 1) % THREADS,
                     MPI_COMM_SELF);
    }
    return NULL;
}

TEST(p2p_threads, blocked_thread_is_woken_by_a_sibling)
{
    NEED_THREADS();
    run_threads(pass_token, (int)test_scale(5, 100, 5000));
}

static void *echo(void *unused)
{
    MPI_Recv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Send(&(int){42}, 1, MPI_INT, 0, 2, MPI_COMM_SELF);
    return unused;
}

/* Waking the sleeper looks like work to the thread that did it, until the sleeper has the lock. */
TEST(p2p_threads, waiting_thread_lets_in_the_one_that_it_woke)
{
    NEED_THREADS();
    for (int round = 0; round < 3; round++) {
        pthread_t sleeper;
        int answer = 0;
        MPI_Barrier(WORLD);
        CHECK_EQ(pthread_create(&sleeper, NULL, echo, NULL), 0);
        usleep(30000);
        MPI_Send(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF);
        MPI_Recv(&answer, 1, MPI_INT, 0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        pthread_join(sleeper, NULL);
        CHECK_EQ(answer, 42);
    }
}

static void *make_communicators_and_reduce(void *argument)
{
    struct stream *stream = argument;
    for (int round = 0; round < stream->batches; round++) {
        MPI_Comm comm;
        MPI_Datatype type;
        int sum, pair[2] = {world_rank, stream->number};
        MPI_Comm_dup(stream->comm, &comm);
        MPI_Type_contiguous(2, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Bcast(pair, 1, type, round % world_size, comm);
        CHECK(pair[0] == round % world_size && pair[1] == stream->number);
        MPI_Allreduce(&stream->number, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQ(sum, stream->number * world_size);
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

TEST(p2p_threads, communicators_and_collectives_at_once)
{
    NEED_THREADS();
    run_threads(make_communicators_and_reduce, (int)test_scale(3, 30, 1000));
}

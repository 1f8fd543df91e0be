/* The kernels of messages.c on libpsm2's own tagged messages, with no MPI. */
#include "test/bench/trial.h"

#include <psm2.h>
#include <psm2_mq.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TAG = 1, ACKNOWLEDGEMENT = 2, WINDOW = 64, WINDOW_BYTES = 4 << 20 };

static psm2_ep_t endpoint;
static psm2_mq_t queue;
static psm2_epaddr_t other;

static void check(psm2_error_t error)
{
    if (error != PSM2_OK)
        trial_require(false, psm2_error_get_string(error));
}

static void receive(uint64_t tag, void *memory, size_t bytes)
{
    psm2_mq_req_t request;
    check(psm2_mq_irecv(queue, tag, UINT64_MAX, 0, memory, (uint32_t)bytes, NULL, &request));
    check(psm2_mq_wait(&request, NULL));
}

static void bare_latency(void)
{
    trial_fill(trial.out, trial.bytes);
    trial.operations = 2;
    while (trial_step()) {
        if (trial.rank == 0)
            check(psm2_mq_send(queue, other, 0, TAG, trial.out, (uint32_t)trial.bytes));
        receive(TAG, trial.in, trial.bytes);
        if (trial.rank == 1)
            check(psm2_mq_send(queue, other, 0, TAG, trial.out, (uint32_t)trial.bytes));
    }
    trial_expect(trial.in, trial.other, 0, trial.bytes);
}

static void bare_stream(void)
{
    psm2_mq_req_t requests[WINDOW];
    uint32_t bytes = (uint32_t)trial.bytes;
    size_t fitting = WINDOW_BYTES / trial.bytes;
    size_t window = fitting > WINDOW ? WINDOW : fitting + (fitting == 0);
    trial_fill(trial.out, window * bytes);
    trial.operations = (long)window;
    while (trial_step()) {
        for (size_t i = 0; i < window; i++)
            check(trial.rank == 0 ? psm2_mq_isend(queue, other, 0, TAG, trial.out + i * bytes,
                                                  bytes, NULL, &requests[i])
                                  : psm2_mq_irecv(queue, TAG, UINT64_MAX, 0, trial.in + i * bytes,
                                                  bytes, NULL, &requests[i]));
        for (size_t i = 0; i < window; i++)
            check(psm2_mq_wait(&requests[i], NULL));
        if (trial.rank == 0)
            receive(ACKNOWLEDGEMENT, NULL, 0);
        else
            check(psm2_mq_send(queue, other, 0, ACKNOWLEDGEMENT, NULL, 0));
    }
    if (trial.rank == 1)
        trial_expect(trial.in, trial.other, 0, window * bytes);
}

static void poll_endpoint(void)
{
    psm2_poll(endpoint);
}

static void settle(void)
{
    trial_meet_polling(poll_endpoint);
}

int main(int argc, char **argv)
{
    trial_require(argc == 2 + TRIAL_RANKS, "usage: psm2_bare FOLDER CPU CPU");
    struct {
        _Atomic psm2_epid_t ids[TRIAL_RANKS];
        _Atomic int connected;
    } *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    trial_require(shared != MAP_FAILED, "out of memory");
    psm2_uuid_t key;
    psm2_uuid_generate(key);
    pid_t child = fork();
    trial_require(child >= 0, "cannot fork");
    int rank = child == 0;
    prctl(PR_SET_PTRACER, rank == 0 ? child : getppid());

    int major = PSM2_VERNO_MAJOR;
    int minor = PSM2_VERNO_MINOR;
    psm2_epid_t id;
    psm2_error_t error;
    check(psm2_init(&major, &minor));
    check(psm2_ep_open(key, NULL, &endpoint, &id));
    check(psm2_mq_init(endpoint, PSM2_MQ_ORDERMASK_ALL, NULL, 0, &queue));
    shared->ids[rank] = id;
    while ((id = shared->ids[!rank]) == 0)
        usleep(100);
    check(psm2_ep_connect(endpoint, 1, &id, NULL, &error, &other, 0));
    for (shared->connected++; shared->connected < TRIAL_RANKS;)
        poll_endpoint();

    static const struct kernel kernels[] = {
        {"bare_latency", bare_latency}, {"bare_stream", bare_stream}, {NULL, NULL}};
    const struct kernel *const families[] = {kernels, NULL};
    trial_serve(argv[1], rank, (int)strtol(argv[2 + rank], NULL, 10), "Floor", families, settle);
    psm2_finalize();
    if (rank == 0)
        wait(NULL);
    return 0;
}

/* What two cores of this machine can do with no MPI in the way.
 * usage, by the driver: floors FOLDER CPU CPU */
#include "test/bench/trial.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SLOTS = 256, PIECE = 32 << 10, PIECES = 16 };

struct line {
    _Alignas(128) atomic_long value;
};

static struct {
    struct line word, consumed, filled, emptied;
    struct {
        _Alignas(64) atomic_long value;
    } ring[SLOTS];
    struct {
        char *out, *in;
    } buffers[TRIAL_RANKS];
    _Alignas(4096) char pieces[PIECES][PIECE];
    char from[TRIAL_MOST_BYTES], to[TRIAL_MOST_BYTES];
} * shared;

static pid_t other_process;

static void post(atomic_long *word, long value)
{
    atomic_store_explicit(word, value, memory_order_release);
}

static void await(atomic_long *word, long value)
{
    while (atomic_load_explicit(word, memory_order_acquire) < value) {
    }
}

/* The reply goes into the line that was just read. */
static void one_line(void)
{
    static long trips;
    trial.operations = 2;
    while (trial_step()) {
        trips++;
        if (trial.rank == 0) {
            post(&shared->word.value, 2 * trips);
            await(&shared->word.value, 2 * trips + 1);
        } else {
            await(&shared->word.value, 2 * trips);
            post(&shared->word.value, 2 * trips + 1);
        }
    }
}

/* Messages of one line each, through a ring. */
static void ring(void)
{
    static long sent;
    while (trial_step()) {
        atomic_long *slot = &shared->ring[++sent % SLOTS].value;
        bool checkpoint = sent % (SLOTS / 4) == 0;
        if (trial.rank == 0) {
            if (checkpoint)
                await(&shared->consumed.value, sent - SLOTS / 2);
            post(slot, sent);
        } else {
            await(slot, sent);
            if (checkpoint)
                post(&shared->consumed.value, sent);
        }
    }
}

/* Moves rank 0's `out` to rank 1's `in`, again and again. */
static void transfer(void (*move)(void))
{
    shared->buffers[trial.rank].out = trial.out;
    shared->buffers[trial.rank].in = trial.in;
    trial_fill(trial.out, trial.bytes);
    while (trial_step()) {
        move();
        trial_meet();
    }
    if (trial.rank == 1)
        trial_expect(trial.in, 0, 0, trial.bytes);
}

static void copy_across(size_t offset, size_t bytes)
{
    struct iovec from = {shared->buffers[0].out + offset, bytes};
    struct iovec to = {shared->buffers[1].in + offset, bytes};
    ssize_t moved = trial.rank == 0 ? process_vm_writev(other_process, &from, 1, &to, 1, 0)
                                    : process_vm_readv(other_process, &to, 1, &from, 1, 0);
    trial_require(moved == (ssize_t)bytes, "cannot copy across processes");
}

static void read_whole(void)
{
    if (trial.rank == 1)
        copy_across(0, trial.bytes);
}

static void copy_half(void)
{
    size_t half = trial.bytes / 2;
    copy_across(trial.rank * half, trial.rank == 0 ? half : trial.bytes - half);
}

static void copy_through_pieces(void)
{
    static long pieces;
    size_t most = trial.bytes < (size_t)PIECES * PIECE ? PIECE / 4 : PIECE;
    for (size_t at = 0; at < trial.bytes; at += most) {
        size_t bytes = trial.bytes - at < most ? trial.bytes - at : most;
        char *piece = shared->pieces[pieces++ % PIECES];
        if (trial.rank == 0) {
            await(&shared->emptied.value, pieces - PIECES);
            memcpy(piece, trial.out + at, bytes);
            post(&shared->filled.value, pieces);
        } else {
            await(&shared->filled.value, pieces);
            memcpy(trial.in + at, piece, bytes);
            post(&shared->emptied.value, pieces);
        }
    }
}

static void receiver_reads(void)
{
    transfer(read_whole);
}

static void both_copy(void)
{
    transfer(copy_half);
}

static void two_copies(void)
{
    transfer(copy_through_pieces);
}

/* Both sides of the copy are mapped by both processes, and each takes half. */
static void both_copy_mapped(void)
{
    size_t half = trial.bytes / 2;
    if (trial.rank == 0)
        trial_fill(shared->from, trial.bytes);
    while (trial_step()) {
        memcpy(shared->to + trial.rank * half, shared->from + trial.rank * half, half);
        trial_meet();
    }
    trial_expect(shared->to, 0, 0, 2 * half);
}

static const struct kernel floors[] = {
    {"one_line", one_line},
    {"ring", ring},
    {"receiver_reads", receiver_reads},
    {"both_copy", both_copy},
    {"two_copies", two_copies},
    {"both_copy_mapped", both_copy_mapped},
    {NULL, NULL},
};

int main(int argc, char **argv)
{
    trial_require(argc == 2 + TRIAL_RANKS, "usage: floors FOLDER CPU CPU");
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    trial_require(shared != MAP_FAILED, "out of memory");
    pid_t child = fork();
    trial_require(child >= 0, "cannot fork");
    int rank = child == 0;
    other_process = rank == 0 ? child : getppid();
    prctl(PR_SET_PTRACER, other_process);

    const struct kernel *const families[] = {floors, NULL};
    trial_serve(argv[1], rank, (int)strtol(argv[2 + rank], NULL, 10), "Floor", families,
                trial_meet);
    if (rank == 0)
        wait(NULL);
    return 0;
}

/* Fuzzes everything that parses a peer's bytes: records, lane states, frames and grants. Each case
 * runs an engine in a child, which may go on or end the job with a message, but nothing else. */
#include "runtime/job.h"
#include "test/harness/test.h"
#include "transports/engine/lock.h"
#include "transports/engine/paths.h"
#include "transports/engine/peer.h"
#include "transports/engine/progress.h"
#include "transports/engine/rails.h"
#include "transports/tcp/stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MESSAGES = 4, PAGE = 64 << 10, ROOM = 5 * PAGE, MOST_INPUT = 1 << 20, SURVIVED = 42 };

static const size_t lengths[MESSAGES] = {8, 1000, 132 << 10, 260 << 10};

struct engine {
    int wire;
    struct weft_op sends[MESSAGES], receives[MESSAGES];
};

/* Ends where an unmapped page starts, so that an overrun is a crash. */
static struct weft_buffer guarded_buffer(size_t bytes)
{
    char *pages =
        mmap(NULL, ROOM + 2 * (size_t)PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + PAGE, ROOM, PROT_READ | PROT_WRITE);
    return weft_plain_buffer(pages + PAGE + ROOM - bytes, bytes);
}

static void start_engine(struct engine *engine, int rank, bool sole)
{
    static const int node_of[] = {0, 1};
    static const struct weft_rail rail = {.name = "pair"};
    int ends[2];
    weft_job = (struct weft_job){
        .rank = rank, .size = 2, .node_count = 2, .node_of = node_of, .host = "here"};
    if (weft_progress_open() != WEFT_OK ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0)
        abort();
    weft_peers_open();
    weft_paths_progress = weft_tcp_streams_progress;
    static const struct weft_path path = {.name = "test"};
    weft_tcp_stream_start(ends[0], 1 - rank,
                          &(struct weft_link){.path = &path, .rail = &rail, .sole = sole});
    engine->wire = ends[1];
    for (int i = 0; i < MESSAGES; i++) {
        struct weft_buffer in = guarded_buffer(lengths[i]);
        struct weft_buffer out = guarded_buffer(lengths[i]);
        weft_recv_start(&engine->receives[i], (struct weft_envelope){0, 1 - rank, i}, &in);
        weft_send_start(&engine->sends[i], 1 - rank, (struct weft_envelope){0, rank, i}, 0, &out,
                        i == 0 ? WEFT_SEND_SYNCHRONOUS : 0);
    }
}

static bool is_finished(const struct engine *engine)
{
    for (int i = 0; i < MESSAGES; i++)
        if (!engine->sends[i].done || !engine->receives[i].done)
            return false;
    return weft_tcp_streams_idle();
}

struct recording {
    size_t bytes;
    uint8_t input[MOST_INPUT];
};

/* Joins the engine to another through `other`, and notes what it is sent. */
_Noreturn static void converse(int rank, bool sole, int other, struct recording *recording)
{
    static struct engine engine;
    static char output[MOST_INPUT];
    size_t fed = 0;
    size_t produced = 0;
    size_t passed_on = 0;
    alarm(60);
    start_engine(&engine, rank, sole);
    for (bool idle = false; !idle || !is_finished(&engine);) {
        weft_progress();
        ssize_t moved = read(other, recording->input + recording->bytes, 4096);
        recording->bytes += moved > 0 ? (size_t)moved : 0;
        moved = write(engine.wire, recording->input + fed, recording->bytes - fed);
        fed += moved > 0 ? (size_t)moved : 0;
        moved = read(engine.wire, output + produced, 4096);
        produced += moved > 0 ? (size_t)moved : 0;
        idle = moved < 0 && passed_on == produced;
        moved = write(other, output + passed_on, produced - passed_on);
        passed_on += moved > 0 ? (size_t)moved : 0;
    }
    _exit(SURVIVED);
}

static int status_of(pid_t child)
{
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void unmap_recordings(void *recordings)
{
    munmap(recordings, 2 * sizeof(struct recording));
}

static const struct recording *record_conversation(bool sole)
{
    struct recording *recordings = mmap(NULL, 2 * sizeof *recordings, PROT_READ | PROT_WRITE,
                                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    test_defer(unmap_recordings, recordings);
    int ends[2];
    pid_t children[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    for (int rank = 0; rank < 2; rank++)
        if ((children[rank] = fork()) == 0)
            converse(rank, sole, ends[rank], &recordings[rank]);
    CHECK_EQ(status_of(children[0]), SURVIVED);
    CHECK_EQ(status_of(children[1]), SURVIVED);
    close(ends[0]);
    close(ends[1]);
    return &recordings[0];
}

/* Exits with SURVIVED, or with one more if all its messages went through. */
_Noreturn static void replay(bool sole, const uint8_t *input, size_t bytes)
{
    static struct engine engine;
    static char discarded[1 << 16];
    alarm(60);
    start_engine(&engine, 0, sole);
    for (int quiet = 0; quiet < 20;) {
        ssize_t fed = send(engine.wire, input, bytes, MSG_NOSIGNAL);
        if (fed > 0) {
            input += fed;
            bytes -= (size_t)fed;
        }
        bool busy = weft_progress();
        busy |= read(engine.wire, discarded, sizeof discarded) > 0;
        quiet = busy || fed > 0 ? 0 : quiet + 1;
    }
    _exit(SURVIVED + is_finished(&engine));
}

static int outcome_of(bool sole, const uint8_t *input, size_t bytes, char *complaint, size_t room)
{
    int errors = memfd_create("errors", 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(errors, STDERR_FILENO);
        replay(sole, input, bytes);
    }
    int status = status_of(child);
    ssize_t length = pread(errors, complaint, room - 1, 0);
    complaint[length > 0 ? length : 0] = '\0';
    close(errors);
    return status;
}

/* Payload is most of the input and means nothing, so changes aim at the starts of records. */
static size_t find_records(const struct recording *recording, size_t *starts, size_t most)
{
    size_t count = 0;
    for (size_t at = 0; at < recording->bytes && count < most;) {
        struct weft_tcp_record record;
        memcpy(&record, recording->input + at, sizeof record);
        starts[count++] = at;
        size_t bytes = le32toh(record.bytes);
        at += sizeof record + (record.kind == WEFT_TCP_FRAME ? (bytes + 7) / 8 * 8 : bytes);
    }
    return count;
}

static void damage(uint8_t *record)
{
    uint8_t *field = record + 4 * test_random_below(20);
    switch (test_random_below(5)) {
    case 0:
        field[test_random_below(4)] ^= 1 << test_random_below(8);
        break;
    case 1:
        field[0] = (uint8_t)test_random_below(16);
        break;
    case 2:
        memset(field, test_random_below(2) != 0 ? 0xff : 0, 4 << test_random_below(2));
        break;
    case 3:
        record[sizeof(struct weft_tcp_record)] = (uint8_t)test_random_below(16); /* its kind */
        break;
    default:
        test_fill(field, 4, test_random());
    }
}

static void fuzz(bool sole)
{
    const struct recording *recording = record_conversation(sole);
    size_t starts[64];
    size_t records = find_records(recording, starts, 64);
    uint8_t *input = test_alloc(MOST_INPUT);
    char complaint[4096];
    CHECK_EQ(outcome_of(sole, recording->input, recording->bytes, complaint, sizeof complaint),
             SURVIVED + 1);

    long refused = 0;
    for (long round = 0; round < test_scale(50, 250, 10000); round++) {
        memcpy(input, recording->input, recording->bytes);
        for (uint64_t changes = 1 + test_random_below(3); changes > 0; changes--)
            damage(input + starts[test_random_below(records)]);
        int status = outcome_of(sole, input, recording->bytes, complaint, sizeof complaint);
        bool explained = status == 1 && strncmp(complaint, "weft: rank 0", 12) == 0;
        CHECK_MSG(explained || status == SURVIVED || status == SURVIVED + 1,
                  "round %ld ended with status %d: %s", round, status, complaint);
        refused += explained;
    }
    CHECK(refused > 0);
}

TEST(frames, fuzzed_on_a_sole_link)
{
    fuzz(true);
}

TEST(frames, fuzzed_on_a_link_with_failover)
{
    fuzz(false);
}

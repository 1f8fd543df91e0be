/* Text goes out as it comes, so a prompt appears at once. A source that leaves a line open owns
 * the file, and the others wait until it ends the line or they have waited too long. */
#include "runtime/list.h"
#include "tools/mpirun/root.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATIENCE_MS = 3000, MOST_HELD_BYTES = 256 << 20 };

/* One stream of one rank. */
struct source {
    struct buffer held;
    struct weft_list queue; /* in the sink's, while it holds text */
    bool has_ended;
};

struct sink {
    struct watch watch;
    bool is_regular_file;
    struct buffer unwritten;
    struct source *owner;
    struct weft_list queue;
    size_t held_bytes;
    struct timer patience;
};

static struct sink sinks[2];
static struct sink *sink_of[2]; /* the same one, if stdout and stderr are the same file */
static struct source *sources;
static size_t *owed; /* by host: bytes received, and not yet answered by NOTE_OUTPUT_TAKEN */
static bool is_in_debt;

static bool is_backed_up(void)
{
    return sinks[0].unwritten.bytes + sinks[1].unwritten.bytes > STREAM_WINDOW_BYTES;
}

static void pay(int host)
{
    size_t bytes = owed[host];
    if (bytes < STREAM_PIPE_BYTES)
        return;
    owed[host] = 0;
    tree_send_down(
        &(struct note){.kind = NOTE_OUTPUT_TAKEN, .subject = host, .number = (int)bytes});
}

/* Others share the descriptor, so it must stay blocking: write only what poll promises room for. */
static void write_out(struct watch *watch)
{
    struct sink *sink = weft_container_of(watch, struct sink, watch);
    while (sink->unwritten.bytes > 0 && watch->fd >= 0 &&
           (sink->is_regular_file || poll(&(struct pollfd){watch->fd, POLLOUT, 0}, 1, 0) > 0)) {
        if (buffer_write(&sink->unwritten, watch->fd,
                         sink->is_regular_file ? SIZE_MAX : PIPE_BUF) >= 0)
            continue;
        if (errno == EAGAIN)
            break;
        watch->fd = -1;
        if (errno == EPIPE)
            tree_send_up(&(struct note){.kind = NOTE_FAILED, .number = 128 + SIGPIPE});
        else
            tree_tell(NOTE_FAILED, 0, 1, "mpirun: cannot write the job's output: %m.");
    }
    if (watch->fd < 0)
        buffer_free(&sink->unwritten);
    watch->events = sink->unwritten.bytes > 0 ? POLLOUT : 0;
    if (is_in_debt && !is_backed_up()) {
        is_in_debt = false;
        for (int host = 0; host < plan.hosts.count; host++)
            pay(host);
    }
}

static void break_line(struct sink *sink)
{
    if (sink->owner)
        buffer_add(&sink->unwritten, "\n", 1);
    sink->owner = NULL;
}

/* Moves the source's whole lines to the file, or if it has none, the start of one. */
static void take_turn(struct sink *sink, struct source *source)
{
    struct buffer *held = &source->held;
    const char *last_end = memrchr(held->data, '\n', held->bytes);
    size_t bytes = last_end ? (size_t)(last_end + 1 - held->data) : held->bytes;
    for (size_t at = 0, length = bytes; at < bytes; at += length) {
        if (options.tags_output && last_end)
            length =
                (size_t)((char *)memchr(held->data + at, '\n', bytes - at) + 1 - held->data) - at;
        if (options.tags_output && (at > 0 || sink->owner != source))
            buffer_print(&sink->unwritten, "[%d] ", (int)((source - sources) / 2));
        buffer_add(&sink->unwritten, held->data + at, length);
    }
    sink->owner = last_end ? NULL : source;
    if (last_end)
        sink->patience.due = 0;
    sink->held_bytes -= bytes;
    buffer_drop(held, bytes);
    weft_list_remove(&source->queue);
    if (held->bytes > 0)
        weft_list_append(&sink->queue, &source->queue);
    else
        buffer_free(held);
}

static void lose_patience(struct timer *timer);

static void take_turns(struct sink *sink)
{
    while (!weft_list_is_empty(&sink->queue)) {
        if (sink->owner && sink->owner->held.bytes == 0) {
            if (!sink->owner->has_ended && sink->held_bytes < MOST_HELD_BYTES) {
                if (!sink->patience.due)
                    loop_after(&sink->patience, PATIENCE_MS, lose_patience);
                break;
            }
            break_line(sink);
        }
        take_turn(sink, sink->owner ? sink->owner
                                    : weft_container_of(sink->queue.next, struct source, queue));
    }
    write_out(&sink->watch);
}

static void lose_patience(struct timer *timer)
{
    struct sink *sink = weft_container_of(timer, struct sink, patience);
    if (sink->unwritten.bytes == 0 && !is_in_debt && !weft_list_is_empty(&sink->queue))
        break_line(sink); /* otherwise it is the reader who is slow */
    take_turns(sink);
}

void output_add(const struct note *note)
{
    struct sink *sink = sink_of[note->number];
    struct source *source = &sources[2 * note->subject + note->number];
    source->has_ended = note->bytes == 0;
    if (note->bytes > 0 && source->held.bytes == 0)
        weft_list_append(&sink->queue, &source->queue);
    buffer_add(&source->held, note->data, note->bytes);
    sink->held_bytes += note->bytes;
    take_turns(sink);

    int host = plan.host_of[note->subject];
    owed[host] += note->bytes;
    if (is_backed_up())
        is_in_debt = true;
    else
        pay(host);
}

void output_say(const char *text)
{
    struct sink *sink = sink_of[1];
    break_line(sink);
    source_lines_print(&sink->unwritten, text);
    take_turns(sink);
}

void output_end(void)
{
    for (int i = 0; i < 2 * plan.size; i++)
        sources[i].has_ended = true;
    take_turns(sink_of[0]);
    take_turns(sink_of[1]);
}

bool output_is_written(void)
{
    return sinks[0].unwritten.bytes + sinks[1].unwritten.bytes == 0;
}

void output_start(void)
{
    sources = weft_alloc_zeroed(2 * (size_t)plan.size, sizeof *sources);
    owed = weft_alloc_zeroed((size_t)plan.hosts.count, sizeof *owed);
    struct stat files[2] = {0};
    for (int i = 0; i < 2; i++) {
        fstat(STDOUT_FILENO + i, &files[i]);
        sinks[i].is_regular_file = S_ISREG(files[i].st_mode);
        weft_list_init(&sinks[i].queue);
        loop_watch(&sinks[i].watch, STDOUT_FILENO + i, 0, write_out);
    }
    sink_of[0] = &sinks[0];
    sink_of[1] = &sinks[files[0].st_dev != files[1].st_dev || files[0].st_ino != files[1].st_ino];
}

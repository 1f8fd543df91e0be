/* The pipes between this host's ranks and the tree. */
#include "tools/mpirun/rank.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static long allowance = STREAM_WINDOW_BYTES;
static int open_count;
static struct watch input = {.fd = -1};
static struct buffer unread_input;

void streams_allow(long bytes)
{
    bool was_open = allowance > 0;
    allowance += bytes;
    if (was_open != (allowance > 0))
        for (struct rank *rank = ranks; rank < ranks + rank_count; rank++)
            rank->streams[0].watch.events = rank->streams[1].watch.events = was_open ? 0 : POLLIN;
}

static void end_stream(struct stream *stream)
{
    loop_close(&stream->watch);
    open_count--;
    tree_send_up(&(struct note){NOTE_OUTPUT, stream->rank, stream->number, NULL, 0});
}

/* Returns whether there may be more. */
static bool pass_on(struct stream *stream)
{
    static char data[STREAM_PIPE_BYTES];
    ssize_t got = read(stream->watch.fd, data, sizeof data);
    if (got > 0) {
        streams_allow(-got);
        tree_send_up(&(struct note){NOTE_OUTPUT, stream->rank, stream->number, data, (size_t)got});
    } else if (got == 0 || errno != EAGAIN) {
        end_stream(stream);
    }
    return got > 0;
}

static void read_output(struct watch *watch)
{
    pass_on(weft_container_of(watch, struct stream, watch));
}

void streams_open_output(struct rank *rank, int out_fd, int err_fd)
{
    for (int number = 0; number < 2; number++) {
        int fd = number == 0 ? out_fd : err_fd;
        fcntl(fd, F_SETFL, O_NONBLOCK);
        rank->streams[number] = (struct stream){.rank = rank->number, .number = number};
        loop_watch(&rank->streams[number].watch, fd, POLLIN, read_output);
        open_count++;
    }
}

bool streams_have_ended(void)
{
    return open_count == 0;
}

void streams_finish(void)
{
    enum { READS_OF_LARGEST_PIPE = 16 };
    for (struct rank *rank = ranks; rank < ranks + rank_count; rank++) {
        for (struct stream *stream = rank->streams; stream < rank->streams + 2; stream++) {
            for (int i = 0; i < READS_OF_LARGEST_PIPE && stream->watch.fd >= 0 && pass_on(stream);)
                i++;
            if (stream->watch.fd >= 0)
                end_stream(stream);
        }
    }
}

static void write_input(struct watch *watch)
{
    if (buffer_write(&unread_input, watch->fd, SIZE_MAX) < 0 && errno != EAGAIN) {
        loop_close(watch);
    } else if (unread_input.bytes == 0) {
        watch->events = 0;
        tree_send_up(&(struct note){.kind = NOTE_INPUT_TAKEN});
    }
}

void streams_open_input(int fd)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    loop_watch(&input, fd, 0, write_input);
}

void streams_feed(const char *data, size_t bytes)
{
    buffer_add(&unread_input, data, bytes);
    input.events = POLLOUT;
    if (bytes == 0)
        loop_close(&input);
}

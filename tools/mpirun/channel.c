#include "tools/mpirun/channel.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>

#define GREETING_START "\nweft agent "
static const char greeting[] = GREETING_START PACKAGE_VERSION "\n";

/* Little-endian. Data follows, and then a newline, since srun passes on only whole lines. */
struct header {
    uint32_t kind, subject, number, bytes;
};

void channel_flush(struct watch *writer)
{
    struct channel *channel = weft_container_of(writer, struct channel, writer);
    if (!channel->is_greeted)
        return;
    if (buffer_write(&channel->outgoing, writer->fd, SIZE_MAX) < 0 && errno != EAGAIN) {
        loop_close(writer); /* the reader learns why */
        buffer_free(&channel->outgoing);
    }
    writer->events = channel->outgoing.bytes > 0 ? POLLOUT : 0;
}

static const char *find_greeting(struct channel *channel)
{
    struct buffer *in = &channel->incoming;
    const size_t start_bytes = sizeof GREETING_START - 1;
    const char *found = memmem(in->data, in->bytes, GREETING_START, start_bytes);
    if (!found) {
        buffer_drop(in, in->bytes - weft_min(in->bytes, start_bytes));
        return NULL;
    }
    buffer_drop(in, (size_t)(found - in->data));
    if (memcmp(in->data, greeting, weft_min(in->bytes, sizeof greeting - 1)) != 0)
        return "it has another version of Weft than " PACKAGE_VERSION;
    if (in->bytes >= sizeof greeting - 1) {
        buffer_drop(in, sizeof greeting - 1);
        channel->is_greeted = true;
        channel_flush(&channel->writer);
    }
    return NULL;
}

static const char *deliver(struct channel *channel)
{
    struct buffer *in = &channel->incoming;
    struct header header;
    while (channel->reader.fd >= 0 && in->bytes >= sizeof header) {
        memcpy(&header, in->data, sizeof header);
        size_t bytes = le32toh(header.bytes);
        bool is_whole = in->bytes > sizeof header + bytes;
        if (le32toh(header.kind) >= NOTE_KINDS ||
            (is_whole && in->data[sizeof header + bytes] != '\n'))
            return "something else wrote on the connection to it";
        if (!is_whole)
            break;
        channel->receive(channel, &(struct note){le32toh(header.kind), (int)le32toh(header.subject),
                                                 (int)le32toh(header.number),
                                                 in->data + sizeof header, bytes});
        buffer_drop(in, sizeof header + bytes + 1);
    }
    return NULL;
}

static void read_more(struct watch *reader)
{
    struct channel *channel = weft_container_of(reader, struct channel, reader);
    ssize_t got = buffer_read(&channel->incoming, reader->fd);
    if (got < 0 && errno == EAGAIN)
        return;
    const char *fault = channel->is_greeted ? NULL : find_greeting(channel);
    if (channel->is_greeted) {
        channel->silent_seconds = 0;
        fault = deliver(channel);
    }
    if (got <= 0 || fault) {
        channel_close(channel);
        channel->closed(channel, fault);
    }
}

void channel_open(struct channel *channel, int read_fd, int write_fd)
{
    fcntl(read_fd, F_SETFL, O_NONBLOCK);
    fcntl(write_fd, F_SETFL, O_NONBLOCK);
    loop_watch(&channel->reader, read_fd, POLLIN, read_more);
    loop_watch(&channel->writer, write_fd, 0, channel_flush);
    if (channel->is_greeted) {
        buffer_add(&channel->outgoing, greeting, sizeof greeting - 1);
        channel_flush(&channel->writer);
    }
}

void channel_send(struct channel *channel, const struct note *note)
{
    if (channel->writer.fd < 0)
        return;
    struct header header = {htole32(note->kind), htole32((uint32_t)note->subject),
                            htole32((uint32_t)note->number), htole32((uint32_t)note->bytes)};
    buffer_add(&channel->outgoing, &header, sizeof header);
    buffer_add(&channel->outgoing, note->data, note->bytes);
    buffer_add(&channel->outgoing, "\n", 1);
    channel->writer.events = channel->is_greeted ? POLLOUT : 0;
}

void channel_close(struct channel *channel)
{
    loop_close(&channel->reader);
    loop_close(&channel->writer);
    buffer_free(&channel->outgoing);
}

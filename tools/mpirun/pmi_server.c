/* Answers the PMI-1 requests of this host's ranks. */
#include "runtime/mpirun.h"
#include "runtime/pmi_wire.h"
#include "tools/mpirun/rank.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static struct weft_table values;
static struct buffer fresh_values; /* put since the last fence */
static int waiting_count;

/* A rank has at most one request open, so its socket has room. */
WEFT_PRINTF(2) static void reply(const struct rank *rank, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = weft_format_list(format, arguments);
    va_end(arguments);
    send(rank->pmi.fd, line, strlen(line), MSG_DONTWAIT | MSG_NOSIGNAL);
    free(line);
}

static void arrive_at_fence(struct rank *rank)
{
    if (rank->is_at_fence)
        return;
    rank->is_at_fence = true;
    if (waiting_count++ == 0)
        tree_send_up(&(struct note){.kind = NOTE_WAITING, .subject = rank->number});
    if (waiting_count == rank_count) {
        struct buffer sent = fresh_values;
        fresh_values = (struct buffer){0};
        tree_send_up(&(struct note){NOTE_FENCE, rank->number, 0, sent.data, sent.bytes});
        buffer_free(&sent);
    }
}

void pmi_server_release(const char *data, size_t bytes)
{
    for (const char *name = data; rank_count > 0 && name < data + bytes;) {
        const char *value = name + strlen(name) + 1;
        struct weft_table_row *row = weft_table_row(&values, name);
        free(row->value);
        row->value = weft_copy(value, strlen(value));
        name = value + strlen(value) + 1;
    }
    waiting_count = 0;
    for (struct rank *rank = ranks; rank < ranks + rank_count; rank++) {
        rank->is_at_fence = false;
        reply(rank, "cmd=barrier_out rc=0\n");
    }
}

void pmi_server_ask(int round, bool wants_details)
{
    for (const struct rank *rank = ranks; rank < ranks + rank_count; rank++) {
        /* Questions must not fill the socket of a rank that computes for long. */
        int unread = 0;
        if (rank->is_at_fence)
            tree_tell(NOTE_ANSWER, rank->number, round,
                      "0 0 0 %d\nwaiting for all ranks to come to MPI_Init or MPI_Finalize",
                      WEFT_NO_PEER);
        else if (rank->stage == INITIALIZED && ioctl(rank->pmi.fd, SIOCOUTQ, &unread) == 0 &&
                 unread <= (wants_details ? 32768 : 0))
            reply(rank, "cmd=weft_question round=%d details=%d\n", round, wants_details);
    }
}

static void refuse(struct rank *rank, const char *what)
{
    loop_close(&rank->pmi);
    rank->has_failed = true;
    tree_tell(NOTE_FAILED, rank->number, 1,
              "mpirun: %s sent %s on the descriptor that PMI_FD names.\n"
              "If the program was built for another MPI, build it with Weft's mpicc.",
              rank->name, what);
}

static void serve(struct rank *rank, const struct weft_pmi_line *line, pid_t sender)
{
    const char *command = weft_pmi_text(line, "cmd");
    const char *key = weft_pmi_text(line, "key");
    int number = (int)weft_pmi_number(line, "number", 0); /* these two are in what Weft adds */
    char *text = weft_pmi_decode_text(line);
    if (strcmp(command, "get") == 0) {
        const char *value = weft_table_row(&values, key)->value;
        reply(rank, value ? "cmd=get_result rc=0 value=%s\n" : "cmd=get_result rc=1 msg=%s\n",
              value ? value : "absent");
    } else if (strcmp(command, "put") == 0) {
        const char *value = weft_pmi_text(line, "value");
        buffer_add(&fresh_values, key, strlen(key) + 1);
        buffer_add(&fresh_values, value, strlen(value) + 1);
        reply(rank, "cmd=put_result rc=0\n");
    } else if (strcmp(command, "barrier_in") == 0) {
        arrive_at_fence(rank);
    } else if (strcmp(command, "init") == 0) {
        rank->stage = INITIALIZED;
        rank->program = sender;
        reply(rank, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0 weft_agent=%d\n",
              getpid());
    } else if (strcmp(command, "get_appnum") == 0) {
        reply(rank, "cmd=appnum rc=0 appnum=%d\n", plan_program_of(rank->number));
    } else if (strcmp(command, "get_my_kvsname") == 0) {
        reply(rank, "cmd=my_kvsname rc=0 kvsname=weft\n");
    } else if (strcmp(command, "get_maxes") == 0) {
        reply(rank, "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024\n");
    } else if (strcmp(command, "get_universe_size") == 0) {
        reply(rank, "cmd=universe_size rc=0 size=%d\n", plan.size);
    } else if (strcmp(command, "finalize") == 0) {
        rank->stage = FINALIZED;
        reply(rank, "cmd=finalize_ack rc=0\n");
    } else if (strcmp(command, "abort") == 0) {
        long code = weft_pmi_number(line, "exitcode", 1);
        rank->has_failed = true;
        tree_tell(NOTE_FAILED, rank->number, (code & 0xff) ? (int)(code & 0xff) : 1,
                  "mpirun: %s aborted the job with code %ld.", rank->name, code);
    } else if (strcmp(command, "weft_die") == 0) {
        rank->has_failed = true;
        tree_tell(NOTE_FAILED, rank->number, number & 0xff, "%s", text);
    } else if (strcmp(command, "weft_warn") == 0) {
        tree_tell(NOTE_WARNING, rank->number, number, "%s", text);
    } else if (strcmp(command, "weft_answer") == 0) {
        tree_tell(NOTE_ANSWER, rank->number, number, "%s", text);
    } else if (strcmp(command, "weft_crash") == 0) {
        free(rank->crash);
        rank->crash = weft_format("\n%s", text);
        rank->crash_signal = number;
    } else if (strcmp(command, "weft_remove") == 0) {
        leftovers_add_pattern(text);
    } else {
        refuse(rank, "something that is not a PMI-1 request");
    }
    free(text);
}

/* Like read(2), and learns which process wrote. */
static ssize_t receive(struct rank *rank, pid_t *sender)
{
    char data[WEFT_PMI_LINE_BYTES];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr message = {.msg_iov = &(struct iovec){data, sizeof data},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(rank->pmi.fd, &message, MSG_DONTWAIT);
    if (got <= 0)
        return got;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    struct ucred credentials = {0};
    if (header && header->cmsg_type == SCM_CREDENTIALS)
        memcpy(&credentials, CMSG_DATA(header), sizeof credentials);
    *sender = credentials.pid;
    buffer_add(&rank->requests, data, (size_t)got);
    return got;
}

/* Returns whether there may be more. */
static bool serve_some(struct rank *rank)
{
    pid_t sender = 0;
    ssize_t got = receive(rank, &sender);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        loop_close(&rank->pmi);
    struct buffer *in = &rank->requests;
    for (char *end; rank->pmi.fd >= 0 && in->bytes && (end = memchr(in->data, '\n', in->bytes));) {
        struct weft_pmi_line line;
        *end = '\0';
        weft_pmi_parse(in->data, &line);
        serve(rank, &line, sender);
        buffer_drop(in, (size_t)(end + 1 - in->data));
    }
    if (rank->pmi.fd >= 0 && in->bytes >= WEFT_PMI_LINE_BYTES)
        refuse(rank, "too long a line");
    return got > 0 && rank->pmi.fd >= 0;
}

static void read_requests(struct watch *watch)
{
    serve_some(weft_container_of(watch, struct rank, pmi));
}

void pmi_server_open(struct rank *rank, int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    loop_watch(&rank->pmi, fd, POLLIN, read_requests);
}

void pmi_server_close(struct rank *rank)
{
    /* A process that the rank left behind cannot add to what is there. */
    shutdown(rank->pmi.fd, SHUT_RD);
    while (rank->pmi.fd >= 0 && serve_some(rank))
        continue;
    loop_close(&rank->pmi);
}

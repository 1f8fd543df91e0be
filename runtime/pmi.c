/* The client of the PMI-1 wire protocol: Weft's mpirun, Hydra, Flux and srun --mpi=pmi2. */
#include "runtime/bootstrap.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/mpirun.h"
#include "runtime/pmi_wire.h"
#include "runtime/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* A value travels in pieces, each "+HEX" or, for the last, ".HEX". With the longest names, a put
 * stays under the 1024 bytes that Slurm reads. */
enum { PIECE_BYTES = 320, SPACE_NAME_BYTES = 256 };

static int channel = -1;
static bool is_weft_mpirun;
static char space[SPACE_NAME_BYTES];
static struct weft_pmi_line reply;
static char unread[WEFT_PMI_LINE_BYTES];
static size_t unread_start, unread_end;

static bool send_line(const char *line, size_t bytes)
{
    while (bytes > 0) {
        ssize_t sent = send(channel, line, bytes, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        line += sent > 0 ? sent : 0;
        bytes -= sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

/* Makes the next line the `reply`; false unless all of it has been read. */
static bool take_line(void)
{
    char *line = unread + unread_start;
    char *end = memchr(line, '\n', unread_end - unread_start);
    if (!end)
        return false;
    *end = '\0';
    unread_start = (size_t)(end + 1 - unread);
    weft_pmi_parse(line, &reply);
    return true;
}

static weft_status read_more(int flags)
{
    unread_end -= unread_start;
    memmove(unread, unread + unread_start, unread_end);
    unread_start = 0;
    if (unread_end == sizeof unread)
        return weft_fail(WEFT_FAILED, "the launcher sent a line of over %zu bytes.", unread_end);
    ssize_t got = recv(channel, unread + unread_end, sizeof unread - unread_end, flags);
    if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN))
        return weft_fail(WEFT_FAILED, "the launcher has gone.");
    if (got < 0 && errno == EAGAIN && flags == 0) /* a launcher's non-blocking socket */
        poll(&(struct pollfd){channel, POLLIN, 0}, 1, -1);
    unread_end += got > 0 ? (size_t)got : 0;
    return WEFT_OK;
}

/* Fills in `reply`. WEFT_ABSENT if the launcher answers with an error. */
WEFT_PRINTF(2) static weft_status request(const char *answer, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (bytes >= sizeof line)
        return weft_fail(WEFT_FAILED, "a request is too long for the launcher: %.80s", line);
    if (!send_line(line, bytes))
        return weft_fail(WEFT_FAILED, "cannot reach the launcher: %m.");
    do { /* A rank that is here is not blocked on a message, so a question may go unanswered. */
        while (!take_line())
            if (read_more(0) != WEFT_OK)
                return WEFT_FAILED;
    } while (strcmp(weft_pmi_text(&reply, "cmd"), "weft_question") == 0);
    if (strcmp(weft_pmi_text(&reply, "cmd"), answer) != 0)
        return weft_fail(WEFT_FAILED, "the launcher answered '%s' where PMI-1 has '%s'.",
                         weft_pmi_text(&reply, "cmd"), answer);
    if (weft_pmi_number(&reply, "rc", 0) != 0)
        return weft_fail(WEFT_ABSENT, "the launcher refused %.*s.", (int)strcspn(line, "\n"), line);
    return WEFT_OK;
}

static bool read_variable(const char *name, long least, long most, int *value)
{
    const char *text = getenv(name);
    long number = 0;
    if (!text || !weft_parse_number(text, least, most, &number))
        return false;
    *value = (int)number;
    return true;
}

static weft_status join(void)
{
    if (!read_variable("PMI_FD", 0, INT_MAX, &channel) ||
        !read_variable("PMI_SIZE", 1, INT_MAX, &weft_job.size) ||
        !read_variable("PMI_RANK", 0, weft_job.size - 1, &weft_job.rank))
        return weft_fail(WEFT_FAILED, "the launcher did not set PMI_FD, PMI_SIZE and PMI_RANK.\n"
                                      "If it is MPICH's mpiexec, leave out -pmi-port.");
    if (fcntl(channel, F_SETFD, FD_CLOEXEC) != 0)
        return weft_fail(WEFT_FAILED,
                         "descriptor %d, which leads to the launcher, is closed.\n"
                         "A script that starts this program must leave $PMI_FD open.",
                         channel);
    /* An MPI program that this one starts is a job of its own. */
    unsetenv("PMI_FD");

    if (request("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n") != WEFT_OK)
        return WEFT_FAILED;
    long agent = weft_pmi_number(&reply, "weft_agent", 0);
    is_weft_mpirun = agent > 0;
    if (is_weft_mpirun)
        weft_job.launcher = (pid_t)agent;
    if (request("appnum", "cmd=get_appnum\n") != WEFT_OK)
        return WEFT_FAILED;
    long application = weft_pmi_number(&reply, "appnum", 0);
    weft_job.application = application > 0 ? (int)application : 0;
    if (request("my_kvsname", "cmd=get_my_kvsname\n") != WEFT_OK)
        return WEFT_FAILED;
    (void)snprintf(space, sizeof space, "%s", weft_pmi_text(&reply, "kvsname"));
    return WEFT_OK;
}

static weft_status publish(const char *key, const void *value, size_t bytes)
{
    for (size_t at = 0; at == 0 || at < bytes; at += PIECE_BYTES) {
        char digits[2 * PIECE_BYTES + 1] = "";
        if (bytes > 0)
            weft_hex_encode(digits, (const char *)value + at, weft_min(bytes - at, PIECE_BYTES));
        if (request("put_result", "cmd=put kvsname=%s key=%s-%d-%zu value=%c%s\n", space, key,
                    weft_job.rank, at, bytes - at > PIECE_BYTES ? '+' : '.', digits) != WEFT_OK)
            return WEFT_FAILED;
    }
    return WEFT_OK;
}

static weft_status fence(void)
{
    return request("barrier_out", "cmd=barrier_in\n") == WEFT_OK ? WEFT_OK : WEFT_FAILED;
}

/* Appends the next piece; WEFT_AGAIN if more follow. */
static weft_status fetch_piece(int rank, const char *key, char **value, size_t *bytes)
{
    weft_status status =
        request("get_result", "cmd=get kvsname=%s key=%s-%d-%zu\n", space, key, rank, *bytes);
    if (status == WEFT_ABSENT)
        return weft_fail(WEFT_ABSENT, "rank %d published no %s", rank, key);
    if (status != WEFT_OK)
        return status;
    const char *piece = weft_pmi_text(&reply, "value");
    size_t count = strlen(piece) / 2;
    bool is_last = piece[0] == '.';
    *value = weft_realloc(*value, *bytes + count + 1, 1);
    if (!(is_last || (piece[0] == '+' && count == PIECE_BYTES)) ||
        !weft_hex_decode(*value + *bytes, piece + 1, count))
        return weft_fail(WEFT_FAILED, "the launcher damaged the %s of rank %d.", key, rank);
    *bytes += count;
    (*value)[*bytes] = '\0';
    return is_last ? WEFT_OK : WEFT_AGAIN;
}

static weft_status fetch(int rank, const char *key, void **value, size_t *bytes)
{
    char *whole = NULL;
    weft_status status = WEFT_AGAIN;
    *bytes = 0;
    while (status == WEFT_AGAIN)
        status = fetch_piece(rank, key, &whole, bytes);
    if (status == WEFT_OK)
        *value = whole;
    else
        free(whole);
    return status;
}

static void abort_job(int status)
{
    char line[64];
    send_line(line, (size_t)snprintf(line, sizeof line, "cmd=abort exitcode=%d\n", status));
}

static void leave(void)
{
    request("finalize_ack", "cmd=finalize\n");
    unread_start = unread_end = 0;
    if (!is_weft_mpirun) /* which still takes messages */
        close(channel);
}

const struct weft_bootstrap weft_bootstrap_pmi = {join, publish, fence, fetch, abort_job, leave};

bool weft_mpirun_tell(const char *command, long number, const char *text)
{
    const char *job = channel < 0 ? getenv("PMI_JOBID") : NULL;
    if (job && strncmp(job, WEFT_JOB_ID_START, strlen(WEFT_JOB_ID_START)) == 0)
        is_weft_mpirun = read_variable("PMI_FD", 0, INT_MAX, &channel);
    if (!is_weft_mpirun)
        return false;
    char line[WEFT_PMI_LINE_BYTES];
    return send_line(line, weft_pmi_compose(line, command, number, text));
}

int weft_mpirun_descriptor(void)
{
    return is_weft_mpirun ? channel : -1;
}

bool weft_mpirun_take_question(struct weft_question *question)
{
    if (read_more(MSG_DONTWAIT) != WEFT_OK)
        weft_die(1, "%s", weft_reason());
    bool found = false;
    for (; take_line(); found = true)
        *question = (struct weft_question){(int)weft_pmi_number(&reply, "round", 0),
                                           weft_pmi_number(&reply, "details", 0) != 0};
    return found;
}

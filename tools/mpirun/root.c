#include "tools/mpirun/root.h"

#include "runtime/clock.h"
#include "tools/mpirun/loop.h"
#include "tools/mpirun/options.h"
#include "tools/mpirun/output.h"
#include "tools/mpirun/process.h"
#include "tools/mpirun/source_lines.h"
#include "tools/mpirun/streams.h"
#include "tools/mpirun/tree.h"
#include "tools/mpirun/whereabouts.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    DESERTION_GRACE_MS = 1000, /* for the output of the other ranks */
    SIGNAL_GRACE_MS = 5000,    /* for the ranks' handlers of SIGINT and SIGTERM */
    ECHO_NS = 300000000,       /* timeout(1) and shells may send one signal twice */
    LAST_OUTPUT_MS = 1000,     /* for a reader, once the user has asked for the end */
    TIMEOUT_STATUS = 124       /* as timeout(1) has it */
};

/* The first thing that went wrong. */
static struct {
    bool is_given, ends_job;
    int status;
    char *message;
} verdict;

static bool is_in_a_hurry;
static uint64_t interrupted_at;
static struct timer grace;
static struct watch input;

static void say(const char *text)
{
    char *resolved = source_lines_resolve(text);
    output_say(resolved);
    free(resolved);
}

static void send_to_all(enum note_kind kind, int number)
{
    tree_send_down(&(struct note){.kind = kind, .subject = EVERY_HOST, .number = number});
}

static void terminate_ranks(struct timer *timer)
{
    (void)timer;
    send_to_all(NOTE_END, SIGTERM);
}

static void kill_ranks(struct timer *timer)
{
    (void)timer;
    send_to_all(NOTE_END, SIGKILL);
}

/* Takes the message. Returns whether this is the first reason to end the job. */
static bool give_verdict(int status, char *message, bool ends_job)
{
    if (verdict.ends_job || (verdict.is_given && !ends_job)) {
        free(message);
        return false;
    }
    free(verdict.message);
    verdict.is_given = true;
    verdict.ends_job = ends_job;
    verdict.status = status;
    verdict.message = message;
    return ends_job;
}

static void fail(int status, char *message)
{
    if (give_verdict(status, message, true))
        terminate_ranks(NULL);
}

static void output_broke(void)
{
    if (errno == EPIPE)
        fail(128 + SIGPIPE, NULL);
    else
        fail(1, weft_format("mpirun: cannot write the job's output: %m."));
}

static void end_for_timeout(char *report)
{
    fail(TIMEOUT_STATUS,
         weft_format("mpirun: the job has reached its --timeout of %ld s. Its ranks were here:%s",
                     options.timeout_seconds, report));
    free(report);
}

static void time_out(struct timer *timer)
{
    (void)timer;
    is_in_a_hurry = true;
    whereabouts_survey(end_for_timeout);
}

static void end_for_deadlock(char *report)
{
    fail(1,
         weft_format("mpirun: deadlock: every rank waits in MPI, and no message is on its way.%s",
                     report));
    free(report);
}

static void show_whereabouts(char *report)
{
    char *text = weft_format("mpirun: the job goes on. Its ranks are here:%s", report);
    say(text);
    free(text);
    free(report);
}

static void resume_input(struct timer *timer)
{
    (void)timer;
    input.events = POLLIN;
}

static void read_input(struct watch *watch)
{
    static char data[STREAM_PIPE_BYTES];
    static struct timer retry;
    watch->events = 0;
    ssize_t got = read(watch->fd, data, sizeof data);
    /* A terminal refuses a job in the background, which may yet come to the front. */
    if (got < 0 && (errno == EAGAIN || (errno == EIO && tcgetpgrp(watch->fd) > 0)))
        loop_after(&retry, 200, resume_input);
    else
        tree_send_down(
            &(struct note){NOTE_INPUT, plan.host_of[0], 0, data, got > 0 ? (size_t)got : 0});
}

static void warn_once(const struct note *note)
{
    static struct weft_table shown;
    char *text = weft_copy(note->data, note->bytes);
    const char *start = text + weft_min((size_t)note->number, note->bytes);
    char *first_line = weft_copy(start, strcspn(start, "\n"));
    if (!weft_table_get(&shown, first_line, NULL)) {
        weft_table_set(&shown, first_line, "", 0);
        output_say(text);
    }
    free(first_line);
    free(text);
}

static void keep_fence(const struct note *note)
{
    static struct buffer values;
    static int arrived_hosts;
    static int waiting_rank = -1, ended_rank = -1;
    if (note->kind == NOTE_WAITING)
        waiting_rank = note->subject;
    if (note->kind == NOTE_ENDED && ended_rank < 0)
        ended_rank = note->subject;
    if (waiting_rank >= 0 && ended_rank >= 0 && !verdict.ends_job) {
        char *message = weft_format(
            "mpirun: rank %d on %s exited without calling MPI_Init, where rank %d waits for it.",
            ended_rank, plan_host_name(ended_rank), waiting_rank);
        if (give_verdict(1, message, true))
            loop_after(&grace, DESERTION_GRACE_MS, terminate_ranks);
    }
    if (note->kind != NOTE_FENCE)
        return;
    buffer_add(&values, note->data, note->bytes);
    if (++arrived_hosts < plan.hosts.count - (rank_count == 0))
        return;
    arrived_hosts = 0;
    waiting_rank = -1;
    tree_send_down(&(struct note){NOTE_RELEASE, EVERY_HOST, 0, buffer_text(&values), values.bytes});
    buffer_free(&values);
}

void root_receive(const struct note *note)
{
    if (note->subject < 0 || note->subject >= plan.size)
        return;
    switch (note->kind) {
    case NOTE_OUTPUT:
        output_add(note);
        break;
    case NOTE_INPUT_TAKEN:
        resume_input(NULL);
        break;
    case NOTE_WARNING:
        warn_once(note);
        break;
    case NOTE_ENDED:
        if (note->number != 0)
            give_verdict(note->number, weft_copy(note->data, note->bytes), false);
        keep_fence(note);
        whereabouts_receive(note);
        break;
    case NOTE_ANSWER:
        whereabouts_receive(note);
        break;
    case NOTE_WAITING:
    case NOTE_FENCE:
        keep_fence(note);
        break;
    case NOTE_DESERTED:
        if (give_verdict(note->number, weft_copy(note->data, note->bytes), true))
            loop_after(&grace, DESERTION_GRACE_MS, terminate_ranks);
        break;
    case NOTE_FAILED:
        fail(note->number, weft_copy(note->data, note->bytes));
        break;
    default:
        break;
    }
}

static void interrupt(int number)
{
    is_in_a_hurry = true;
    char *name = process_name_signal(number);
    if (give_verdict(128 + number, weft_format("mpirun: the job was ended by %s.", name), true)) {
        interrupted_at = weft_now_ns();
        send_to_all(NOTE_SIGNAL, number);
        send_to_all(NOTE_SIGNAL, SIGCONT);
        loop_after(&grace, SIGNAL_GRACE_MS, kill_ranks);
    } else if (weft_now_ns() - interrupted_at > ECHO_NS) {
        kill_ranks(NULL);
    }
    free(name);
}

void root_signalled(int number)
{
    if (number == SIGINT || number == SIGTERM || number == SIGHUP) {
        interrupt(number);
    } else if (number == SIGUSR1 || number == SIGUSR2) {
        send_to_all(NOTE_SIGNAL, number);
    } else if (number == SIGQUIT && !is_in_a_hurry) {
        whereabouts_survey(show_whereabouts);
    } else if (number == SIGTSTP) {
        send_to_all(NOTE_SIGNAL, SIGSTOP);
        tree_flush();
        (void)raise(SIGSTOP);
        send_to_all(NOTE_SIGNAL, SIGCONT);
    }
}

bool root_start(void)
{
    static struct timer timeout;
    output_start(options.tags_output, output_broke);
    whereabouts_start(end_for_deadlock);
    if (options.timeout_seconds > 0)
        loop_after(&timeout, options.timeout_seconds * 1000, time_out);
    /* A rank is not in the terminal's foreground group, so it could not read one. */
    bool shares_input = plan.host_of[0] == 0 && !isatty(STDIN_FILENO);
    if (!shares_input)
        loop_watch(&input, STDIN_FILENO, POLLIN, read_input);
    return shares_input;
}

static void abandon_output(struct timer *timer)
{
    (void)timer;
    _exit(verdict.status);
}

int root_finish(void)
{
    static struct timer last_call;
    input.fd = -1;
    output_end();
    bool has_spoken = false;
    while (!output_is_written() || (verdict.message && !has_spoken)) {
        if (is_in_a_hurry && !last_call.due)
            loop_after(&last_call, LAST_OUTPUT_MS, abandon_output);
        if (verdict.message && !has_spoken) {
            has_spoken = true;
            say(verdict.message);
        } else {
            loop_turn();
        }
    }
    return verdict.status;
}

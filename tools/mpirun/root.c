#include "tools/mpirun/root.h"

#include "runtime/clock.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

enum {
    DESERTION_GRACE_MS = 1000, /* for the output of the other ranks */
    SIGNAL_GRACE_MS = 5000,    /* for the ranks' handlers of SIGINT and SIGTERM */
    ECHO_NS = 300000000,       /* timeout(1) and shells may send one signal twice */
    LAST_OUTPUT_MS = 1000      /* for a reader, once the user has asked for the end */
};

/* The first thing that went wrong. */
static struct verdict {
    int status;
    char *message; /* empty if there is nothing to say */
    bool ends_job;
} verdict;

static bool is_in_a_hurry;
static uint64_t interrupted_at;
static struct timer grace;
static struct watch input;

static void terminate_ranks(struct timer *timer)
{
    (void)timer;
    tree_send_to_all(NOTE_END, SIGTERM);
}

static void kill_ranks(struct timer *timer)
{
    (void)timer;
    tree_send_to_all(NOTE_END, SIGKILL);
}

/* A failure that lets the others finish gives way to one that does not. */
static void judge(const struct note *note)
{
    if (verdict.ends_job || (note->kind == NOTE_ENDED && (note->number == 0 || verdict.message)))
        return;
    free(verdict.message);
    verdict = (struct verdict){note->number, weft_copy(note->data, note->bytes),
                               note->kind != NOTE_ENDED};
    if (note->kind == NOTE_FAILED)
        terminate_ranks(NULL);
    else if (note->kind == NOTE_DESERTED)
        loop_after(&grace, DESERTION_GRACE_MS, terminate_ranks);
}

static void time_out(struct timer *timer)
{
    (void)timer;
    is_in_a_hurry = true;
    whereabouts_survey(true);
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
    int shown_before = shown.count;
    if (weft_table_row(&shown, first_line)->index == shown_before)
        output_say(text);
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
    if (waiting_rank >= 0 && ended_rank >= 0)
        tree_tell(
            NOTE_DESERTED, ended_rank, 1,
            "mpirun: rank %d on %s exited without calling MPI_Init, where rank %d waits for it.",
            ended_rank, plan_host_name(ended_rank), waiting_rank);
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
        judge(note);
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
    case NOTE_FAILED:
        judge(note);
        break;
    default:
        break;
    }
}

static void interrupt(int number)
{
    is_in_a_hurry = true;
    if (!verdict.ends_job) {
        free(verdict.message);
        verdict = (struct verdict){
            128 + number,
            weft_format("mpirun: the job was ended by signal %d (%s).", number, strsignal(number)),
            true};
        interrupted_at = weft_now_ns();
        tree_send_to_all(NOTE_SIGNAL, number);
        tree_send_to_all(NOTE_SIGNAL, SIGCONT);
        loop_after(&grace, SIGNAL_GRACE_MS, kill_ranks);
    } else if (weft_now_ns() - interrupted_at > ECHO_NS) {
        kill_ranks(NULL);
    }
}

void root_signalled(int number)
{
    if (number == SIGINT || number == SIGTERM || number == SIGHUP) {
        interrupt(number);
    } else if (number == SIGUSR1 || number == SIGUSR2) {
        tree_send_to_all(NOTE_SIGNAL, number);
    } else if (number == SIGQUIT && !is_in_a_hurry) {
        whereabouts_survey(false);
    } else if (number == SIGTSTP) {
        tree_send_to_all(NOTE_SIGNAL, SIGSTOP);
        (void)raise(SIGSTOP);
        tree_send_to_all(NOTE_SIGNAL, SIGCONT);
    }
}

bool root_start(void)
{
    static struct timer timeout;
    output_start();
    whereabouts_start();
    if (options.timeout_seconds > 0)
        loop_after(&timeout, options.timeout_seconds * 1000, time_out);
    /* A rank is not in the terminal's foreground group, so it could not read one. */
    bool shares_input = plan.host_of[0] == 0 && !isatty(STDIN_FILENO);
    if (!shares_input)
        loop_watch(&input, STDIN_FILENO, POLLIN, read_input);
    return shares_input;
}

int root_finish(void)
{
    static struct timer last_call;
    input.fd = -1;
    output_end();
    for (bool has_spoken = false, is_last_call = false;; loop_turn()) {
        if (verdict.message && *verdict.message && !has_spoken) {
            has_spoken = true;
            output_say(verdict.message);
        }
        if (output_is_written() || (is_last_call && !last_call.due))
            return verdict.status;
        if (is_in_a_hurry && !is_last_call)
            loop_after(&last_call, LAST_OUTPUT_MS, NULL);
        is_last_call = is_in_a_hurry;
    }
}

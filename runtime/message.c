#include "runtime/message.h"

#include "runtime/bootstrap.h"
#include "runtime/job.h"
#include "runtime/mpirun.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Thread_local const char *weft_current_call;

/* On the stack, since one message says that memory has run out. */
struct message {
    char text[PIPE_BUF - 1];
    int heading_bytes;
};

__attribute__((format(printf, 2, 0))) static void compose(struct message *message,
                                                          const char *format, va_list arguments)
{
    char body[sizeof message->text - 256];
    (void)vsnprintf(body, sizeof body, format, arguments); /* first, for the sake of %m */
    char rank[32] = "";
    if (weft_job.size > 0)
        (void)snprintf(rank, sizeof rank, "rank %d ", weft_job.rank);
    else if (getenv("PMI_RANK"))
        (void)snprintf(rank, sizeof rank, "rank %.10s ", getenv("PMI_RANK"));
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host);
    message->heading_bytes =
        snprintf(message->text, 256, "weft: %son %s%s%.64s: ", rank, host,
                 weft_current_call ? ", in " : "", weft_current_call ? weft_current_call : "");
    memcpy(message->text + message->heading_bytes, body, strlen(body) + 1);
}

static void print(const struct message *message)
{
    dprintf(STDERR_FILENO, "%s\n", message->text);
}

void weft_warn(const char *format, ...)
{
    struct message message;
    va_list arguments;
    va_start(arguments, format);
    compose(&message, format, arguments);
    va_end(arguments);
    print(&message);
}

void weft_warn_once(const char *format, ...)
{
    struct message message;
    va_list arguments;
    va_start(arguments, format);
    compose(&message, format, arguments);
    va_end(arguments);
    if (!weft_mpirun_tell("weft_warn", message.heading_bytes, message.text))
        print(&message);
}

void weft_die(int status, const char *format, ...)
{
    struct message message;
    va_list arguments;
    va_start(arguments, format);
    compose(&message, format, arguments);
    va_end(arguments);

    /* An exit status has eight bits, and a failure must not read as success. */
    if (status != 0 && (status & 0xff) == 0)
        status = 1;
    (void)fflush(NULL);
    if (!weft_mpirun_tell("weft_die", status & 0xff, message.text)) {
        print(&message);
        weft_bootstrap_abort(status & 0xff);
    }
    _exit(status);
}

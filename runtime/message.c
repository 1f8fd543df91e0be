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

/* Gives the message to mpirun, or else prints it and returns false. `status` is that of a death, or
 * -1 for a warning. Uses no heap, since one message says that memory has run out. */
__attribute__((format(printf, 2, 0))) static bool report(int status, const char *format,
                                                         va_list arguments)
{
    char text[PIPE_BUF - 1], body[sizeof text - 256];
    (void)vsnprintf(body, sizeof body, format, arguments); /* first, for the sake of %m */
    char rank[32] = "";
    if (weft_job.size > 0)
        (void)snprintf(rank, sizeof rank, "rank %d ", weft_job.rank);
    else if (getenv("PMI_RANK"))
        (void)snprintf(rank, sizeof rank, "rank %.10s ", getenv("PMI_RANK"));
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host);
    int heading_bytes =
        snprintf(text, 256, "weft: %son %s%s%.64s: ", rank, host, weft_current_call ? ", in " : "",
                 weft_current_call ? weft_current_call : "");
    memcpy(text + heading_bytes, body, strlen(body) + 1);
    if (status >= 0)
        (void)fflush(NULL);
    if (status < 0 ? weft_mpirun_tell("weft_warn", heading_bytes, text)
                   : weft_mpirun_tell("weft_die", status, text))
        return true;
    dprintf(STDERR_FILENO, "%s\n", text);
    return false;
}

void weft_warn_once(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(-1, format, arguments);
    va_end(arguments);
}

void weft_die(int status, const char *format, ...)
{
    /* An exit status has eight bits, and a failure must not read as success. */
    status = status != 0 && (status & 0xff) == 0 ? 1 : status & 0xff;
    va_list arguments;
    va_start(arguments, format);
    if (!report(status, format, arguments))
        weft_bootstrap_abort(status);
    va_end(arguments);
    _exit(status);
}

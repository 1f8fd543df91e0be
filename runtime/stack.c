#include "runtime/stack.h"

#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/mpirun.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_FRAMES = 64, CRASH_FRAMES = 20 };

static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
static pid_t reporting_process;

/* For a crash, starts at the frame that the handler interrupted; otherwise at the first that is not
 * Weft's. Uses no heap, which a crash may have left in any state. */
static void describe(char *text, size_t room, int frames, const void *handler_return)
{
    void *addresses[MOST_FRAMES];
    int count = backtrace(addresses, MOST_FRAMES), first = 0;
    for (int i = count - 1; i >= 0; i--)
        if (addresses[i] == handler_return)
            first = i + 1;
    char program[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", program, sizeof program - 1);
    program[length > 0 ? length : 0] = '\0';
    size_t used = 0;
    for (int i = first; i < count && frames > 0; i++) {
        Dl_info symbol;
        struct link_map *file = NULL;
        if (!dladdr1(addresses[i], &symbol, (void **)&file, RTLD_DL_LINKMAP))
            continue;
        const char *path = file->l_name[0] ? file->l_name : program;
        bool is_wefts = strncmp(basename(path), "libmpi", 6) == 0 || strstr(path, "san.so");
        if (is_wefts && !handler_return && used == 0)
            continue;
        /* A return address lies just past its call, perhaps on the next line. */
        size_t offset = (size_t)addresses[i] - file->l_addr - (i > first);
        size_t bytes = (size_t)snprintf(
            text + used, room - used, "%s" WEFT_STACK_LINE_START "%s+0x%zx%s%s", used ? "\n" : "",
            path, offset, symbol.dli_sname ? " " : "", symbol.dli_sname ? symbol.dli_sname : "");
        if (bytes >= room - used)
            break;
        used += bytes;
        frames--;
    }
    text[used] = '\0';
}

void weft_stack_describe(char *text, size_t room, int frames)
{
    describe(text, room, frames, NULL);
}

/* The kernel has reset the signal, so raising it again ends the process as if there had been no
 * handler. A program's own handler that passes the signal on gets no more than that. */
static void report_crash(int number)
{
    if (getpid() == reporting_process) {
        char text[3600];
        describe(text, sizeof text, CRASH_FRAMES, __builtin_return_address(0));
        weft_current_call = NULL; /* the call that was entered last may long be over */
        if (!weft_mpirun_tell("weft_crash", number, text))
            weft_warn_once("crashed with signal %d (%s).\n%s", number, strsignal(number), text);
    }
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static char spare_stack[1 << 16]; /* for when the crash is an overflow of the real one */

void weft_crash_reports_start(void)
{
    void *address = NULL;
    backtrace(&address, 1); /* its first call loads a library */
    reporting_process = getpid();
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    const struct sigaction report = {.sa_handler = report_crash,
                                     .sa_flags = (int)(SA_ONSTACK | SA_RESETHAND)};
    for (size_t i = 0; i < weft_countof(crashes); i++) {
        struct sigaction old;
        if (sigaction(crashes[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(crashes[i], &report, NULL);
    }
}

void weft_crash_reports_stop(void)
{
    for (size_t i = 0; i < weft_countof(crashes); i++) {
        struct sigaction old;
        if (sigaction(crashes[i], NULL, &old) == 0 && old.sa_handler == report_crash)
            (void)signal(crashes[i], SIG_DFL);
    }
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_sp == spare_stack)
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

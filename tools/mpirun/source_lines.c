#include "tools/mpirun/source_lines.h"

#include "runtime/clock.h"
#include "runtime/memory.h"
#include "runtime/stack.h"
#include "tools/mpirun/buffer.h"
#include "tools/mpirun/process.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* mpirun does nothing else meanwhile, and the debug information of some programs is huge. */
enum { MOST_SECONDS = 3 };

/* Reads "FUNCTION\nFILE:LINE\n". */
static void run_addr2line(const char *path, const char *offset, struct buffer *output)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t child = process_fork();
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        alarm(MOST_SECONDS);
        execlp("addr2line", "addr2line", "-C", "-f", "-s", "-e", path, offset, NULL);
        _exit(127);
    }
    close(ends[1]);
    while (buffer_read(output, ends[0]) > 0)
        continue;
    close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
}

static bool resolve_line(const char *line, struct buffer *text)
{
    const size_t start = strlen(WEFT_STACK_LINE_START);
    const char *plus = strstr(line, "+0x");
    if (strncmp(line, WEFT_STACK_LINE_START, start) != 0 || !plus)
        return false;
    char *path = weft_copy(line + start, (size_t)(plus - line) - start);
    char *offset = weft_copy(plus + 1, strcspn(plus + 1, " "));
    struct buffer output = {0};
    run_addr2line(path, offset, &output);
    char *rest = buffer_text(&output);
    const char *function = strsep(&rest, "\n");
    const char *place = strsep(&rest, " \n");
    bool has_place = place && *place && !strchr(place, '?');
    /* In a stripped library addr2line names whatever symbol comes before. */
    bool has_function = *function && *function != '?' && !strstr(basename(path), ".so");
    if (has_place)
        buffer_print(text, WEFT_STACK_LINE_START "%s, in %s", place, function);
    else if (has_function)
        buffer_print(text, WEFT_STACK_LINE_START "%s+%s %s", path, offset, function);
    buffer_free(&output);
    free(offset);
    free(path);
    return has_place || has_function;
}

char *source_lines_resolve(const char *text)
{
    uint64_t deadline = weft_now_ns() + MOST_SECONDS * 1000000000ULL;
    struct buffer resolved = {0};
    char *copy = weft_copy(text, strlen(text));
    for (char *rest = copy; rest;) {
        const char *line = strsep(&rest, "\n");
        if (weft_now_ns() > deadline || !resolve_line(line, &resolved))
            buffer_print(&resolved, "%s", line);
        buffer_add(&resolved, "\n", rest != NULL);
    }
    free(copy);
    return buffer_text(&resolved);
}

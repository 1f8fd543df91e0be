/* Turns the addresses in ranks' stacks into source lines. */
#include "runtime/clock.h"
#include "runtime/stack.h"
#include "tools/mpirun/root.h"

/* mpirun does nothing else meanwhile, and the debug information of some programs is huge. */
enum { MOST_SECONDS = 3 };

static bool resolve_line(const char *line, struct buffer *text)
{
    const size_t start = strlen(WEFT_STACK_LINE_START);
    const char *plus = strstr(line, "+0x");
    if (strncmp(line, WEFT_STACK_LINE_START, start) != 0 || !plus)
        return false;
    char *path = weft_copy(line + start, (size_t)(plus - line) - start);
    char *offset = weft_copy(plus + 1, strcspn(plus + 1, " "));
    struct buffer output = {0};
    process_capture((const char *[]){"addr2line", "-Cfse", path, offset, NULL}, MOST_SECONDS,
                    &output);
    char *rest = buffer_text(&output); /* "FUNCTION\nFILE:LINE\n" */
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

void source_lines_print(struct buffer *output, const char *text)
{
    uint64_t deadline = weft_now_ns() + MOST_SECONDS * 1000000000ULL;
    char *copy = weft_copy(text, strlen(text));
    for (char *rest = copy; rest;) {
        const char *line = strsep(&rest, "\n");
        if (weft_now_ns() > deadline || !resolve_line(line, output))
            buffer_print(output, "%s", line);
        buffer_add(output, "\n", 1);
    }
    free(copy);
}

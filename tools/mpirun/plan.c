#include "tools/mpirun/plan.h"

#include <stdio.h>

struct plan plan;
int this_host;

int plan_program_of(int rank)
{
    int program = 0;
    while ((rank -= plan.programs[program].ranks) >= 0)
        program++;
    return program;
}

int plan_ranks_on(int host)
{
    int count = 0;
    for (int rank = 0; rank < plan.size; rank++)
        count += plan.host_of[rank] == host;
    return count;
}

const char *plan_host_name(int rank)
{
    return plan.hosts.items[plan.host_of[rank]];
}

/* The plan travels as a row of strings, each with its NUL. One description serves both ways: it
 * writes to `out`, or else reads from `in`, where the end gives empty strings. */
static struct buffer *out;
static char *in, *in_end;

static void code_text(char **text)
{
    if (out) {
        buffer_add(out, *text, strlen(*text) + 1);
    } else {
        *text = in;
        in += weft_min(strlen(in) + 1, (size_t)(in_end - in));
    }
}

static void code_number(int *number)
{
    char digits[16], *text = digits;
    (void)snprintf(digits, sizeof digits, "%d", *number);
    code_text(&text);
    *number = atoi(text);
}

/* Codes the length of an array, and returns the array: when reading, a new one. */
static void *code_array(int *count, void *items, size_t each)
{
    code_number(count);
    if (out)
        return items;
    *count = (int)weft_min((size_t)*count, (size_t)(in_end - in));
    return weft_alloc_zeroed((size_t)*count + 1, each);
}

static void code_words(struct words *words)
{
    words->items = code_array(&words->count, words->items, sizeof *words->items);
    for (int i = 0; i < words->count; i++)
        code_text(&words->items[i]);
}

static void code_plan(void)
{
    plan.host_of = code_array(&plan.size, plan.host_of, sizeof *plan.host_of);
    for (int rank = 0; rank < plan.size; rank++)
        code_number(&plan.host_of[rank]);
    code_words(&plan.hosts);
    plan.programs = code_array(&plan.program_count, plan.programs, sizeof *plan.programs);
    for (int i = 0; i < plan.program_count; i++) {
        code_number(&plan.programs[i].ranks);
        code_text(&plan.programs[i].directory);
        code_words(&plan.programs[i].arguments);
        code_words(&plan.programs[i].variables);
    }
    code_number(&plan.binding);
    code_number(&plan.mapping);
    code_words(&plan.variables);
    code_text(&plan.directory);
    code_words(&plan.environment);
    code_words(&plan.remote_shell);
    code_number(&plan.uses_srun);
    code_text(&plan.agent);
}

void plan_encode(struct buffer *bytes)
{
    out = bytes;
    code_plan();
    out = NULL;
}

bool plan_decode(const char *data, size_t bytes)
{
    in = weft_copy(data, bytes);
    in_end = in + bytes;
    code_plan();
    return in == in_end && *plan.agent == '/';
}

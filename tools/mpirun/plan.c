#include "tools/mpirun/plan.h"

#include <endian.h>
#include <stdint.h>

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

/* One description of the format serves both ways: it writes to `out`, or else reads `in`. */
struct codec {
    struct buffer *out;
    const char *in;
    size_t left;
    bool is_short;
};

static void code_number(struct codec *codec, int *number)
{
    uint32_t wire = htole32((uint32_t)*number);
    if (codec->out) {
        buffer_add(codec->out, &wire, sizeof wire);
    } else if (codec->left < sizeof wire) {
        codec->is_short = true;
    } else {
        memcpy(&wire, codec->in, sizeof wire);
        codec->in += sizeof wire;
        codec->left -= sizeof wire;
        *number = (int)le32toh(wire);
    }
}

/* Codes the length of an array, and returns the array: when reading, a new one. */
static void *code_array(struct codec *codec, int *count, void *items, size_t each)
{
    code_number(codec, count);
    if (codec->out)
        return items;
    if ((size_t)*count > codec->left) {
        codec->is_short = true;
        *count = 0;
    }
    return weft_alloc_zeroed((size_t)*count + 1, each);
}

static void code_text(struct codec *codec, char **text)
{
    int bytes = codec->out ? (int)strlen(*text) : 0;
    *text = code_array(codec, &bytes, *text, 1);
    if (codec->out) {
        buffer_add(codec->out, *text, (size_t)bytes);
    } else {
        memcpy(*text, codec->in, (size_t)bytes);
        codec->in += bytes;
        codec->left -= (size_t)bytes;
    }
}

static void code_words(struct codec *codec, struct words *words)
{
    words->items = (char **)code_array(codec, &words->count, (void *)words->items, sizeof(char *));
    for (int i = 0; i < words->count; i++)
        code_text(codec, &words->items[i]);
}

static void code_plan(struct codec *codec)
{
    plan.host_of = code_array(codec, &plan.size, plan.host_of, sizeof *plan.host_of);
    for (int rank = 0; rank < plan.size; rank++)
        code_number(codec, &plan.host_of[rank]);
    code_words(codec, &plan.hosts);
    plan.programs = code_array(codec, &plan.program_count, plan.programs, sizeof *plan.programs);
    for (int i = 0; i < plan.program_count; i++) {
        code_number(codec, &plan.programs[i].ranks);
        code_text(codec, &plan.programs[i].directory);
        code_words(codec, &plan.programs[i].arguments);
        code_words(codec, &plan.programs[i].variables);
    }
    code_number(codec, &plan.binding);
    code_number(codec, &plan.mapping);
    code_text(codec, &plan.directory);
    code_words(codec, &plan.environment);
    code_words(codec, &plan.remote_shell);
    code_text(codec, &plan.agent);
}

void plan_encode(struct buffer *bytes)
{
    code_plan(&(struct codec){.out = bytes});
}

bool plan_decode(const char *data, size_t bytes)
{
    struct codec codec = {.in = data, .left = bytes};
    code_plan(&codec);
    return !codec.is_short && codec.left == 0;
}

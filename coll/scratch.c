/* Memory for passing use. A few blocks are kept, to spare the next user page faults. */
#include "coll/call.h"

#include <stdlib.h>

enum { SPARES = 8, SPARE_BYTES = 32 << 20, LINE = 64 };

struct scratch {
    _Alignas(LINE) size_t bytes;
};

static struct scratch *spares[SPARES];
static int spare_count;
static size_t spare_bytes;

void *weft_scratch_take(size_t bytes)
{
    for (int i = spare_count - 1; i >= 0; i--) {
        struct scratch *spare = spares[i];
        if (spare->bytes >= bytes && spare->bytes / 4 <= bytes) {
            spares[i] = spares[--spare_count];
            spare_bytes -= spare->bytes;
            return spare + 1;
        }
    }
    struct scratch *scratch = weft_alloc_aligned(LINE, sizeof *scratch + bytes);
    scratch->bytes = bytes;
    return scratch + 1;
}

void weft_scratch_return(void *memory)
{
    struct scratch *scratch = (struct scratch *)memory - 1;
    if (scratch->bytes > SPARE_BYTES) {
        free(scratch);
        return;
    }
    while (spare_count == SPARES || spare_bytes + scratch->bytes > SPARE_BYTES) {
        spare_bytes -= spares[0]->bytes;
        free(spares[0]);
        spare_count--;
        for (int i = 0; i < spare_count; i++)
            spares[i] = spares[i + 1];
    }
    spares[spare_count++] = scratch;
    spare_bytes += scratch->bytes;
}

/* Joins a job with the runtime alone, checks what ranks publish, and prints what it learnt. */
#include "runtime/job.h"
#include "runtime/message.h"
#include "runtime/pmi_wire.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const size_t sizes[] = {0, 1, 320, 321, 5000};

static void require(bool condition, const char *what)
{
    if (!condition)
        weft_die(1, "%s: %s", what, weft_reason());
}

static void exchange(const char *key, size_t bytes)
{
    static unsigned char value[5000];
    for (size_t i = 0; i < bytes; i++)
        value[i] = (unsigned char)(i + (size_t)weft_job.rank);
    require(weft_job_publish(key, value, bytes) == WEFT_OK, "publish");
    require(weft_job_fence() == WEFT_OK, "fence");
    for (int rank = 0; rank < weft_job.size; rank++) {
        void *fetched = NULL;
        size_t got = 0;
        require(weft_job_fetch(rank, key, &fetched, &got) == WEFT_OK && got == bytes, "fetch");
        for (size_t i = 0; i < bytes; i++)
            require(((unsigned char *)fetched)[i] == (unsigned char)(i + (size_t)rank), "content");
        free(fetched);
        require(weft_job_fetch(rank, "nothing", &fetched, &got) == WEFT_ABSENT, "absent");
    }
}

int main(int argc, char **argv)
{
    require(weft_job_join() == WEFT_OK, "join");
    if (argc == 2) { /* is to be removed, and is held open until the job is killed */
        weft_job_remove_at_end(argv[1]);
        require(weft_job_fence() == WEFT_OK && fopen(argv[1], "w"), "create");
        getchar();
    }
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        exchange((char[]){(char)('a' + i), '\0'}, sizes[i]);
    char key[33];
    weft_hex_encode(key, &weft_job.key, sizeof weft_job.key);
    printf("%s", key);
    for (int rank = 0; rank < weft_job.size; rank++)
        printf(" %d@%s", weft_job.node_of[rank], weft_job_host_of(rank));
    printf("\n");
    require(weft_job_fence() == WEFT_OK, "fence");
    weft_job_leave();
    return 0;
}

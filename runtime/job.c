/* Launchers differ in what they say of a job, and none knows byte orders. So each rank says where
 * it is, and rank 0 draws the map and the key. */
#include "runtime/job.h"

#include "runtime/bootstrap.h"
#include "runtime/memory.h"
#include "runtime/mpirun.h"
#include "runtime/settings.h"
#include "runtime/stack.h"
#include "runtime/table.h"

#include <endian.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

struct weft_job weft_job;
const struct weft_bootstrap *weft_bootstrap;

/* What rank 0 publishes, in little-endian numbers. */
struct charter {
    struct weft_job_key key;
    uint32_t number;
    uint32_t byte_orders; /* a bit for each that some rank has */
    struct run {
        uint32_t node, ranks;
    } runs[];
};

static const bool is_big_endian = BYTE_ORDER == BIG_ENDIAN;
static char **host_of_node;

static unsigned long namespace_number(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? (unsigned long)status.st_ino : 0;
}

/* Ranks with equal places can share memory. Host names alone may repeat, as "localhost" does. */
static weft_status publish_place(void)
{
    char boot[37] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file) {
        boot[fread(boot, 1, sizeof boot - 1, file)] = '\0';
        (void)fclose(file);
    }
    char *place =
        weft_format("%c%s\n%s %lx %lx", is_big_endian ? 'B' : 'L', weft_job.host, boot,
                    namespace_number("/proc/self/ns/pid"), namespace_number("/proc/self/ns/net"));
    weft_status status = weft_job_publish("place", place, strlen(place));
    free(place);
    return status;
}

static weft_status publish_charter(void)
{
    struct charter *charter =
        weft_alloc_zeroed(1, sizeof *charter + (size_t)weft_job.size * sizeof(struct run));
    struct weft_table nodes = {0};
    size_t runs = 0, bytes = 0;
    weft_status status = WEFT_OK;
    if (getentropy(charter, offsetof(struct charter, byte_orders)) != 0)
        status = weft_fail(WEFT_FAILED, "cannot draw a random job key: %m.");
    for (int rank = 0; status == WEFT_OK && rank < weft_job.size; rank++) {
        void *place = NULL;
        status = weft_job_fetch(rank, "place", &place, &bytes);
        if (status != WEFT_OK)
            break;
        uint32_t node = htole32((uint32_t)weft_table_row(&nodes, place)->index);
        if (runs == 0 || charter->runs[runs - 1].node != node)
            charter->runs[runs++].node = node;
        charter->runs[runs - 1].ranks = htole32(le32toh(charter->runs[runs - 1].ranks) + 1);
        charter->byte_orders |= htole32(*(char *)place == 'L' ? 1 : 2);
        free(place);
    }
    if (status == WEFT_OK)
        status = weft_job_publish("charter", charter, sizeof *charter + runs * sizeof(struct run));
    weft_table_clear(&nodes);
    free(charter);
    return status;
}

static bool adopt_charter(const struct charter *charter, size_t bytes)
{
    if (bytes < sizeof *charter)
        return false;
    weft_job.key = charter->key;
    weft_job.number = le32toh(charter->number);
    weft_job.mixes_byte_orders = le32toh(charter->byte_orders) == 3;
    weft_job.swaps_bytes = is_big_endian && weft_job.mixes_byte_orders;

    int *node_of = weft_alloc_zeroed((size_t)weft_job.size, sizeof *node_of);
    weft_job.node_of = node_of;
    int rank = 0;
    for (size_t i = 0; i < (bytes - sizeof *charter) / sizeof(struct run); i++) {
        uint32_t node = le32toh(charter->runs[i].node);
        uint32_t ranks = le32toh(charter->runs[i].ranks);
        if (node > (uint32_t)weft_job.node_count || ranks > (uint32_t)(weft_job.size - rank))
            return false;
        weft_job.node_count += node == (uint32_t)weft_job.node_count;
        while (ranks-- > 0)
            node_of[rank++] = (int)node;
    }
    return rank == weft_job.size;
}

static void find_neighbours(void)
{
    int *ranks = weft_alloc((size_t)weft_job.size * sizeof *ranks);
    for (int rank = 0; rank < weft_job.size; rank++) {
        if (rank == weft_job.rank)
            weft_job.local_rank = weft_job.local_size;
        if (weft_job.node_of[rank] == weft_job.node_of[weft_job.rank])
            ranks[weft_job.local_size++] = rank;
    }
    weft_job.local_ranks = weft_realloc(ranks, (size_t)weft_job.local_size, sizeof *ranks);
}

static weft_status agree_on_job(void)
{
    void *charter = NULL;
    size_t bytes = 0;
    if (publish_place() != WEFT_OK || weft_job_fence() != WEFT_OK ||
        (weft_job.rank == 0 && publish_charter() != WEFT_OK) || weft_job_fence() != WEFT_OK ||
        weft_job_fetch(0, "charter", &charter, &bytes) != WEFT_OK)
        return WEFT_FAILED;
    bool is_whole = adopt_charter(charter, bytes);
    free(charter);
    if (!is_whole)
        return weft_fail(WEFT_FAILED, "the launcher damaged the map of the job.");
    find_neighbours();
    host_of_node = (char **)weft_alloc_zeroed((size_t)weft_job.node_count, sizeof *host_of_node);
    return WEFT_OK;
}

static const struct weft_bootstrap *choose_bootstrap(void)
{
    if (getenv("PMI_FD") || getenv("PMI_PORT"))
        return &weft_bootstrap_pmi;
    if (!getenv("PMIX_NAMESPACE"))
        return &weft_bootstrap_alone;
#ifdef HAVE_PMIX
    return &weft_bootstrap_pmix;
#else
    weft_fail(WEFT_FAILED, "the launcher speaks PMIx, and Weft was built without it.\n"
                           "Use srun --mpi=pmi2 or Weft's mpirun.");
    return NULL;
#endif
}

/* A launcher puts pipes between a rank and the terminal. Buffer as for the terminal, so that lines
 * and prompts appear in time and are not lost when the job is ended. */
static void buffer_by_lines(void)
{
    struct stat output;
    if (fstat(STDOUT_FILENO, &output) != 0 || !S_ISFIFO(output.st_mode))
        return;
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    (void)setvbuf(stdin, NULL, _IOLBF, 0);
}

weft_status weft_job_join(void)
{
    static char host[HOST_NAME_MAX + 1];
    gethostname(host, sizeof host);
    weft_job.host = host;
    weft_job.launcher = getppid();

    const struct weft_bootstrap *bootstrap = choose_bootstrap();
    if (!bootstrap || bootstrap->join() != WEFT_OK)
        return WEFT_FAILED;
    weft_bootstrap = bootstrap;
    if (bootstrap != &weft_bootstrap_alone)
        buffer_by_lines();
    if (weft_job.rank == 0)
        weft_settings_warn_of_typos();
    weft_crash_reports_start();
    bool needs_lifeline =
        weft_job.size > 1 && getenv("SLURM_STEP_ID") && weft_mpirun_descriptor() < 0;
    if (weft_settings_check() != WEFT_OK || (needs_lifeline && weft_lifeline_offer() != WEFT_OK) ||
        agree_on_job() != WEFT_OK)
        return WEFT_FAILED;
    return needs_lifeline ? weft_lifeline_tie() : WEFT_OK;
}

bool weft_job_key_matches(const struct weft_job_key *offered)
{
    unsigned difference = 0;
    for (size_t i = 0; i < sizeof offered->bytes; i++)
        difference |= (unsigned)(offered->bytes[i] ^ weft_job.key.bytes[i]);
    return difference == 0;
}

weft_status weft_job_publish(const char *key, const void *value, size_t bytes)
{
    return weft_bootstrap->publish(key, value, bytes);
}

weft_status weft_job_fence(void)
{
    return weft_bootstrap->fence();
}

weft_status weft_job_fetch(int rank, const char *key, void **value, size_t *bytes)
{
    return weft_bootstrap->fetch(rank, key, value, bytes);
}

const char *weft_job_host_of(int rank)
{
    if (!host_of_node || weft_job.node_of[rank] == weft_job.node_of[weft_job.rank])
        return weft_job.host;
    char **host = &host_of_node[weft_job.node_of[rank]];
    void *place = NULL;
    size_t bytes = 0;
    if (!*host && weft_bootstrap && weft_job_fetch(rank, "place", &place, &bytes) == WEFT_OK) {
        const char *name = (char *)place + (bytes > 0);
        *host = weft_copy(name, strcspn(name, "\n"));
        free(place);
    }
    return *host ? *host : "another host";
}

void weft_job_remove_at_end(const char *pattern)
{
    weft_mpirun_tell("weft_remove", 0, pattern);
}

void weft_bootstrap_abort(int status)
{
    if (!weft_bootstrap || !weft_bootstrap->abort)
        return;
    /* Slurm and Hydra drop the output that is still on its way. */
    int unread = 0;
    for (int i = 0; i < 100 && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0; i++)
        usleep(10000);
    usleep(200000);
    weft_bootstrap->abort(status);
}

void weft_job_leave(void)
{
    weft_lifeline_untie();
    weft_crash_reports_stop();
    weft_bootstrap->leave();
    weft_bootstrap = NULL;
}

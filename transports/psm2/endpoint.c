/* The psm2 path: one endpoint a rank, connected to all others inside MPI_Init, because the
 * library's connect blocks until the peer polls. */
#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/psm2/adapters.h"
#include "transports/psm2/key.h"
#include "transports/psm2/links.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static const int64_t second_ns = 1000000000;

struct address {
    psm2_epid_t id;
    uint32_t max_frame;
    uint32_t uses_adapter; /* otherwise it reaches its own node alone */
};

extern const struct weft_path weft_psm2_path;

static psm2_ep_t endpoint;
static struct address own;
static struct weft_rail rail;
static struct weft_psm2_link *links; /* by rank */

static void set_number(const char *name, int value)
{
    char text[16];
    (void)snprintf(text, sizeof text, "%d", value);
    setenv(name, text, true);
}

static void prepare_environment(void)
{
    /* Without these two, ranks do not share hardware contexts. */
    set_number("MPI_LOCALRANKID", weft_job.local_rank);
    set_number("MPI_LOCALNRANKS", weft_job.local_size);
    /* The library's own shared memory costs 4 MB a rank, in files. */
    setenv("PSM2_DEVICES", weft_shm_carries_node() ? "self,hfi" : "self,shm,hfi", false);
    /* It reads other ranks' memory, and aborts where Yama forbids that between siblings. */
    if (!weft_shm_carries_node())
        prctl(PR_SET_PTRACER, weft_job.launcher);
    /* Signals and CPU binding are the application's. */
    unsetenv("HFI_BACKTRACE");
    setenv("HFI_NO_BACKTRACE", "1", true);
    setenv("HFI_NO_CPUAFFINITY", "1", true);
}

static void close_path(void)
{
    if (endpoint)
        weft_psm2.psm2_ep_close(endpoint, links ? PSM2_EP_CLOSE_GRACEFUL : PSM2_EP_CLOSE_FORCE,
                                10 * second_ns);
    weft_psm2.psm2_finalize();
    weft_psm2_links_close();
    free(links);
}

static weft_status open_endpoint(void)
{
    struct psm2_ep_open_opts options;
    weft_psm2.psm2_ep_open_opts_get_defaults(&options);
    options.affinity = PSM2_EP_OPEN_AFFINITY_SKIP;
    struct weft_job_key key = weft_psm2_key(weft_job.key);
    weft_job_remove_at_end("/dev/shm/psm2_shm.*");
    size_t max_frame;
    psm2_error_t error;
    if ((error = weft_psm2.psm2_ep_open(key.bytes, &options, &endpoint, &own.id)) ||
        (error = weft_psm2_links_open(endpoint, &max_frame)))
        return weft_psm2_diagnose(weft_psm2_explain(error));
    own.max_frame = (uint32_t)max_frame;
    return weft_job_publish("psm2", &own, sizeof own);
}

static weft_status open_path(void)
{
    weft_status status = weft_psm2_find_adapters(NULL);
    if (status != WEFT_OK)
        return status;
    const char *devices = getenv("PSM2_DEVICES");
    own.uses_adapter = !devices || strcasestr(devices, "hfi") || strcasestr(devices, "ips");
    if (!own.uses_adapter)
        rail = (struct weft_rail){.name = "shm", .state = "up", .numa_node = -1, .usable = true};
    else if ((status = weft_psm2_choose_adapters(&rail)) != WEFT_OK)
        return status;

    prepare_environment();
    if ((status = weft_psm2_start()) != WEFT_OK)
        return status;
    if ((status = open_endpoint()) != WEFT_OK)
        close_path();
    return status;
}

/* Whether this path is to join the two ranks; they agree. If so, describes the link. */
static bool find_peer(int rank, psm2_epid_t *id)
{
    bool local = weft_job.node_of[rank] == weft_job.node_of[weft_job.rank];
    void *value;
    size_t bytes;
    if (rank == weft_job.rank || (local && weft_shm_carries_node()) ||
        weft_job_fetch(rank, "psm2", &value, &bytes) != WEFT_OK)
        return false;
    struct address theirs = {0};
    memcpy(&theirs, value, weft_min(bytes, sizeof theirs));
    free(value);
    *id = theirs.id;
    links[rank].rank = rank;
    links[rank].link = (struct weft_link){.max_frame = weft_min(own.max_frame, theirs.max_frame),
                                          .path = &weft_psm2_path,
                                          .rail = &rail,
                                          .megabits = rail.megabits};
    return local || (own.uses_adapter && theirs.uses_adapter);
}

/* Once the node's other ranks have mapped this rank's file it needs no name, and the library would
 * leave it behind if the rank were killed. */
static void unlink_shared_file(void)
{
    char name[64];
    (void)snprintf(name, sizeof name, "/psm2_shm.%u%016" PRIx64 "0", getuid(), own.id);
    shm_unlink(name);
}

static weft_status fail_to_connect(const int *wanted, const psm2_error_t *errors)
{
    /* The library marks the peers that it never got to as unknown. */
    int culprit = -1;
    for (int rank = 0; rank < weft_job.size; rank++)
        if (wanted[rank] && errors[rank] != PSM2_OK &&
            (culprit < 0 || errors[culprit] == PSM2_EPID_UNKNOWN))
            culprit = rank;
    if (culprit < 0)
        return weft_fail(WEFT_FAILED, "libpsm2 cannot connect: %s",
                         weft_psm2_explain(PSM2_EPID_INVALID_CONNECT));
    return weft_fail(WEFT_FAILED,
                     "cannot reach rank %d on %s over Omni-Path: %s.\n"
                     "Check that both hosts are on one fabric and in one partition (PSM2_PKEY), "
                     "or leave psm2 out of --transports.",
                     culprit, weft_job_host_of(culprit),
                     weft_psm2.psm2_error_get_string(errors[culprit]));
}

static weft_status settle(void)
{
    size_t size = (size_t)weft_job.size;
    psm2_epid_t *ids = weft_alloc_zeroed(size, sizeof *ids);
    int *wanted = weft_alloc_zeroed(size, sizeof *wanted);
    psm2_error_t *errors = weft_alloc_zeroed(size, sizeof *errors);
    psm2_epaddr_t *addresses = weft_alloc_zeroed(size, sizeof(psm2_epaddr_t));
    links = weft_alloc_zeroed(size, sizeof *links);
    int peers = 0;
    for (int rank = 0; rank < weft_job.size; rank++)
        peers += wanted[rank] = find_peer(rank, &ids[rank]);

    weft_status status = WEFT_OK;
    int64_t patience_ns = (60 + peers / 20) * second_ns;
    if (peers && weft_psm2.psm2_ep_connect(endpoint, weft_job.size, ids, wanted, errors, addresses,
                                           patience_ns) != PSM2_OK)
        status = fail_to_connect(wanted, errors);
    for (int rank = 0; rank < weft_job.size && status == WEFT_OK; rank++)
        if (wanted[rank]) {
            links[rank].address = addresses[rank];
            weft_psm2_link_greet(&links[rank]);
        }
    /* A rank that went off to compute would leave the others' connects unanswered. */
    if (status == WEFT_OK)
        weft_psm2_await_greetings(peers);
    unlink_shared_file();
    free(ids);
    free(wanted);
    free(errors);
    free((void *)addresses);
    return status;
}

static weft_status connect_to(int rank)
{
    if (!links[rank].address)
        return weft_fail(WEFT_ABSENT, "the two ranks do not both have an Omni-Path adapter open");
    weft_psm2_link_raise(&links[rank]);
    return WEFT_OK;
}

const struct weft_path weft_psm2_path = {.name = "psm2",
                                         .survey = weft_psm2_find_adapters,
                                         .open = open_path,
                                         .settle = settle,
                                         .connect = connect_to,
                                         .progress = weft_psm2_progress,
                                         .arm = weft_psm2_arm,
                                         .close = close_path};

/* Which paths a job opens, and which of them leads to each rank. */
#include "transports/engine/paths.h"

#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/settings.h"
#include "transports/engine/peer.h"
#include "transports/engine/rails.h"
#include "transports/engine/report.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* Best first. */
enum { SHM, PSM2, VERBS, RDMACM, UDAPL, TCP, PATH_COUNT };

static struct row {
    const char *name;
    const struct weft_path *path; /* NULL if this build lacks it */
    bool named, open;
} rows[PATH_COUNT] = {
    [SHM] = {.name = "shm", .path = &weft_shm_path},
#ifdef HAVE_PSM2
    [PSM2] = {.name = "psm2", .path = &weft_psm2_path},
#else
    [PSM2] = {.name = "psm2"},
#endif
#ifdef HAVE_VERBS
    [VERBS] = {.name = "verbs", .path = &weft_verbs_path},
#else
    [VERBS] = {.name = "verbs"},
#endif
#if defined HAVE_VERBS && defined HAVE_RDMACM
    [RDMACM] = {.name = "rdmacm", .path = &weft_rdmacm_path},
#else
    [RDMACM] = {.name = "rdmacm"},
#endif
#ifdef HAVE_UDAPL
    [UDAPL] = {.name = "udapl", .path = &weft_udapl_path},
#else
    [UDAPL] = {.name = "udapl"},
#endif
    [TCP] = {.name = "tcp", .path = &weft_tcp_path},
};

static bool any_named;
static const struct weft_path *networks[PATH_COUNT]; /* the open ones */
static size_t network_count;
static unsigned local_streak; /* rounds with news from this node since any from the network */

static struct row *row_of(const struct weft_path *path)
{
    struct row *row = rows;
    while (row->path != path)
        row++;
    return row;
}

static weft_status read_choice(void)
{
    char **names = weft_setting_list(WEFT_SETTING_TRANSPORTS);
    weft_status status = WEFT_OK;
    for (char **name = names; *name != NULL && status == WEFT_OK; name++) {
        struct row *row = rows;
        while (row < rows + PATH_COUNT && strcasecmp(row->name, *name) != 0)
            row++;
        if (row == rows + PATH_COUNT)
            status = weft_fail(WEFT_FAILED,
                               "--transports (WEFT_TRANSPORTS) names '%s', which is no path.\n"
                               "Choose among shm, tcp, verbs, rdmacm, udapl and psm2.",
                               *name);
        else
            any_named = row->named = true;
    }
    free((void *)names);
    return status;
}

bool weft_path_was_named(const struct weft_path *path)
{
    return row_of(path)->named;
}

bool weft_shm_carries_node(void)
{
    return !any_named || rows[SHM].named;
}

bool weft_rail_allowed(struct weft_rail *rail)
{
    char adapter[sizeof rail->name];
    snprintf(adapter, sizeof adapter, "%.*s", (int)strcspn(rail->name, ":"), rail->name);
    char **patterns = weft_setting_list(WEFT_SETTING_RAILS);
    bool lists_some = false;
    bool included = false;
    bool excluded = false;
    for (char **pattern = patterns; *pattern != NULL; pattern++) {
        bool excludes = **pattern == '^';
        bool matches = fnmatch(*pattern + excludes, rail->name, FNM_CASEFOLD) == 0 ||
                       fnmatch(*pattern + excludes, adapter, FNM_CASEFOLD) == 0;
        lists_some |= !excludes;
        included |= matches && !excludes;
        excluded |= matches && excludes;
    }
    free((void *)patterns);
    if (!excluded && (included || !lists_some))
        return true;
    rail->usable = false;
    snprintf(rail->note, sizeof rail->note, "--rails (WEFT_RAILS) leaves it out");
    return false;
}

/* Progress */

static bool progress_nothing(void)
{
    return false;
}

bool (*weft_paths_progress)(void) = progress_nothing;

/* Returns with the first news, for which the caller may be waiting. The next path is then first. */
static bool progress_networks(void)
{
    static size_t next;
    for (size_t left = network_count; left > 0; left--) {
        const struct weft_path *path = networks[next];
        next = next + 1 < network_count ? next + 1 : 0;
        if (path->progress())
            return true;
    }
    return false;
}

/* Polling a network may cost a system call, which a dialogue within the node should seldom pay. */
static bool progress_all(void)
{
    enum { LONG_STREAK = 32, ROUNDS_PER_POLL = 32 };
    static unsigned rounds;
    bool news = weft_shm_path.progress();
    local_streak += news;
    if (local_streak > LONG_STREAK && ++rounds % ROUNDS_PER_POLL != 0)
        return news;
    if (!progress_networks())
        return news;
    local_streak = 0;
    return true;
}

int weft_paths_arm(void)
{
    int limit = -1;
    local_streak = 0;
    for (const struct row *row = rows; row < rows + PATH_COUNT; row++) {
        int own = row->open ? row->path->arm() : -1;
        if (own >= 0 && (limit < 0 || own < limit))
            limit = own;
    }
    return limit;
}

bool weft_paths_idle(void)
{
    for (const struct row *row = rows; row < rows + PATH_COUNT; row++)
        if (row->open && row->path->idle != NULL && !row->path->idle())
            return false;
    return true;
}

/* Opening and closing */

static bool is_worth_opening(int which)
{
    if (any_named)
        return rows[which].named;
    if (which == SHM)
        return true;
    /* rdmacm and udapl drive the same adapters as verbs; rdmacm adds those that only speak iWARP.
     */
    return rows[which].path != NULL && weft_job.node_count > 1 && which != UDAPL &&
           (which != RDMACM || !rows[VERBS].open);
}

static weft_status open_row(struct row *row)
{
    weft_status status =
        row->path != NULL
            ? row->path->open()
            : weft_fail(WEFT_ABSENT, "this Weft was built without it.\n"
                                     "Install its library's headers, and build Weft again.");
    row->open = status == WEFT_OK;
    if (row->open || (status == WEFT_ABSENT && (row == &rows[SHM] || !row->named)))
        return WEFT_OK;
    if (row == &rows[SHM])
        return status;
    if (row->named)
        return weft_fail(WEFT_FAILED, "the %s path was asked for, but cannot work: %s", row->name,
                         weft_reason());
    weft_warn_once("the %s path cannot work, so the job goes on without it: %s", row->name,
                   weft_reason());
    return WEFT_OK;
}

weft_status weft_paths_open(void)
{
    weft_status status = read_choice();
    for (int which = 0; which < PATH_COUNT && status == WEFT_OK; which++) {
        if (is_worth_opening(which))
            status = open_row(&rows[which]);
        if (which != SHM && rows[which].open)
            networks[network_count++] = rows[which].path;
    }
    if (status == WEFT_OK && network_count == 0 && weft_job.node_count > 1)
        status = weft_fail(WEFT_FAILED,
                           "the job spans %d nodes, but has no path that leads between nodes.\n"
                           "Add one, such as tcp, to --transports (WEFT_TRANSPORTS).",
                           weft_job.node_count);
    if (status == WEFT_OK)
        status = weft_report_open();
    if (status == WEFT_OK)
        status = weft_job_fence();
    for (const struct row *row = rows; row < rows + PATH_COUNT && status == WEFT_OK; row++)
        if (row->open && row->path->settle != NULL)
            status = row->path->settle();

    if (rows[SHM].open)
        weft_paths_progress = network_count == 0 ? weft_shm_path.progress : progress_all;
    else if (network_count != 0)
        weft_paths_progress = network_count == 1 ? networks[0]->progress : progress_networks;
    return status;
}

void weft_paths_close(void)
{
    weft_rails_leave();
    weft_report();
    weft_paths_progress = progress_nothing;
    for (int which = PATH_COUNT - 1; which >= 0; which--) {
        if (rows[which].open)
            rows[which].path->close();
        rows[which].open = false;
    }
    weft_rails_close();
    weft_timers_close();
}

/* Connecting */

static void announce_fallback(const struct row *fabric, int rank, const char *cause)
{
    weft_warn_once("%s does not reach every host, so some traffic falls back to a slower path.\n"
                   "It does not lead from %s to %s: %s",
                   fabric->name, weft_job.host, weft_job_host_of(rank), cause);
}

/* `failed` is the network path that was tried last, for weft_reason(), or NULL. */
static void connect_from(const struct row *row, int rank, const struct row *failed)
{
    for (; row < rows + PATH_COUNT; row++) {
        if (!row->open)
            continue;
        char *cause = failed != NULL ? weft_format("%s", weft_reason()) : NULL;
        weft_fail(WEFT_ABSENT, "no rail here matches one there");
        bool started = row->path->connect(rank) == WEFT_OK;
        if (started && failed != NULL)
            announce_fallback(failed, rank, cause);
        else if (failed != NULL)
            weft_fail(WEFT_FAILED, "%s; nor over %s: %s", weft_reason(), failed->name, cause);
        free(cause);
        if (started)
            return;
        failed = row != &rows[SHM] ? row : NULL;
    }
    weft_die(1,
             "%s cannot reach rank %d on %s over %s: %s\n"
             "Check the network and firewall between the two; 'mpirun weft-info' lists each "
             "host's rails.",
             weft_job.host, rank, weft_job_host_of(rank),
             failed != NULL ? failed->name : "any path", weft_reason());
}

void weft_paths_connect(int rank)
{
    connect_from(rows, rank, NULL);
}

void weft_path_unreachable(const struct weft_path *path, int rank)
{
    if (weft_bundle_of(rank) == NULL)
        connect_from(row_of(path) + 1, rank, row_of(path));
}

void weft_link_up(struct weft_link *link, int rank)
{
    if (link->path == NULL) {
        weft_peer_attach(rank, link);
        return;
    }
    /* The peer chose TCP, and need not know that there is a fabric here. */
    if (link->path == &weft_tcp_path && networks[0] != link->path && weft_peers[rank] == NULL)
        announce_fallback(row_of(networks[0]), rank, "that host connected over tcp");
    weft_rails_add(link, rank);
}

/* Listing */

static void (*surveyor)(const char *path, const struct weft_rail *rail);
static const struct row *surveyed;

static void show_rail(const struct weft_rail *found)
{
    struct weft_rail rail = *found;
    if (rail.usable && (any_named ? !surveyed->named : surveyed == &rows[UDAPL])) {
        rail.usable = false;
        snprintf(rail.note, sizeof rail.note, "--transports (WEFT_TRANSPORTS) does not name %s",
                 surveyed->name);
    }
    surveyor(surveyed->name, &rail);
}

weft_status weft_paths_survey(void (*show)(const char *path, const struct weft_rail *rail))
{
    weft_status status = read_choice();
    surveyor = show;
    for (surveyed = rows + SHM + 1; surveyed < rows + PATH_COUNT && status == WEFT_OK; surveyed++) {
        const struct weft_path *path = surveyed->path;
        weft_fail(WEFT_ABSENT, "this Weft was built without it");
        if (path != NULL && (path->survey == NULL || path->survey(show_rail) == WEFT_OK))
            continue;
        struct weft_rail none = {.state = "", .numa_node = -1};
        snprintf(none.note, sizeof none.note, "%.*s", (int)strcspn(weft_reason(), "\n"),
                 weft_reason());
        show(surveyed->name, &none);
    }
    return status;
}

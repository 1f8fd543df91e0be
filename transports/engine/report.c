#include "transports/engine/report.h"

#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/settings.h"
#include "transports/engine/paths.h"
#include "transports/engine/rails.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

struct row {
    char path[8];
    char rail[48];
    uint64_t bytes; /* little-endian */
};

struct table {
    struct row *rows;
    size_t count;
};

uint64_t weft_shm_bytes;

static void add(struct table *table, const char *path, const char *rail, uint64_t bytes)
{
    struct row row = {0};
    snprintf(row.path, sizeof row.path, "%s", path);
    snprintf(row.rail, sizeof row.rail, "%s", rail);
    size_t at = 0;
    while (at < table->count && memcmp(&table->rows[at], &row, offsetof(struct row, bytes)) != 0)
        at++;
    if (at == table->count) {
        table->rows = weft_realloc(table->rows, ++table->count, sizeof row);
        table->rows[at] = row;
    }
    table->rows[at].bytes = htole64(le64toh(table->rows[at].bytes) + bytes);
}

static weft_status publish_own_rows(void)
{
    struct table table = {0};
    if (weft_shm_bytes != 0)
        add(&table, "shm", "-", weft_shm_bytes);
    for (const struct weft_bundle *bundle = weft_bundles; bundle != NULL; bundle = bundle->next) {
        for (int i = 0; i < bundle->lane_count; i++) {
            const struct weft_lane *lane = bundle->lanes[i];
            add(&table, lane->link->path->name, lane->link->rail->name, lane->bytes_received);
        }
    }
    weft_status status = WEFT_OK;
    if (table.count != 0)
        status = weft_job_publish("report", table.rows, table.count * sizeof(struct row));
    free(table.rows);
    return status;
}

static int compare_rows(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct row, bytes));
}

static void print_node(int node)
{
    struct table table = {0};
    int last_rank = 0;
    for (int rank = 0; rank < weft_job.size; rank++) {
        void *value;
        size_t bytes;
        if (weft_job.node_of[rank] != node ||
            weft_job_fetch(rank, "report", &value, &bytes) != WEFT_OK)
            continue;
        for (struct row *row = value; bytes >= sizeof *row; row++, bytes -= sizeof *row)
            add(&table, row->path, row->rail, le64toh(row->bytes));
        free(value);
        last_rank = rank;
    }
    if (table.count != 0)
        qsort(table.rows, table.count, sizeof(struct row), compare_rows);
    for (const struct row *row = table.rows; table.count-- > 0; row++)
        fprintf(stderr, "weft: %-16s %-7s %-16s %15llu\n", weft_job_host_of(last_rank), row->path,
                row->rail, (unsigned long long)le64toh(row->bytes));
    free(table.rows);
}

weft_status weft_report_open(void)
{
    char wanted = weft_setting_is_on(WEFT_SETTING_REPORT) ? 'y' : 'n';
    return weft_job.rank == 0 ? weft_job_publish("report-wanted", &wanted, 1) : WEFT_OK;
}

static bool is_wanted(void)
{
    void *answer;
    size_t bytes;
    if (weft_job_fetch(0, "report-wanted", &answer, &bytes) != WEFT_OK)
        return false;
    bool wanted = bytes == 1 && *(char *)answer == 'y';
    free(answer);
    return wanted;
}

void weft_report(void)
{
    if (!is_wanted())
        return;
    if (publish_own_rows() != WEFT_OK || weft_job_fence() != WEFT_OK) {
        weft_warn_once("cannot gather the report: %s", weft_reason());
    } else if (weft_job.rank == 0) {
        fprintf(stderr, "weft: %-16s %-7s %-16s %15s\n", "host", "path", "rail", "bytes received");
        for (int node = 0; node < weft_job.node_count; node++)
            print_node(node);
    }
}

/* Shows what Weft finds on this host. */
#include "runtime/memory.h"
#include "runtime/settings.h"
#include "transports/engine/paths.h"

#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char usage[] =
    "Usage: weft-info [OPTION]\n"
    "Shows this host's processors and network rails. 'mpirun weft-info' shows every host's.\n\n"
    "  --settings   list the WEFT_ variables, with their values here\n"
    "  --rails      name the path and the rails that a job would use\n"
    "  --json       show it all as one line of JSON\n"
    "  --version    show the version\n"
    "  --help       show this text";

static const struct {
    const char *name;
    hwloc_obj_type_t type;
} levels[] = {{"sockets", HWLOC_OBJ_PACKAGE},
              {"numa_nodes", HWLOC_OBJ_NUMANODE},
              {"cores", HWLOC_OBJ_CORE},
              {"threads", HWLOC_OBJ_PU}};

static char host[HOST_NAME_MAX + 1];
static const char *separator = "";

static void show_processors(const char *format)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return;
    bool is_loaded = hwloc_topology_load(topology) == 0;
    for (size_t i = 0; is_loaded && i < weft_countof(levels); i++)
        printf(format, levels[i].name, hwloc_get_nbobjs_by_type(topology, levels[i].type));
    hwloc_topology_destroy(topology);
}

static void show_rail(const char *path, const struct weft_rail *rail)
{
    printf("%s: %s", host, path);
    if (rail->name[0])
        printf(" %s, %s", rail->name, rail->state);
    if (rail->megabits > 0)
        printf(", %g Gb/s", rail->megabits / 1000.0);
    if (rail->name[0] && rail->numa_node >= 0)
        printf(", NUMA node %d", rail->numa_node);
    printf(": %s%s%s\n", rail->usable ? "usable" : "not usable", rail->note[0] ? ": " : "",
           rail->note);
}

static weft_status show_host(void)
{
    printf("%s: Weft " PACKAGE_VERSION, host);
    show_processors(", %s %d");
    putchar('\n');
    return weft_paths_survey(show_rail);
}

static const char *best_path;

static void name_rail(const char *path, const struct weft_rail *rail)
{
    if (rail->usable && !best_path)
        printf("%s rails", best_path = path);
    if (rail->usable && strcmp(path, best_path) == 0)
        printf(" %s", rail->name);
}

static weft_status show_rails(void)
{
    weft_status status = weft_paths_survey(name_rail);
    if (status == WEFT_OK)
        puts(best_path ? "" : "no rails");
    return status;
}

static void show_settings(void)
{
    for (enum weft_setting s = 0; s < WEFT_SETTING_COUNT; s++) {
        const char *value = weft_setting_text(s);
        printf("%s%s%s\n    %s\n    Default: %s.\n", weft_settings[s].variable, value ? "=" : "",
               value ? value : "", weft_settings[s].meaning, weft_settings[s].unset);
    }
}

static void show_json_text(const char *before, const char *name, const char *text)
{
    printf("%s\"%s\": %s", before, name, text ? "\"" : "null");
    for (const char *c = text; c && *c; c++)
        printf((unsigned char)*c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    if (text)
        putchar('"');
}

static void show_json_rail(const char *path, const struct weft_rail *rail)
{
    printf("%s", separator);
    separator = ", ";
    show_json_text("{", "path", path);
    show_json_text(", ", "name", rail->name);
    show_json_text(", ", "state", rail->state);
    show_json_text(", ", "note", rail->note);
    printf(", \"megabits\": %u, \"numa_node\": %d, \"usable\": %s}", rail->megabits,
           rail->numa_node, rail->usable ? "true" : "false");
}

static weft_status show_json(void)
{
    show_json_text("{", "version", PACKAGE_VERSION);
    show_json_text(", ", "host", host);
    show_processors(", \"%s\": %d");
    for (enum weft_setting s = 0; s < WEFT_SETTING_COUNT; s++)
        show_json_text(s == 0 ? ", \"settings\": {" : ", ", weft_settings[s].variable,
                       weft_setting_text(s));
    printf("}, \"rails\": [");
    weft_status status = weft_paths_survey(show_json_rail);
    puts("]}");
    return status;
}

int main(int argc, char **argv)
{
    const char *local_rank = getenv("MPI_LOCALRANKID");
    if (local_rank && strcmp(local_rank, "0") != 0)
        return 0; /* once a host */
    gethostname(host, sizeof host);
    const char *option = argc == 2 ? argv[1] : "";
    weft_status status = WEFT_OK;
    weft_settings_warn_of_typos();
    if (strcmp(option, "--help") == 0 || strcmp(option, "-h") == 0) {
        puts(usage);
    } else if (strcmp(option, "--version") == 0) {
        puts("weft-info (Weft) " PACKAGE_VERSION);
    } else if (strcmp(option, "--settings") == 0) {
        show_settings();
    } else if (argc == 1 || strcmp(option, "--json") == 0 || strcmp(option, "--rails") == 0) {
        status = weft_settings_check();
        if (status == WEFT_OK)
            status = argc == 1                       ? show_host()
                     : strcmp(option, "--json") == 0 ? show_json()
                                                     : show_rails();
    } else {
        (void)fprintf(stderr, "weft-info: cannot follow '%s'.\n%s\n", argv[argc - 1], usage);
        return 2;
    }
    if (status != WEFT_OK)
        (void)fprintf(stderr, "weft-info: %s\n", weft_reason());
    return status != WEFT_OK;
}

#include "transports/udapl/registry.h"

#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/settings.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

struct attempt {
    DAT_PROVIDER_INFO entry;
    bool last_resort;
    char *failure;
};

static const char *registry_file(void)
{
    const char *file = getenv("DAT_OVERRIDE");
    return file ? file : "/etc/dat.conf";
}

/* "node7" names node7.example.org too, and the reverse. */
static bool names_host(const char *item, size_t length, const char *host)
{
    size_t host_length = strlen(host), shorter = weft_min(length, host_length);
    return strncasecmp(item, host, shorter) == 0 &&
           (length == host_length || (length < host_length ? host : item)[shorter] == '.');
}

/* The providers named for this host, or else those named for every host. */
static char **named_providers(const char *host)
{
    char **items = weft_setting_list(WEFT_SETTING_DAT_PROVIDERS);
    size_t kept = 0;
    bool for_this_host = false;
    for (char **item = items; *item; item++) {
        char *colon = strchr(*item, ':');
        if (colon && names_host(*item, (size_t)(colon - *item), host)) {
            kept = for_this_host ? kept : 0;
            for_this_host = true;
            items[kept++] = colon + 1;
        } else if (!colon && !for_this_host) {
            items[kept++] = *item;
        }
    }
    items[kept] = NULL;
    return items;
}

/* ucm and mcm pin memory as they open, and crash the process if that or their datagram queue is
 * refused. Only the file tells which entries are theirs. */
static void mark_last_resorts(struct attempt *attempts, size_t count)
{
    FILE *file = fopen(registry_file(), "re");
    char line[1024], name[DAT_NAME_MAX_LENGTH], library[sizeof line];
    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, "%255s %*s %*s %*s %1023s", name, library) == 2 &&
            (strstr(library, "libdaploucm") || strstr(library, "libdaplomcm")))
            for (size_t i = 0; i < count; i++)
                attempts[i].last_resort |= strcmp(attempts[i].entry.ia_name, name) == 0;
    if (file)
        (void)fclose(file);
}

/* Gives the named entries, in their order, or else all. */
static size_t list_entries(char *const *names, struct attempt **attempts)
{
    DAT_COUNT listed = 0;
    weft_dat.dat_registry_list_providers(0, &listed, NULL); /* fails, but gives the count */
    struct attempt *all = *attempts = weft_alloc_zeroed((size_t)listed + 1, sizeof *all);
    DAT_PROVIDER_INFO **entries = weft_alloc_zeroed((size_t)listed + 1, sizeof *entries);
    for (DAT_COUNT i = 0; i < listed; i++)
        entries[i] = &all[i].entry;
    if (weft_dat.dat_registry_list_providers(listed, &listed, entries) != DAT_SUCCESS)
        listed = 0;
    free((void *)entries);
    if (!names[0]) {
        mark_last_resorts(all, (size_t)listed);
        return (size_t)listed;
    }
    size_t count = 0;
    for (*attempts = NULL; names[count]; count++) {
        DAT_COUNT at = 0;
        while (at < listed && strcmp(all[at].entry.ia_name, names[count]) != 0)
            at++;
        *attempts = weft_realloc(*attempts, count + 1, sizeof *all);
        struct attempt *named = &(*attempts)[count];
        *named =
            (struct attempt){.entry = all[at].entry,
                             .failure = at < listed ? NULL : weft_format("not in the registry")};
        strncpy(named->entry.ia_name, names[count], DAT_NAME_MAX_LENGTH - 1);
    }
    free(all);
    return count;
}

static bool try_entries(struct attempt *attempts, size_t count, bool last_resorts,
                        weft_status (*take)(struct weft_udapl_provider *))
{
    bool any = false;
    for (struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
        if (attempt->failure || attempt->last_resort != last_resorts)
            continue;
        struct weft_udapl_provider *provider = weft_udapl_open(&attempt->entry);
        if (!provider || take(provider) != WEFT_OK)
            attempt->failure = weft_format("%s", weft_reason());
        if (provider && attempt->failure)
            weft_udapl_close(provider);
        any |= !attempt->failure;
    }
    return any;
}

/* A stock registry has dozens of entries, so those that failed alike share a line, after the
 * remedy. */
static weft_status fail_for_none(const struct attempt *attempts, size_t count, const char *host)
{
    weft_fail(WEFT_FAILED,
              "no uDAPL provider opens on %s.\n%s %s. It needs an entry that names an active port "
              "of this host (see ibv_devinfo) or an interface on one (see 'ip address'), such as\n"
              "  ofa-v2-ib0 u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 \"ib0 0\" \"\"\n"
              "DAT_OVERRIDE can name another file, and WEFT_DAT_PROVIDERS chooses among its "
              "entries.%s",
              host, count ? "The registry is" : "No provider is listed in", registry_file(),
              count ? " These were tried:" : "");
    for (size_t first = 0; first < count; first++) {
        const char *failure = attempts[first].failure;
        size_t alike = 0;
        while (strcmp(attempts[alike].failure, failure) != 0)
            alike++;
        if (alike < first)
            continue;
        weft_fail(WEFT_FAILED, "%s\n  %s:", weft_reason(), failure);
        for (; alike < count; alike++)
            if (strcmp(attempts[alike].failure, failure) == 0)
                weft_fail(WEFT_FAILED, "%s %s", weft_reason(), attempts[alike].entry.ia_name);
    }
    return WEFT_FAILED;
}

weft_status weft_udapl_open_all(weft_status (*take)(struct weft_udapl_provider *provider))
{
    weft_status status = weft_dat_load();
    if (status != WEFT_OK)
        return status;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    char **names = named_providers(host);
    struct attempt *attempts;
    size_t count = list_entries(names, &attempts);
    bool any =
        try_entries(attempts, count, false, take) || try_entries(attempts, count, true, take);
    if (!any)
        status = fail_for_none(attempts, count, host);
    for (size_t i = 0; i < count; i++) {
        if (any && names[0] && attempts[i].failure)
            weft_warn_once("passing over the uDAPL provider %s, which WEFT_DAT_PROVIDERS names: %s",
                           attempts[i].entry.ia_name, attempts[i].failure);
        free(attempts[i].failure);
    }
    free(attempts);
    free((void *)names);
    return status;
}

#include "tools/mpirun/hosts.h"

#include "runtime/text.h"
#include "tools/mpirun/buffer.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ifaddrs.h>
#include <limits.h>
#include <netdb.h>
#include <unistd.h>

#define SPACE " \t\r\f\v"
enum { NAME_BYTES = 256, MOST_FILE_BYTES = 64 << 20 };

/* Names reach ssh as arguments, so none may look like an option or hold a shell's syntax. */
static bool is_name(const char *name)
{
    const char *at = strrchr(name, '@');
    const char *host = at ? at + 1 : name;
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("._-:%@", *c))
            return false;
    return *host && *host != '-' && *name != '-' && *name != '@';
}

static weft_status add_host(struct hosts *hosts, char *name, int slots)
{
    if (!is_name(name))
        return weft_fail(WEFT_FAILED, "'%s' is not a host name", name);
    for (char *c = strchr(name, '@') ? strrchr(name, '@') : name; *c; c++)
        *c = (char)tolower((unsigned char)*c);

    const struct weft_table_row *row = weft_table_row(&hosts->index, name);
    int index = row->index;
    if (index >= MOST_HOSTS)
        return weft_fail(WEFT_FAILED, "there are over %d hosts", MOST_HOSTS);
    if (index == hosts->count) {
        if ((index & (index - 1)) == 0)
            hosts->items = weft_realloc(hosts->items, 2 * (size_t)index, sizeof *hosts->items);
        hosts->items[hosts->count++] = (struct host){.name = row->name};
    }
    if (slots > MOST_RANKS - hosts->items[index].slots)
        return weft_fail(WEFT_FAILED, "%s has over %d slots", name, MOST_RANKS);
    hosts->items[index].slots += slots;
    return WEFT_OK;
}

/* Reads "08-16" or "3", and moves past it. */
static bool read_range(const char **text, long *first, long *last, int *width)
{
    char *end = NULL;
    *width = (int)strspn(*text, "0123456789");
    *first = *last = strtol(*text, &end, 10);
    if (*end == '-' && isdigit((unsigned char)end[1]))
        *last = strtol(end + 1, &end, 10);
    *text = end;
    return *width > 0 && *first <= *last && *last < INT_MAX && (*end == ',' || *end == ']');
}

/* Adds every name that `pattern` stands for, as "rack[1-2]n[01-04,09]" does for ten. */
static weft_status add_pattern(struct hosts *hosts, char *pattern, int slots)
{
    if (strlen(pattern) >= MOST_HOSTS || strcspn(pattern, "[") >= NAME_BYTES)
        return weft_fail(WEFT_FAILED, "'%.32s...' is too long for a host name", pattern);
    const char *open = strchr(pattern, '[');
    if (!open)
        return add_host(hosts, pattern, slots);
    const char *close = strchr(open, ']');
    weft_status status = WEFT_OK;
    for (const char *next = open; status == WEFT_OK && next != close;) {
        long first = 0, last = 0;
        int width = 0;
        next++;
        if (!read_range(&next, &first, &last, &width) || !close)
            return weft_fail(WEFT_FAILED, "'%s' has no range like [01-16,20]", pattern);
        for (long number = first; status == WEFT_OK && number <= last; number++) {
            char *name = weft_format("%.*s%0*ld%s", (int)(open - pattern), pattern, width, number,
                                     close + 1);
            status = add_pattern(hosts, name, slots);
            free(name);
        }
    }
    return status;
}

static weft_status parse_slots(const char *text, long *slots)
{
    return text && weft_parse_number(text, 1, MOST_RANKS, slots)
               ? WEFT_OK
               : weft_fail(WEFT_FAILED, "'%s' is not a number of slots from 1 to %d",
                           text ? text : "", MOST_RANKS);
}

/* "h", "h:4", "fe80::1" or "[fe80::1]:4". `slots` is 0 unless the line gave them apart. */
static weft_status add_entry(struct hosts *hosts, char *entry, long slots)
{
    struct in6_addr address;
    char *colon = strrchr(entry, ':');
    char *bracket = strchr(entry, ']');
    char *host = strchr(entry, '@') ? strrchr(entry, '@') + 1 : entry;
    if (*entry == '[' && bracket && memchr(entry, ':', (size_t)(bracket - entry))) {
        if (bracket[1] && bracket[1] != ':')
            return weft_fail(WEFT_FAILED, "'%s' is not a host name", entry);
        colon = bracket[1] ? bracket + 1 : NULL;
        *bracket = '\0';
        entry++;
    } else if (inet_pton(AF_INET6, host, &address) == 1) {
        colon = NULL;
    } else if (colon) {
        colon = strchr(entry, ':');
    }
    if (colon) {
        *colon = '\0';
        if (slots > 0 && colon[1])
            return weft_fail(WEFT_FAILED, "the slots of %s are given twice", entry);
        if (slots == 0 && parse_slots(colon + 1, &slots) != WEFT_OK)
            return WEFT_FAILED;
    }
    return add_pattern(hosts, entry, slots > 0 ? (int)slots : 1);
}

/* Splits at the commas and spaces that are outside brackets. */
static weft_status add_entries(struct hosts *hosts, const char *list, long slots)
{
    weft_status status = WEFT_OK;
    while (status == WEFT_OK && *(list += strspn(list, ",\n" SPACE))) {
        size_t bytes = 0;
        for (bool inside = false; list[bytes] && (inside || !strchr(",\n" SPACE, list[bytes]));
             bytes++)
            inside = list[bytes] == '[' || (inside && list[bytes] != ']');
        char *entry = weft_copy(list, bytes);
        status = add_entry(hosts, entry, slots);
        free(entry);
        list += bytes;
    }
    return status;
}

weft_status hosts_parse_list(struct hosts *hosts, const char *list)
{
    weft_status status = add_entries(hosts, list, 0);
    if (status == WEFT_OK && hosts->count == 0)
        return weft_fail(WEFT_FAILED, "the list of hosts is empty");
    return status;
}

/* What may follow the name: "4", ": 4", "slots=4", "max_slots=8". */
static weft_status parse_attributes(char **words, long *slots)
{
    long limit = 0;
    for (; *words; words++) {
        long *number = weft_choose(*words, "max_slots/max-slots") == 0 ? &limit : slots;
        if (number == &limit || weft_choose(*words, "slots/slot/cpu/count/:") == 0)
            words++;
        else if (!isdigit((unsigned char)(*words)[**words == ':']))
            return weft_fail(WEFT_FAILED, "'%s' is not understood; write HOST slots=N", *words);
        if (*number > 0)
            return weft_fail(WEFT_FAILED, "the slots are given twice");
        if (parse_slots(*words ? *words + (**words == ':') : NULL, number) != WEFT_OK)
            return WEFT_FAILED;
    }
    if (*slots == 0)
        *slots = limit;
    return WEFT_OK;
}

static weft_status parse_line(struct hosts *hosts, char *line)
{
    line[strcspn(line, "#")] = '\0';
    /* Pasted text brings no-break spaces, and joined files bring byte-order marks. */
    static const char *const blanks[] = {"\xef\xbb\xbf", "\xc2\xa0"};
    for (size_t i = 0; i < weft_countof(blanks); i++)
        for (char *at = line; (at = strstr(at, blanks[i]));)
            memset(at, ' ', strlen(blanks[i]));

    line += strspn(line, SPACE);
    if (line[strcspn(line, "=" SPACE)] == '=')
        return weft_fail(WEFT_FAILED, "the line does not begin with a host");
    char **words = weft_split(line, "=" SPACE);
    long slots = 0;
    weft_status status = words[0] ? parse_attributes(words + 1, &slots) : WEFT_OK;
    if (words[0] && status == WEFT_OK)
        status = add_entries(hosts, words[0], slots);
    free((void *)words);
    return status;
}

/* A copy with one byte a character and "\n" for each kind of line end. Names are ASCII, so of
 * UTF-16 it is enough to keep that. A NUL becomes a character that no name has. */
static char *plain_text(const char *text, size_t bytes)
{
    bool is_little = bytes >= 2 && memcmp(text, "\xff\xfe", 2) == 0;
    bool is_wide = is_little || (bytes >= 2 && memcmp(text, "\xfe\xff", 2) == 0);
    char *plain = weft_alloc(bytes + 1);
    size_t used = 0;
    char previous = '\0';
    for (size_t at = is_wide ? 2 : 0; at + is_wide < bytes; at += 1 + is_wide) {
        char c = text[at + (is_wide && !is_little)];
        if (c == '\0' || (is_wide && text[at + is_little]))
            c = '?';
        if (c != '\n' || previous != '\r')
            plain[used++] = (char)(c == '\r' ? '\n' : c);
        previous = c;
    }
    plain[used] = '\0';
    return plain;
}

weft_status hosts_parse_file(struct hosts *hosts, const char *name, const char *text, size_t bytes)
{
    char *plain = plain_text(text, bytes);
    char *rest = plain;
    weft_status status = WEFT_OK;
    for (int number = 1; status == WEFT_OK && rest; number++)
        if (parse_line(hosts, strsep(&rest, "\n")) != WEFT_OK)
            status = weft_fail(WEFT_FAILED, "%s, line %d: %s", name, number, weft_reason());
    free(plain);
    if (status == WEFT_OK && hosts->count == 0)
        return weft_fail(WEFT_FAILED, "%s names no host", name);
    return status;
}

weft_status hosts_read_file(struct hosts *hosts, const char *path)
{
    struct buffer file = {0};
    weft_status status = buffer_load(&file, path, MOST_FILE_BYTES) == WEFT_OK
                             ? hosts_parse_file(hosts, path, file.data, file.bytes)
                             : weft_fail(WEFT_FAILED, "cannot read the host file %s: %m", path);
    buffer_free(&file);
    return status;
}

/* Gives the hosts their slots from a list like "4(x3),2"; false unless it has one for each. */
static bool apply_slurm_counts(struct hosts *hosts, const char *counts)
{
    int index = 0;
    while (counts && *counts) {
        char *end = NULL;
        long slots = strtol(counts, &end, 10);
        long repeats = strncmp(end, "(x", 2) == 0 ? strtol(end + 2, &end, 10) : 1;
        if (slots < 1 || slots > MOST_RANKS || repeats > hosts->count - index)
            return false;
        while (repeats-- > 0)
            hosts->items[index++].slots = (int)slots;
        counts = end + strspn(end, "),");
    }
    return index == hosts->count;
}

static weft_status read_slurm(struct hosts *hosts, const char *nodes)
{
    if (hosts_parse_list(hosts, nodes) != WEFT_OK)
        return weft_fail(WEFT_FAILED, "SLURM_JOB_NODELIST: %s", weft_reason());
    if (!apply_slurm_counts(hosts, getenv("SLURM_TASKS_PER_NODE")) &&
        !apply_slurm_counts(hosts, getenv("SLURM_JOB_CPUS_PER_NODE")))
        return weft_fail(WEFT_FAILED, "SLURM_TASKS_PER_NODE does not match the nodes %s", nodes);
    return WEFT_OK;
}

/* "a 4 b 2" */
static weft_status read_lsf(struct hosts *hosts, const char *pairs)
{
    char **words = weft_split(pairs, SPACE);
    weft_status status = WEFT_OK;
    for (char **word = words; status == WEFT_OK && *word; word += 2) {
        long slots = 0;
        if (parse_slots(word[1], &slots) != WEFT_OK || add_entry(hosts, *word, slots) != WEFT_OK)
            status = weft_fail(WEFT_FAILED, "LSB_MCPU_HOSTS: %s", weft_reason());
    }
    free((void *)words);
    return status;
}

weft_status hosts_read_allocation(struct hosts *hosts)
{
    static const struct {
        const char *variable;
        weft_status (*read)(struct hosts *hosts, const char *value);
    } schedulers[] = {
        {"SLURM_JOB_NODELIST", read_slurm}, {"PBS_NODEFILE", hosts_read_file},
        {"LSB_MCPU_HOSTS", read_lsf},       {"LSB_DJOB_HOSTFILE", hosts_read_file},
        {"LSB_HOSTS", hosts_parse_list},
    };
    for (size_t i = 0; i < weft_countof(schedulers); i++) {
        const char *value = getenv(schedulers[i].variable);
        if (value && *value)
            return schedulers[i].read(hosts, value);
    }
    return WEFT_OK;
}

static bool is_own_address(const char *name)
{
    struct in6_addr parsed;
    struct ifaddrs *all = NULL;
    if ((inet_pton(AF_INET, name, &parsed) != 1 && inet_pton(AF_INET6, name, &parsed) != 1) ||
        getifaddrs(&all) != 0)
        return false;
    bool found = false;
    for (struct ifaddrs *each = all; each && !found; each = each->ifa_next) {
        char text[NI_MAXHOST];
        found = each->ifa_addr &&
                getnameinfo(each->ifa_addr, sizeof(struct sockaddr_in6), text, sizeof text, NULL, 0,
                            NI_NUMERICHOST) == 0 &&
                strcmp(text, name) == 0;
    }
    freeifaddrs(all);
    return found;
}

bool host_is_local(const char *name)
{
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof own);
    const char *slurm_name = getenv("SLURMD_NODENAME");
    /* "a" is "a.example", but "a.example" need not be the host that calls itself "a". */
    size_t bytes = strlen(name);
    bool is_own_name = strncasecmp(name, own, bytes) == 0 && (!own[bytes] || own[bytes] == '.');
    return is_own_name || strcmp(name, "localhost") == 0 ||
           (slurm_name && strcasecmp(name, slurm_name) == 0) || is_own_address(name);
}

void hosts_free(struct hosts *hosts)
{
    free(hosts->items);
    weft_table_clear(&hosts->index);
    *hosts = (struct hosts){0};
}

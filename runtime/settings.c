#include "runtime/settings.h"

#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/text.h"

#include <stdlib.h>
#include <unistd.h>

const struct weft_setting_row weft_settings[WEFT_SETTING_COUNT] = {
    [WEFT_SETTING_TRANSPORTS] = {"WEFT_TRANSPORTS", WEFT_TEXT, 0, "the fastest that work",
                                 "The paths to use, from shm, tcp, verbs, rdmacm, udapl and psm2."},
    [WEFT_SETTING_RAILS] = {"WEFT_RAILS", WEFT_TEXT, 0, "all that work",
                            "The interfaces, adapters and ports to use, or after ^ to leave out."},
    [WEFT_SETTING_REPORT] = {"WEFT_REPORT", WEFT_SWITCH, 0, "off",
                             "Print at the end how many bytes each path and rail carried."},
    [WEFT_SETTING_SSH] = {"WEFT_SSH", WEFT_TEXT, 0, "srun in a Slurm allocation, otherwise ssh",
                          "The command, with its options, by which mpirun reaches other hosts."},
    [WEFT_SETTING_HOST_TIMEOUT] =
        {"WEFT_HOST_TIMEOUT", WEFT_NUMBER, 86400, "30",
         "The seconds after which mpirun gives up a silent host; 0 for never."},
    [WEFT_SETTING_IB_PKEY] = {"WEFT_IB_PKEY", WEFT_NUMBER, 0xffff, "the port's default partition",
                              "The InfiniBand partition key."},
    [WEFT_SETTING_IB_GID] = {"WEFT_IB_GID", WEFT_NUMBER, 255, "chosen for each port",
                             "The index in each port's table of global identifiers."},
    [WEFT_SETTING_IB_SERVICE_LEVEL] = {"WEFT_IB_SERVICE_LEVEL", WEFT_NUMBER, 15, "0",
                                       "The InfiniBand service level."},
    [WEFT_SETTING_DAT_PROVIDERS] =
        {"WEFT_DAT_PROVIDERS", WEFT_TEXT, 0, "those that work",
         "The uDAPL providers to use, as NAME, or HOST:NAME for one host."},
    [WEFT_SETTING_CC] = {"WEFT_CC", WEFT_TEXT, 0, "the one that built Weft",
                         "The compiler that mpicc runs."},
    [WEFT_SETTING_CXX] = {"WEFT_CXX", WEFT_TEXT, 0, "the one that Weft was configured with",
                          "The compiler that mpicxx runs."},
    [WEFT_SETTING_FC] = {"WEFT_FC", WEFT_TEXT, 0, "the one that Weft was configured with",
                         "The compiler that mpifort runs."},
};

const char *weft_setting_text(enum weft_setting setting)
{
    const char *text = getenv(weft_settings[setting].variable);
    return text && text[strspn(text, " \t\r\n")] ? text : NULL;
}

char **weft_setting_list(enum weft_setting setting)
{
    const char *text = weft_setting_text(setting);
    return weft_split(text ? text : "", ", \t\r\n");
}

/* 1 for on, 0 for off, -1 for neither. */
static int switch_position(enum weft_setting setting)
{
    char **items = weft_setting_list(setting);
    int position = !items[0]  ? 0
                   : items[1] ? -1
                              : weft_choose(items[0], "0/off/no/false 1/on/yes/true");
    free((void *)items);
    return position;
}

bool weft_setting_is_on(enum weft_setting setting)
{
    return switch_position(setting) == 1;
}

long weft_setting_number(enum weft_setting setting, long if_unset)
{
    const char *text = weft_setting_text(setting);
    long number = 0;
    return text && weft_parse_number(text, 0, weft_settings[setting].most, &number) ? number
                                                                                    : if_unset;
}

static void warn_if_unknown(const char *assignment)
{
    char *variable = weft_copy(assignment, strcspn(assignment, "="));
    const char *nearest = NULL;
    size_t least = 4;
    for (enum weft_setting s = 0; s < WEFT_SETTING_COUNT; s++) {
        size_t distance = weft_edit_distance(variable, weft_settings[s].variable);
        if (distance < least) {
            least = distance;
            nearest = weft_settings[s].variable;
        }
    }
    if (!nearest)
        weft_warn_once("%s is not a setting. 'weft-info --settings' lists them.", variable);
    else if (strcmp(variable, nearest) != 0)
        weft_warn_once("%s is not a setting. Did you mean %s?", variable, nearest);
    free(variable);
}

void weft_settings_warn_of_typos(void)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, "WEFT_", 5) == 0 && strncmp(*entry, "WEFT_TEST_", 10) != 0)
            warn_if_unknown(*entry);
}

weft_status weft_settings_check(void)
{
    for (enum weft_setting s = 0; s < WEFT_SETTING_COUNT; s++) {
        const struct weft_setting_row *row = &weft_settings[s];
        const char *text = weft_setting_text(s);
        if (text && row->kind == WEFT_SWITCH && switch_position(s) < 0)
            return weft_fail(WEFT_FAILED, "%s is '%s': set it to 1 or 0.", row->variable, text);
        if (text && row->kind == WEFT_NUMBER && weft_setting_number(s, -1) < 0)
            return weft_fail(WEFT_FAILED, "%s is '%s': set it to a number from 0 to %ld.",
                             row->variable, text, row->most);
    }
    return WEFT_OK;
}

/* The WEFT_ environment variables. A variable that is empty counts as unset. */
#ifndef WEFT_RUNTIME_SETTINGS_H
#define WEFT_RUNTIME_SETTINGS_H

#include "runtime/status.h"

#include <stdbool.h>

enum weft_setting {
    WEFT_SETTING_TRANSPORTS,
    WEFT_SETTING_RAILS,
    WEFT_SETTING_REPORT,
    WEFT_SETTING_SSH,
    WEFT_SETTING_HOST_TIMEOUT,
    WEFT_SETTING_IB_PKEY,
    WEFT_SETTING_IB_GID,
    WEFT_SETTING_IB_SERVICE_LEVEL,
    WEFT_SETTING_DAT_PROVIDERS,
    WEFT_SETTING_CC,
    WEFT_SETTING_CXX,
    WEFT_SETTING_FC,
    WEFT_SETTING_COUNT
};

struct weft_setting_row {
    const char *variable;
    enum { WEFT_TEXT, WEFT_SWITCH, WEFT_NUMBER } kind;
    long most;           /* of a number */
    const char *unset;   /* what happens by default, in words */
    const char *meaning; /* one sentence */
};

extern const struct weft_setting_row weft_settings[WEFT_SETTING_COUNT];

/* Fails for a bad value. weft_job_join calls it, so the readers below meet only good values. */
weft_status weft_settings_check(void);

/* Warns of each WEFT_ variable that is no setting. */
void weft_settings_warn_of_typos(void);

/* NULL if unset. */
const char *weft_setting_text(enum weft_setting setting);

/* The items between commas or spaces, and a NULL; none if unset. One free releases it all. */
char **weft_setting_list(enum weft_setting setting);

bool weft_setting_is_on(enum weft_setting setting);

long weft_setting_number(enum weft_setting setting, long if_unset);

/* The seconds to wait for what may only be slow, such as the start of a rank: twice
 * WEFT_HOST_TIMEOUT, or if that is unset ten minutes. 0 for no limit. */
static inline long weft_long_patience(void)
{
    return 2 * weft_setting_number(WEFT_SETTING_HOST_TIMEOUT, 300);
}

#endif

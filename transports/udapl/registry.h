/* The DAT registry lists what a host might have. Only opening an entry tells whether it does. */
#ifndef WEFT_UDAPL_REGISTRY_H
#define WEFT_UDAPL_REGISTRY_H

#include "transports/udapl/provider.h"

/* Opens each entry that WEFT_DAT_PROVIDERS allows and hands it to `take`, which owns it after
 * WEFT_OK, and otherwise gives a reason. If none is taken, fails with what became of each. */
weft_status weft_udapl_open_all(weft_status (*take)(struct weft_udapl_provider *provider));

#endif

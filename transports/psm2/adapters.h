/* This node's Omni-Path adapters, found without loading libpsm2, which is slow to load and to
 * probe. */
#ifndef WEFT_PSM2_ADAPTERS_H
#define WEFT_PSM2_ADAPTERS_H

#include "transports/engine/path.h"

enum { WEFT_PSM2_MAX_UNITS = 4 }; /* as many as the library drives */

struct weft_psm2_adapters {
    int count;
    struct weft_rail units[WEFT_PSM2_MAX_UNITS];
};

/* WEFT_ABSENT if there is none, usable or not. */
weft_status weft_psm2_find_adapters(struct weft_psm2_adapters *adapters);

/* Tells the library to use every usable adapter, and describes them as the one rail they make. */
weft_status weft_psm2_choose_adapters(const struct weft_psm2_adapters *adapters,
                                      struct weft_rail *rail);

/* Fails with the likely cause of the library's refusal to open the adapters. */
weft_status weft_psm2_diagnose(const struct weft_psm2_adapters *adapters, const char *refusal);

#endif

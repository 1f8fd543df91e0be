/* This node's Omni-Path adapters, found without loading libpsm2, which is slow to load and to
 * probe. */
#ifndef WEFT_PSM2_ADAPTERS_H
#define WEFT_PSM2_ADAPTERS_H

#include "transports/engine/path.h"

/* As a path's survey, but `show` may be NULL. Comes before the other two. */
weft_status weft_psm2_find_adapters(void (*show)(const struct weft_rail *rail));

/* Tells the library to use every usable adapter, and describes them as the one rail they make. */
weft_status weft_psm2_choose_adapters(struct weft_rail *rail);

/* Fails with the likely cause of the library's refusal to open the adapters. */
weft_status weft_psm2_diagnose(const char *refusal);

#endif

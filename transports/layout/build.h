/* Making layouts: begin, append the parts in the order of the stream, and finish. */
#ifndef WEFT_LAYOUT_BUILD_H
#define WEFT_LAYOUT_BUILD_H

#include "transports/layout/layout.h"

/* Contiguous bytes. Where `word` is above 1, a rank that swaps bytes mirrors each such word. */
struct weft_layout *weft_layout_of_bytes(size_t bytes, size_t word);

struct weft_layout *weft_layout_begin(void);

/* Appends `count` blocks, `stride` apart from `offset` on, each an array of `length` parts.
 * The caller has made sure that the sizes and bounds fit in ptrdiff_t. */
void weft_layout_append(struct weft_layout **building, ptrdiff_t offset, size_t count,
                        ptrdiff_t stride, size_t length, struct weft_layout *part);

/* Appends contiguous bytes, at least one, that need no conversion. */
void weft_layout_append_bytes(struct weft_layout **building, ptrdiff_t offset, size_t bytes);

/* The only part of a layout: blocks that need no conversion, each at its distance from `low`. The
 * layout takes over `places`, of which one is 0. */
void weft_layout_append_table(struct weft_layout **building, ptrdiff_t low, uint32_t *places,
                              size_t count, size_t block);

/* Returns the first reference, or NULL if the bounds overflow. */
struct weft_layout *weft_layout_finish(struct weft_layout *building, ptrdiff_t extent);

/* Whether one element is a single piece that needs no conversion. */
bool weft_layout_is_contiguous(const struct weft_layout *layout);

#endif

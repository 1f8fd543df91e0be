/* A hash table from an envelope to a queue of entries, oldest first. */
#ifndef WEFT_ENGINE_INDEX_H
#define WEFT_ENGINE_INDEX_H

#include "transports/engine/engine.h"

/* All zeros is an empty index. */
struct weft_index {
    struct weft_index_entry **buckets;
    size_t bucket_count, key_count;
};

void weft_index_add(struct weft_index *index, struct weft_index_entry *entry,
                    struct weft_envelope key);
void weft_index_remove(struct weft_index *index, struct weft_index_entry *entry);

/* The link that points at the key's oldest entry, or else the NULL that ends its bucket. */
struct weft_index_entry **weft_index_find(const struct weft_index *index, struct weft_envelope key);

static inline struct weft_index_entry *weft_index_oldest(const struct weft_index *index,
                                                         struct weft_envelope key)
{
    return index->key_count ? *weft_index_find(index, key) : NULL;
}

void weft_index_free(struct weft_index *index);

#endif

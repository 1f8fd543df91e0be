/* Only a key's oldest entry is in a bucket, so a long queue never slows another key. */
#include "transports/engine/index.h"

#include "runtime/memory.h"

#include <stdlib.h>

/* Neighbouring tags get neighbouring buckets, which share cache lines and never collide. */
struct weft_index_entry **weft_index_find(const struct weft_index *index, struct weft_envelope key)
{
    const uint64_t golden = 0x9e3779b97f4a7c15U;
    uint32_t tag = (uint32_t)key.tag;
    uint64_t hash = ((key.context * golden + (uint32_t)key.source) * golden + tag / 8) * golden;
    struct weft_index_entry **link =
        &index->buckets[hash >> (64 - __builtin_ctzll(index->bucket_count)) ^ tag % 8];
    while (*link && ((*link)->key.context != key.context || (*link)->key.source != key.source ||
                     (*link)->key.tag != key.tag))
        link = &(*link)->next_key;
    return link;
}

static void point(struct weft_index_entry **link, struct weft_index_entry *entry)
{
    *link = entry;
    if (entry)
        entry->link = link;
}

static void grow(struct weft_index *index)
{
    struct weft_index old = *index;
    index->bucket_count = weft_max(64, 4 * old.bucket_count);
    index->buckets = weft_alloc_zeroed(index->bucket_count, sizeof(struct weft_index_entry *));
    for (size_t bucket = 0; bucket < old.bucket_count; bucket++) {
        while (old.buckets[bucket]) {
            struct weft_index_entry *entry = old.buckets[bucket];
            old.buckets[bucket] = entry->next_key;
            entry->next_key = NULL;
            point(weft_index_find(index, entry->key), entry);
        }
    }
    free(old.buckets);
}

void weft_index_add(struct weft_index *index, struct weft_index_entry *entry,
                    struct weft_envelope key)
{
    if (2 * index->key_count >= index->bucket_count)
        grow(index);
    struct weft_index_entry **link = weft_index_find(index, key);
    entry->key = key;
    entry->next_key = NULL;
    if (*link) {
        entry->link = NULL;
        weft_list_append(&(*link)->same_key, &entry->same_key);
    } else {
        weft_list_init(&entry->same_key);
        point(link, entry);
        index->key_count++;
    }
}

void weft_index_remove(struct weft_index *index, struct weft_index_entry *entry)
{
    if (weft_list_is_empty(&entry->same_key)) {
        point(entry->link, entry->next_key);
        index->key_count--;
        return;
    }
    if (entry->link) {
        struct weft_index_entry *heir =
            weft_container_of(entry->same_key.next, struct weft_index_entry, same_key);
        point(entry->link, heir);
        point(&heir->next_key, entry->next_key);
    }
    weft_list_remove(&entry->same_key);
}

void weft_index_free(struct weft_index *index)
{
    free(index->buckets);
    *index = (struct weft_index){0};
}

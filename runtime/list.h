/* A circular list whose nodes live inside its members. */
#ifndef WEFT_RUNTIME_LIST_H
#define WEFT_RUNTIME_LIST_H

#include <stdbool.h>

struct weft_list {
    struct weft_list *next, *previous;
};

static inline void weft_list_init(struct weft_list *list)
{
    list->next = list->previous = list;
}

static inline bool weft_list_is_empty(const struct weft_list *list)
{
    return list->next == list;
}

static inline void weft_list_append(struct weft_list *list, struct weft_list *node)
{
    struct weft_list *last = list->previous;
    node->next = list;
    last->next = node;
    node->previous = last;
    list->previous = node;
}

static inline void weft_list_remove(struct weft_list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
}

#endif

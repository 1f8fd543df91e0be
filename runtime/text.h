/* Reading what people type. */
#ifndef WEFT_RUNTIME_TEXT_H
#define WEFT_RUNTIME_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/* A whole decimal or 0x number from `least` to `most`, with optional space around it. */
bool weft_parse_number(const char *text, long least, long most, long *number);

/* The non-empty pieces between separators, and a NULL. One free releases it all. */
char **weft_split(const char *text, const char *separators);

/* The word's position among choices like "none thread/hwthread core", where "a/b" are two spellings
 * of one, ignoring case; or -1. */
int weft_choose(const char *word, const char *choices);

/* How many insertions, deletions and replacements turn one word into the other, ignoring case. */
size_t weft_edit_distance(const char *typed, const char *known);

#endif

#include "runtime/text.h"

#include "runtime/memory.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

bool weft_parse_number(const char *text, long least, long most, long *number)
{
    char *end = NULL;
    errno = 0;
    long value = strtol(text, &end, strcasestr(text, "0x") ? 16 : 10);
    if (errno != 0 || end == text || end[strspn(end, " \t\r\n")] || value < least || value > most)
        return false;
    *number = value;
    return true;
}

char **weft_split(const char *text, const char *separators)
{
    size_t bytes = strlen(text) + 1;
    size_t most = bytes / 2 + 1;
    char **pieces = (char **)weft_alloc(most * sizeof *pieces + bytes);
    char *rest = memcpy((void *)(pieces + most), text, bytes);
    size_t count = 0;
    for (char *piece; (piece = strsep(&rest, separators));)
        if (*piece)
            pieces[count++] = piece;
    pieces[count] = NULL;
    return pieces;
}

int weft_choose(const char *word, const char *choices)
{
    for (int position = 0; *choices;) {
        size_t length = strcspn(choices, "/ ");
        if (length == strlen(word) && strncasecmp(choices, word, length) == 0)
            return position;
        position += choices[length] == ' ';
        choices += length + (choices[length] != '\0');
    }
    return -1;
}

size_t weft_edit_distance(const char *typed, const char *known)
{
    size_t length = strlen(known);
    size_t *row = weft_alloc((length + 1) * sizeof *row);
    for (size_t k = 0; k <= length; k++)
        row[k] = k;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t k = 1; k <= length; k++) {
            bool differs = tolower((unsigned char)*typed) != tolower((unsigned char)known[k - 1]);
            size_t best = weft_min(diagonal + differs, weft_min(row[k], row[k - 1]) + 1);
            diagonal = row[k];
            row[k] = best;
        }
    }
    size_t distance = row[length];
    free(row);
    return distance;
}

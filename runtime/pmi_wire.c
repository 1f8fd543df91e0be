#include "runtime/pmi_wire.h"

#include "runtime/memory.h"
#include "runtime/text.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static const char hex_digits[] = "0123456789abcdef";

void weft_pmi_parse(char *text, struct weft_pmi_line *line)
{
    line->count = 0;
    for (char *word; line->count < weft_countof(line->fields) && (word = strsep(&text, " \t\r"));) {
        const char *name = strsep(&word, "=");
        if (word) {
            line->fields[line->count].name = name;
            line->fields[line->count++].value = word;
        }
    }
}

const char *weft_pmi_text(const struct weft_pmi_line *line, const char *name)
{
    for (size_t i = 0; i < line->count; i++)
        if (strcmp(line->fields[i].name, name) == 0)
            return line->fields[i].value;
    return "";
}

long weft_pmi_number(const struct weft_pmi_line *line, const char *name, long otherwise)
{
    long number = 0;
    return weft_parse_number(weft_pmi_text(line, name), LONG_MIN, LONG_MAX, &number) ? number
                                                                                     : otherwise;
}

void weft_hex_encode(char *digits, const void *bytes, size_t count)
{
    for (const uint8_t *byte = bytes; count > 0; count--, byte++) {
        *digits++ = hex_digits[*byte >> 4];
        *digits++ = hex_digits[*byte & 15];
    }
    *digits = '\0';
}

bool weft_hex_decode(void *bytes, const char *digits, size_t count)
{
    uint8_t *out = bytes;
    if (strspn(digits, hex_digits) / 2 < count)
        return false;
    for (size_t i = 0; i < count; i++)
        out[i] = (uint8_t)((strchr(hex_digits, digits[2 * i]) - hex_digits) << 4 |
                           (strchr(hex_digits, digits[2 * i + 1]) - hex_digits));
    return true;
}

size_t weft_pmi_compose(char line[WEFT_PMI_LINE_BYTES], const char *command, long number,
                        const char *text)
{
    size_t used = (size_t)snprintf(line, 128, "cmd=%s number=%ld text=", command, number);
    size_t count = strnlen(text, 4000);
    weft_hex_encode(line + used, text, count);
    used += 2 * count;
    line[used++] = '\n';
    return used;
}

char *weft_pmi_decode_text(const struct weft_pmi_line *line)
{
    const char *digits = weft_pmi_text(line, "text");
    char *text = weft_alloc_zeroed(strlen(digits) / 2 + 1, 1);
    weft_hex_decode(text, digits, strlen(digits) / 2);
    return text;
}

/* The lines of the PMI-1 protocol, for both its ends: "cmd=get kvsname=job key=a\n". */
#ifndef WEFT_RUNTIME_PMI_WIRE_H
#define WEFT_RUNTIME_PMI_WIRE_H

#include <stdbool.h>
#include <stddef.h>

/* Slurm takes only 1024; the longer lines go between Weft's ranks and its mpirun. */
enum { WEFT_PMI_LINE_BYTES = 8192 };

/* The fields of one line. They point into the text that was parsed. */
struct weft_pmi_line {
    size_t count;
    struct {
        const char *name, *value;
    } fields[16];
};

/* Cuts up the text, which has no newline. Words that are not fields are passed over. */
void weft_pmi_parse(char *text, struct weft_pmi_line *line);

/* "" if the line has no such field. */
const char *weft_pmi_text(const struct weft_pmi_line *line, const char *name);
long weft_pmi_number(const struct weft_pmi_line *line, const char *name, long otherwise);

/* Writes "cmd=COMMAND number=NUMBER text=HEX\n", the form of what Weft adds to PMI-1, and returns
 * its length. A text of over 4000 bytes is cut. */
size_t weft_pmi_compose(char line[WEFT_PMI_LINE_BYTES], const char *command, long number,
                        const char *text);

/* The text of such a line, to be freed. */
char *weft_pmi_decode_text(const struct weft_pmi_line *line);

/* Writes 2 * count digits and a NUL. Safe in a signal handler. */
void weft_hex_encode(char *digits, const void *bytes, size_t count);

/* Reads 2 * count digits; false if they are not all there. */
bool weft_hex_decode(void *bytes, const char *digits, size_t count);

#endif

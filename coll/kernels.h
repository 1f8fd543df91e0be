/* The predefined reductions, as loops in the widest vector code that the processor has. */
#ifndef WEFT_COLL_KERNELS_H
#define WEFT_COLL_KERNELS_H

#include <stddef.h>

enum weft_operation {
    WEFT_OP_MAX,
    WEFT_OP_MIN,
    WEFT_OP_SUM,
    WEFT_OP_PROD,
    WEFT_OP_LAND,
    WEFT_OP_BAND,
    WEFT_OP_LOR,
    WEFT_OP_BOR,
    WEFT_OP_LXOR,
    WEFT_OP_BXOR,
    WEFT_OP_MINLOC,
    WEFT_OP_MAXLOC,
    WEFT_OP_REPLACE, /* gives the right operand */
    WEFT_OP_NO_OP,   /* gives the left operand */
    WEFT_OP_USER     /* has no kernel */
};

extern const char *const weft_operation_names[];

/* A pair is packed: its index follows its value, and the next pair follows that, with no gaps. */
enum weft_element {
    WEFT_ELEMENT_NONE, /* of a type that no predefined operation takes */
    WEFT_ELEMENT_INT8,
    WEFT_ELEMENT_INT16,
    WEFT_ELEMENT_INT32,
    WEFT_ELEMENT_INT64,
    WEFT_ELEMENT_UINT8,
    WEFT_ELEMENT_UINT16,
    WEFT_ELEMENT_UINT32,
    WEFT_ELEMENT_UINT64,
    WEFT_ELEMENT_BYTE,
    WEFT_ELEMENT_BOOL,
    WEFT_ELEMENT_FLOAT,
    WEFT_ELEMENT_DOUBLE,
    WEFT_ELEMENT_LONG_DOUBLE,
    WEFT_ELEMENT_FLOAT_COMPLEX,
    WEFT_ELEMENT_DOUBLE_COMPLEX,
    WEFT_ELEMENT_LONG_DOUBLE_COMPLEX,
    WEFT_ELEMENT_SHORT_INT,
    WEFT_ELEMENT_INT_INT,
    WEFT_ELEMENT_LONG_INT,
    WEFT_ELEMENT_FLOAT_INT,
    WEFT_ELEMENT_DOUBLE_INT,
    WEFT_ELEMENT_LONG_DOUBLE_INT,
    WEFT_ELEMENT_FLOAT_FLOAT,
    WEFT_ELEMENT_DOUBLE_DOUBLE,
    WEFT_ELEMENT_COUNT
};

/* out = left OP right, over `bytes` of whole elements in this processor's byte order, at any
 * alignment. `out` may be either operand, but overlaps them in no other way. */
typedef void weft_kernel(void *out, const void *left, const void *right, size_t bytes);

struct weft_element_kind {
    unsigned char bytes;
    unsigned char first_bytes;          /* less than `bytes` in pairs and complex numbers */
    weft_kernel *kernels[WEFT_OP_USER]; /* NULL where the operation does not apply */
};

extern const struct weft_element_kind weft_elements[WEFT_ELEMENT_COUNT];

/* Runs a kernel on packed streams (layout.h), whose byte order may not be this processor's. */
void weft_combine_streams(enum weft_operation operation, enum weft_element element, void *out,
                          const void *left, const void *right, size_t bytes);

#endif

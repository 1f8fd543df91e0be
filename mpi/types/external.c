#include "mpi/types/external.h"

#include "mpi/types/recipe.h"
#include "runtime/job.h"
#include "runtime/memory.h"

#include <stdlib.h>

#ifdef __x86_64__
typedef __float128 quadruple;
#else
typedef long double quadruple;
#endif

struct conversion {
    bool encodes, fits;
    unsigned char *stream, *external;
};

/* Copies between the stream's order and big-endian. */
static void copy_word(void *to, const void *from, size_t bytes)
{
    bool mirrored = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ || weft_job.swaps_bytes;
    for (size_t i = 0; i < bytes; i++)
        ((char *)to)[i] = ((const char *)from)[mirrored ? bytes - 1 - i : i];
}

static void convert_long_double(const struct conversion *at)
{
    quadruple quad;
    long double native = 0;
    if (at->encodes) {
        memcpy(&native, at->stream, sizeof native);
        quad = native;
        copy_word(at->external, &quad, sizeof quad);
    } else {
        copy_word(&quad, at->external, sizeof quad);
        native = (long double)quad;
        memcpy(at->stream, &native, sizeof native);
    }
}

/* An integer may be narrower outside: its leading bytes must then only repeat its sign. */
static void convert_word(struct conversion *at, size_t word, size_t external, bool is_signed)
{
    unsigned char wide[16];
    unsigned char *narrow = wide + word - external;
    if (at->encodes) {
        copy_word(wide, at->stream, word);
        memcpy(at->external, narrow, external);
    } else {
        memcpy(narrow, at->external, external);
    }
    unsigned char sign = is_signed && (*narrow & 0x80) ? 0xff : 0;
    for (unsigned char *byte = wide; byte < narrow; byte++) {
        at->fits &= !at->encodes || *byte == sign;
        *byte = sign;
    }
    if (!at->encodes)
        copy_word(at->stream, wide, word);
}

static void convert(struct conversion *at, const struct weft_datatype *type, size_t count)
{
    if (weft_has_parts(type)) {
        const struct weft_recipe *recipe = type->recipe;
        size_t together = recipe->type_count == 1 ? count : 1;
        for (size_t done = 0; done < count; done += together)
            for (MPI_Count i = 0; i < recipe->type_count; i++)
                convert(at, recipe->types[i], together * weft_part_count(type, i));
        return;
    }
    if (count == 0)
        return;
    size_t words = type->size / type->word, external = type->external_size / words;
    for (size_t i = 0; i < count * words; i++, at->stream += type->word, at->external += external) {
        if (type->element == WEFT_ELEMENT_LONG_DOUBLE ||
            type->element == WEFT_ELEMENT_LONG_DOUBLE_COMPLEX)
            convert_long_double(at);
        else
            convert_word(at, type->word, external, type->element == WEFT_ELEMENT_INT64);
    }
}

bool weft_external_encode(const struct weft_buffer *from, const struct weft_datatype *type,
                          void *out)
{
    if (from->bytes == 0)
        return true;
    unsigned char *stream = weft_alloc(from->bytes);
    struct conversion at = {.encodes = true, .fits = true, .stream = stream, .external = out};
    weft_pack(from, 0, stream, from->bytes);
    convert(&at, type, from->bytes / type->size);
    free(stream);
    return weft_require(
        at.fits, MPI_ERR_CONVERSION,
        "a value does not fit in external32, where a long has 4 bytes and a wchar_t "
        "has 2. Use MPI_INT64_T or MPI_UINT32_T.");
}

void weft_external_decode(const struct weft_buffer *to, const struct weft_datatype *type,
                          const void *in)
{
    if (to->bytes == 0)
        return;
    unsigned char *stream = weft_alloc(to->bytes);
    struct conversion at = {.stream = stream, .external = (unsigned char *)in};
    convert(&at, type, to->bytes / type->size);
    weft_unpack(to, 0, stream, to->bytes);
    free(stream);
}

struct weft_datatype *weft_external_shape(struct weft_datatype *type)
{
    if (type->external_size == type->size)
        return weft_datatype_retain(type);
    if (!weft_has_parts(type))
        return weft_datatype_find(
            weft_number_of(type->external_size == 2 ? MPI_INT16_T : MPI_INT32_T));

    struct weft_recipe *recipe = weft_recipe_copy(type->recipe);
    for (MPI_Count i = 0; i < recipe->type_count; i++)
        recipe->types[i] = weft_external_shape(type->recipe->types[i]);
    return weft_datatype_build(recipe); /* cannot fail, since no part has grown */
}

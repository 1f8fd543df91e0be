#ifndef WEFT_ENGINE_HELLO_H
#define WEFT_ENGINE_HELLO_H

#include <stddef.h>
#include <stdint.h>

/* SipHash-2-4, the keyed hash behind a hello's proof. */
uint64_t weft_siphash(const uint8_t key[16], const void *data, size_t bytes);

#endif

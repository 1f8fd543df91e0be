/* What the tests of collectives share. */
#ifndef WEFT_TEST_CONFORMANCE_COLL_H
#define WEFT_TEST_CONFORMANCE_COLL_H

#include "test/harness/conformance.h"

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

/* Calls a collective in one of its forms, and sees it through. */
#define CALL_FORM(form, Name, Iname, width, ...)                                                   \
    do {                                                                                           \
        MPI_Request request = MPI_REQUEST_NULL;                                                    \
        if ((form) == BLOCKING)                                                                    \
            MPI_##Name##width(__VA_ARGS__);                                                        \
        else if ((form) == NONBLOCKING)                                                            \
            MPI_##Iname##width(__VA_ARGS__, &request);                                             \
        else                                                                                       \
            MPI_##Name##_init##width(__VA_ARGS__, MPI_INFO_NULL, &request);                        \
        finish_form(form, &request);                                                               \
    } while (0)

static inline void finish_form(enum form form, MPI_Request *request)
{
    if (form == PERSISTENT)
        MPI_Start(request);
    if (form != BLOCKING)
        MPI_Wait(request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    if (form == PERSISTENT)
        MPI_Request_free(request);
}

static inline uint32_t scrambled(uint64_t a, uint64_t b)
{
    uint64_t mixed = (a * 0x9e3779b97f4a7c15U + b) * 0xd6e8feb86659fd93U;
    return (uint32_t)((mixed ^ mixed >> 29) * 0xd6e8feb86659fd93U >> 32);
}

/* Composes the maps x -> ax + b that two words hold: associative, and not commutative. */
static inline uint32_t composed(uint32_t first, uint32_t then)
{
    uint32_t factor = then >> 16 | 1;
    return (first >> 16 | 1) * factor << 16 | ((first * factor + then) & 0xffff);
}

/* A busy communicator changes its methods; tests want to see those too. */
static inline void warm_up(MPI_Comm comm)
{
    for (int i = 0; i < 10; i++)
        MPI_Barrier(comm);
}

#endif

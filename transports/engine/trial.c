#include "transports/engine/trial.h"

#include <stdbool.h>

/* Each way gets a few runs in a row; the first finds the caches as the other way left them, and
 * does not count. Way 0 always goes first, and trials grow rarer whatever they find, so two ranks
 * that exchange messages try the same way at the same time. */
enum { RUNS = 3, MIN_LENGTH = 32, MAX_LENGTH = 1024, SURPRISES = 8 };

static bool is_due(const struct weft_trial *trial)
{
    /* A program that has moved on to another pattern gets its trial sooner. */
    int length = trial->surprises >= SURPRISES ? trial->length / 8 : trial->length;
    return trial->records >= 2 * RUNS && trial->picks >= length && trial->picks >= MIN_LENGTH;
}

void weft_trial_inherit(struct weft_trial *trial, const struct weft_trial *from)
{
    if (trial->picks == 0 && from->length > MIN_LENGTH)
        *trial = (struct weft_trial){.preferred = from->preferred,
                                     .picks = 2 * RUNS,
                                     .records = 2 * RUNS,
                                     .length = MIN_LENGTH};
}

unsigned weft_trial_pick(struct weft_trial *trial)
{
    if (is_due(trial))
        *trial = (struct weft_trial){.preferred = trial->preferred,
                                     .records = trial->records - trial->picks,
                                     .length = trial->length};
    int pick = trial->picks++;
    return pick < 2 * RUNS ? (unsigned)pick / RUNS : trial->preferred;
}

void weft_trial_record(struct weft_trial *trial, double cost)
{
    const double clear_win = 0.93;
    const double surprise = 1.5;
    const double rout = 1.25;
    int run = trial->records++;
    if (run >= 2 * RUNS) {
        trial->surprises =
            cost > surprise * trial->cost[trial->preferred] ? trial->surprises + 1 : 0;
        return;
    }
    if (run < 0 || run % RUNS == 0)
        return;
    double *least = &trial->cost[run / RUNS];
    if (*least == 0 || cost < *least)
        *least = cost;
    if (trial->records < 2 * RUNS)
        return;
    trial->preferred = trial->cost[1] < clear_win * trial->cost[0];
    /* Way 0 meets the page faults of a first use. If it wins by far even so, the matter is settled.
     */
    bool is_rout = trial->cost[1] > rout * trial->cost[0];
    if (trial->length == 0)
        trial->length = is_rout ? MAX_LENGTH / 4 : MIN_LENGTH;
    else if (trial->length < MAX_LENGTH)
        trial->length *= 2;
}

#include "transports/engine/trial.h"

/* The first run after a switch finds the caches as the other way left them, and so is not
 * timed. Trials grow rarer while they agree. */
enum { RUNS = 3, SAMPLES = 2 * (RUNS - 1), MIN_REST = 32, MAX_REST = 512 };

unsigned weft_trial_pick(struct weft_trial *trial, bool *timed)
{
    if (trial->samples == SAMPLES && trial->picks >= 2 * RUNS + trial->rest)
        *trial = (struct weft_trial){.preferred = trial->preferred, .rest = trial->rest};
    unsigned pick = trial->picks++;
    *timed = pick < 2 * RUNS && pick % RUNS > 0;
    return pick < 2 * RUNS && pick >= RUNS ? !trial->preferred : trial->preferred;
}

void weft_trial_record(struct weft_trial *trial, unsigned way, double cost)
{
    if (trial->cost[way] == 0 || cost < trial->cost[way])
        trial->cost[way] = cost;
    if (++trial->samples < SAMPLES)
        return;
    unsigned winner = trial->cost[1] < trial->cost[0];
    if (winner != trial->preferred || trial->rest == 0)
        trial->rest = MIN_REST;
    else if (trial->rest < MAX_REST)
        trial->rest *= 2;
    trial->preferred = winner;
}

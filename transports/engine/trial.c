#include "transports/engine/trial.h"

/* The first run after a switch finds the caches as the other way left them, so each way gets a few
 * runs in a row. Trials grow rarer while they agree. */
enum { RUNS = 3, MIN_REST = 8, MAX_REST = 256 };

unsigned weft_trial_pick(struct weft_trial *trial, bool *timed)
{
    if (trial->samples == 2 * RUNS && trial->picks >= 2 * RUNS + trial->rest)
        *trial = (struct weft_trial){.preferred = trial->preferred, .rest = trial->rest};
    unsigned pick = trial->picks++;
    *timed = pick < 2 * RUNS;
    return *timed && pick >= RUNS ? !trial->preferred : trial->preferred;
}

void weft_trial_record(struct weft_trial *trial, unsigned way, double cost)
{
    if (trial->cost[way] == 0 || cost < trial->cost[way])
        trial->cost[way] = cost;
    if (++trial->samples < 2 * RUNS)
        return;
    unsigned winner = trial->cost[1] < trial->cost[0];
    if (winner != trial->preferred || trial->rest == 0)
        trial->rest = MIN_REST;
    else if (trial->rest < MAX_REST)
        trial->rest *= 2;
    trial->preferred = winner;
}

#include "transports/engine/trial.h"

/* Each way gets a few runs in a row; the first finds the caches as the other way left them, and is
 * not timed. Way 0 always goes first, so two ranks that exchange messages try the same way at the
 * same time. Trials grow rarer, whatever they find, which keeps the two in step. */
enum { RUNS = 3, SAMPLES = 2 * (RUNS - 1), MIN_REST = 32, MAX_REST = 512 };

unsigned weft_trial_pick(struct weft_trial *trial, bool *timed)
{
    if (trial->samples == SAMPLES && trial->picks >= trial->rest)
        *trial = (struct weft_trial){.preferred = trial->preferred, .rest = trial->rest};
    unsigned pick = trial->picks++;
    *timed = pick < 2 * RUNS && pick % RUNS > 0;
    return pick < 2 * RUNS ? pick / RUNS : trial->preferred;
}

void weft_trial_record(struct weft_trial *trial, unsigned way, double cost)
{
    const double clear_margin = 0.93;
    if (trial->cost[way] == 0 || cost < trial->cost[way])
        trial->cost[way] = cost;
    if (++trial->samples < SAMPLES)
        return;
    trial->preferred = trial->cost[1] < clear_margin * trial->cost[0];
    trial->rest = trial->rest == 0 ? MIN_REST : trial->rest < MAX_REST ? 2 * trial->rest : MAX_REST;
}

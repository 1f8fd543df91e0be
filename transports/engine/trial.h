/* Picks the faster of two ways to move a message, by timing both now and then. Which one wins
 * depends on the processor, on where the two ranks run and on what is in their caches. */
#ifndef WEFT_ENGINE_TRIAL_H
#define WEFT_ENGINE_TRIAL_H

#include <stdbool.h>
#include <stdint.h>

/* All zeros starts with a trial. Way 0 wins a tie. */
struct weft_trial {
    unsigned preferred;
    unsigned picks, rest; /* since this trial began; and from its start to the next */
    unsigned samples;
    double cost[2]; /* the least that each way took in this trial */
};

/* Gives 0 or 1. If *timed, the cost must go to weft_trial_record. */
unsigned weft_trial_pick(struct weft_trial *trial, bool *timed);
void weft_trial_record(struct weft_trial *trial, unsigned way, double cost);

#endif

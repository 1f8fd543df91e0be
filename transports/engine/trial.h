/* Picks the faster of two ways to move a message, by trying both now and then. Which one wins
 * depends on the processor, on where the two ranks run and on what is in their caches. */
#ifndef WEFT_ENGINE_TRIAL_H
#define WEFT_ENGINE_TRIAL_H

/* All zeros starts with a trial. Way 0 wins a tie. */
struct weft_trial {
    unsigned preferred;
    int picks, records; /* since this trial began; records of earlier picks count up to 0 */
    int length;         /* picks from its start to the next trial */
    unsigned surprises; /* costs in a row that were far above the winner's */
    double cost[2];     /* the least that each way took in this trial */
};

/* An unused trial takes the winner of a like one that is settled, and is put off for a while. */
void weft_trial_inherit(struct weft_trial *trial, const struct weft_trial *from);

/* Gives 0 or 1. Each pick's cost must be recorded, in the order of the picks. */
unsigned weft_trial_pick(struct weft_trial *trial);
void weft_trial_record(struct weft_trial *trial, double cost);

#endif

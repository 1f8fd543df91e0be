/* The agents, one a host, as a tree with mpirun at its root. Each starts its own children. */
#ifndef WEFT_MPIRUN_TREE_H
#define WEFT_MPIRUN_TREE_H

#include "tools/mpirun/channel.h"
#include "tools/mpirun/plan.h"

#define AGENT_ARGUMENT "--weft-agent"

/* In an agent: greets the parent on stdout, and waits for the plan on stdin. Then calls `start`,
 * before it reads the next note. */
weft_status tree_join(void (*start)(void));

/* Starts this host's children. Notes for this host go to `to_host`, and at the root, notes from
 * any host go to `to_root`. Either may run inside the call that sends. */
void tree_grow(void (*to_host)(const struct note *note), void (*to_root)(const struct note *note));

void tree_send_up(const struct note *note);
void tree_send_down(const struct note *note);
void tree_send_to_all(enum note_kind kind, int number);

/* Sends up a note whose data is a line of text. */
WEFT_PRINTF(4)
void tree_tell(enum note_kind kind, int subject, int number, const char *format, ...);

/* Gives a child's end to the tree, which ignores those that are not its own. */
void tree_reaped(pid_t pid, int status);

/* Whether all hosts below this one have finished, or are lost. */
bool tree_is_done(void);

/* In an agent whose work is done. */
void tree_leave(void);

#endif

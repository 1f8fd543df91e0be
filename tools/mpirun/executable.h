/* Finds a rank's program, and sees to it that the program finds Weft. For the process that is
 * about to become the rank, in its directory and with its environment. */
#ifndef WEFT_MPIRUN_EXECUTABLE_H
#define WEFT_MPIRUN_EXECUTABLE_H

#include "tools/mpirun/words.h"

/* Looks in PATH, the rank's directory and mpirun's. Gives the name itself if it is in none. */
const char *executable_find(const char *name);

/* Unless the command runs a program that would load Weft anyway, names in LD_AUDIT the module that
 * turns the libraries of other MPIs to Weft's. */
void executable_redirect_libraries(const struct words *command);

#endif

/* What MPI_Init sets up and MPI_Finalize takes down. */
#ifndef WEFT_MPI_LIFETIME_H
#define WEFT_MPI_LIFETIME_H

void weft_datatypes_open(void);
void weft_datatypes_close(void);
void weft_comms_open(void);
void weft_comms_close(void);

#endif

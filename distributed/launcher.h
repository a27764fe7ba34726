/* Telling from the environment whether a launcher, such as mpirun or srun, started this process. */
#ifndef TAPER_DISTRIBUTED_LAUNCHER_H
#define TAPER_DISTRIBUTED_LAUNCHER_H

/* How many ranks were started together with this process, itself included. */
int launched_ranks(void);

#endif

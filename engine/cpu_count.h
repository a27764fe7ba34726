/* How many CPUs this process may really use. */
#ifndef TAPER_ENGINE_CPU_COUNT_H
#define TAPER_ENGINE_CPU_COUNT_H

#include <stdint.h>

/* What the environment asks for; else what the affinity mask and the cgroup's quota allow. */
int64_t default_thread_count(void);
/* For one of several ranks on a machine: the default becomes at most `cores`, unless that is 0, and
 * an equal part of the quota. */
void cpu_count_share(int64_t cores, int ranks);

/* The tightest quota, in whole CPUs, on the cgroups that the file `membership` lists and on their
 * ancestors, for version 1 or 2 mounted at `mount`. INT64_MAX if there is none. */
int64_t cgroup_cpu_quota(const char *membership, const char *mount);

#endif

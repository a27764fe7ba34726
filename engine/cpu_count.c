#include "engine/cpu_count.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/common.h"

/* Reads the one or two numbers in a file. "max", or no file, gives zeros. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char path[PATH_MAX], line[64] = "", *rest;
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX;
    FILE *file = fits ? fopen(path, "re") : NULL;
    if (file) {
        if (!fgets(line, sizeof line, file)) *line = '\0';
        fclose(file);
    }
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t folder_quota(const char *folder) {
    int64_t quota[2], period[2];
    read_numbers(folder, "cpu.max", quota);
    if (quota[0] <= 0) {
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? ceil_div(quota[0], quota[1]) : INT64_MAX;
}

static bool lists_cpu(char *controllers) {
    for (char *name; (name = strsep(&controllers, ","));)
        if (!strcmp(name, "cpu")) return true;
    return false;
}

int64_t cgroup_cpu_quota(const char *membership, const char *mount) {
    int64_t tightest = INT64_MAX;
    FILE *file = fopen(membership, "re");
    if (!file) return tightest;
    /* Each line is "id:controllers:/path", with no controllers for version 2. */
    for (char line[PATH_MAX], folder[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        if (!path || (*controllers && !lists_cpu(controllers))) continue;
        /* In a container the path may not exist, but the root is then the container's group. */
        for (char *slash = path; slash;) {
            if (snprintf(folder, sizeof folder, "%s%s%s", mount, *controllers ? "/cpu" : "", path) <
                PATH_MAX)
                tightest = min_i64(tightest, folder_quota(folder));
            if ((slash = strrchr(path, '/'))) *slash = '\0';
        }
    }
    fclose(file);
    return tightest;
}

static int64_t requested(const char *variable) {
    const char *value = getenv(variable);
    return value ? strtoll(value, NULL, 10) : 0;
}

static _Atomic int64_t own_cores, sharers = 1;

void cpu_count_share(int64_t cores, int ranks) {
    own_cores = cores;
    sharers = ranks;
}

int64_t default_thread_count(void) {
    int64_t count = requested("TAPER_NUM_THREADS");
    if (count <= 0) count = requested("OMP_NUM_THREADS");
    if (count > 0) return count;

    cpu_set_t allowed;
    bool has_mask = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    count = has_mask ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    count = own_cores > 0 ? min_i64(count, own_cores) : count / sharers;
    return clamp_i64(count, 1, cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup") / sharers);
}

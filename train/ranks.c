#include "train/ranks.h"

#include <errno.h>
#include <unistd.h>

#include "train/config_write.h"

/* These are about a rank's own machine. */
#define OWN_KEYS "data.workers, train.device, train.threads"
enum { SECONDS_FOR_THE_FIRST = 3 };

static int rank, count = 1;
static FILE *real_stderr;

/* Only the stream is replaced, so that NCCL's logs and the report of a crash still get out. */
bool ranks_join(void) {
    if (!distributed_init()) return false;
    rank = distributed_get_rank(), count = distributed_get_world_size();
    if (rank == 0) return true;
    FILE *nowhere = fopen("/dev/null", "we");
    if (!nowhere) return FAIL("cannot open /dev/null: %s", strerror(errno));
    real_stderr = stderr;
    stderr = nowhere;
    return true;
}

int ranks_count(void) { return count; }

bool ranks_is_first(void) { return rank == 0; }

bool ranks_check_config(const Config *config, bool resumes) {
    if (count == 1) return true;
    AUTO_FREE char *keys = config_as_lines(config, OWN_KEYS);
    return distributed_check_same(
        "their configs", keys ? taper_format("%s%s--resume\n", keys, resumes ? "" : "no ") : NULL);
}

/* Open MPI gives each of two ranks one core, unless it is told otherwise. */
static bool leaves_cores_idle(void) {
    const char *beside = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    return getenv("OMPI_MCA_orte_bound_at_launch") && beside &&
           2 * strtol(beside, NULL, 10) * taper_get_num_threads() <= sysconf(_SC_NPROCESSORS_ONLN);
}

void ranks_describe(const Config *config, Device device, FILE *file) {
    if (count == 1) return;
    int64_t batch = config->data_batch_size.integer;
    fprintf(file, "ranks   %d, which share each batch of %" PRId64, count, batch);
    if (batch < count) fprintf(file, ", so that %" PRId64 " are idle", count - batch);
    if (device.type == DEVICE_TYPE_CPU && config->train_threads.integer == 0 && leaves_cores_idle())
        fputs("; mpirun --bind-to none would let them use all cores", file);
    fputc('\n', file);
}

/* As a rule the first rank has the same to report. When it has, the launcher ends this one. */
void ranks_prepare_failure(void) {
    if (!real_stderr) return;
    sleep(SECONDS_FOR_THE_FIRST);
    stderr = real_stderr;
    if (taper_error()) taper_set_error("rank %d: %s", rank, taper_error());
}

#include "train/run.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "train/config_read.h"
#include "train/config_write.h"

/* ---- A new run ---- */

/* The problem marks a folder as a run's, since a config may be the user's own. It is written first,
 * so a run that was killed earlier left at most its temporary file. */
bool run_check_folder(const char *folder, bool resumes) {
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT ||
               FAIL("cannot use %s as the run folder: %s", folder, strerror(errno));
    bool is_empty = true;
    for (const struct dirent *entry; is_empty && (entry = readdir(listing));)
        is_empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
                   (resumes && strstr(entry->d_name, PROBLEM_FILE "."));
    closedir(listing);
    if (is_empty) return true;
    if (!folder_has(folder, PROBLEM_FILE))
        return FAIL("%s is not empty, and holds no run; choose another train.out", folder);
    if (!resumes)
        return FAIL("%s is not empty, and a run never overwrites another; add --resume to go on "
                    "with it, or choose another train.out",
                    folder);
    Problem old = {0};
    bool is_run = problem_load(&old, folder);
    problem_free(&old);
    return is_run || FAIL("%s holds no run to resume: %s", folder, taper_error());
}

/* runs/NAME, runs/NAME-2, and so on. mkdir decides, so two runs never get the same one. */
static const char *make_fresh_folder(const char *source) {
    const char *slash = strrchr(source, '/'), *name = slash ? slash + 1 : source,
               *dot = strrchr(name, '.');
    int length = (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name));
    if (!taper_make_folders("runs")) return NULL;
    for (int number = 1;; number++) {
        const char *folder = number == 1 ? taper_format("runs/%.*s", length, name)
                                         : taper_format("runs/%.*s-%d", length, name, number);
        if (!folder || mkdir(folder, 0777) == 0) return folder;
        if (errno != EEXIST) return FAIL("cannot create %s: %s", folder, strerror(errno));
    }
}

static const char *make_chosen_folder(const char *path) {
    int length = (int)strlen(path);
    while (length > 1 && path[length - 1] == '/') length--;
    const char *folder = taper_format("%.*s", length, path);
    return taper_make_folders(folder) ? folder : NULL;
}

/* The lock dies with the process. A file system without locks goes without. */
const char *run_take(const Config *config, const char *source) {
    const char *folder = config->train_out.is_set ? make_chosen_folder(config->train_out.text)
                                                  : make_fresh_folder(source);
    int held = folder ? open(folder, O_RDONLY | O_CLOEXEC) : -1;
    return held >= 0 && flock(held, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK
               ? FAIL("another run is training in %s", folder)
               : folder;
}

bool run_begin(const char *folder, const Config *config, const Task *task) {
    return task_save(task, folder) && config_save(config, taper_format("%s/" CONFIG_FILE, folder));
}

/* ---- Going on with one ---- */

/* These change how long a run is, where it is, or how it is watched. */
#define FREE_KEYS                                                                                  \
    "data.path, data.val_path, data.workers, optimizer.shard, train.epochs, train.steps, "         \
    "train.patience, train.device, train.threads, train.log_every, train.eval_every, "             \
    "train.save_every, train.out"

bool run_has_begun(const char *folder) {
    return folder_has(folder, CHECKPOINT_FILE) || folder_has(folder, WEIGHTS_FILE) ||
           folder_has(folder, BEST_FILE);
}

static bool files_agree(const char *first, const char *second) {
    FILE *a = first ? fopen(first, "rbe") : NULL, *b = second ? fopen(second, "rbe") : NULL;
    bool agree = a && b;
    for (int byte = 0; agree && byte != EOF;) agree = (byte = getc(a)) == getc(b);
    if (a) fclose(a);
    if (b) fclose(b);
    return agree;
}

/* The same config and data give the same files. So we write them to one side, and compare. */
static bool compare(const char *folder, const char *side, const Config *config, const Task *task) {
    const char *ours = taper_format("%s/" CONFIG_FILE, side),
               *theirs = taper_format("%s/" CONFIG_FILE, folder);
    CONFIG(now);
    CONFIG(then);
    if (!ours || !theirs || !config_save(config, ours) || !config_load(&now, ours) ||
        !config_load(&then, theirs) || !task_save(task, side))
        return false;
    const Key *key = config_difference(&now, &then, FREE_KEYS);
    if (key)
        return FAIL("cannot resume %s: %s is not what it was in %s", folder, key->full_name,
                    theirs);

    DIR *listing = opendir(side);
    const char *other = NULL;
    for (const struct dirent *entry; listing && !other && (entry = readdir(listing));)
        if (*entry->d_name != '.' && strcmp(entry->d_name, CONFIG_FILE) != 0 &&
            !files_agree(taper_format("%s/%s", side, entry->d_name),
                         taper_format("%s/%s", folder, entry->d_name)))
            other = taper_format("%s", entry->d_name);
    if (listing) closedir(listing);
    if (other)
        return FAIL("cannot resume %s: the data has changed, and no longer gives its %s", folder,
                    other);
    return !config_difference(&now, &then, "train.out") || config_save(config, theirs);
}

bool run_continue(const char *folder, const Config *config, const Task *task) {
    TENSOR_SCOPE;
    AUTO_FREE char *side =
        format_text("%s/taper-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (!side || !mkdtemp(side)) return side && FAIL("cannot create %s: %s", side, strerror(errno));
    bool agrees = compare(folder, side, config, task);
    DIR *listing = opendir(side);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing) closedir(listing);
    rmdir(side);
    return agrees;
}

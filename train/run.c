#include "train/run.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <sys/stat.h>

#include "train/config_write.h"

/* ---- Taking a folder ---- */

bool run_check_folder(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT ||
               FAIL("cannot use %s as the run folder: %s", folder, strerror(errno));
    bool is_empty = true;
    for (const struct dirent *entry; is_empty && (entry = readdir(listing));)
        is_empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
    closedir(listing);
    return is_empty || FAIL("%s is not empty, and a run never overwrites another; choose another "
                            "train.out, or remove it",
                            folder);
}

/* Makes a folder and its parents. On failure, errno says why: EEXIST if it was there. */
static bool make_folder(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777); /* If this fails and matters, so does the last. */
        *slash = '/';
    }
    return mkdir(path, 0777) == 0;
}

static bool cannot_create(const char *path) {
    return FAIL("cannot create %s: %s", path, strerror(errno));
}

/* runs/NAME, runs/NAME-2, and so on. mkdir decides, so two runs never get the same one. */
static bool make_fresh_folder(Run *run, const char *source) {
    const char *slash = strrchr(source, '/'), *name = slash ? slash + 1 : source,
               *dot = strrchr(name, '.');
    int length = (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name));
    for (int number = 1;; number++) {
        free(run->folder);
        run->folder = number == 1 ? format_text("runs/%.*s", length, name)
                                  : format_text("runs/%.*s-%d", length, name, number);
        if (!run->folder) return false;
        if (make_folder(run->folder)) return true;
        if (errno != EEXIST) return cannot_create(run->folder);
    }
}

static bool make_chosen_folder(Run *run, const char *folder) {
    if (!(run->folder = format_text("%s", folder))) return false;
    for (char *last = run->folder + strlen(run->folder) - 1; last > run->folder && *last == '/';
         last--)
        *last = '\0';
    return make_folder(run->folder) ||
           (errno == EEXIST ? run_check_folder(run->folder) : cannot_create(run->folder));
}

bool run_create(Run *run, const Config *config, const char *source) {
    if (config->train_out.is_set ? !make_chosen_folder(run, config->train_out.text)
                                 : !make_fresh_folder(run, source))
        return false;
    AUTO_FREE char *metrics = format_text("%s/" METRICS_FILE, run->folder),
                   *settings = format_text("%s/" CONFIG_FILE, run->folder);
    if (!metrics || !settings) return false;
    run->metrics =
        fopen(metrics, "wxe"); /* Of two runs that start on one folder, one fails here. */
    return run->metrics ? config_save(config, settings) : cannot_create(metrics);
}

void run_close(Run *run) {
    if (run->metrics) fclose(run->metrics);
    free(run->folder);
}

/* ---- Writing to it ---- */

bool run_log(const Run *run, int64_t step, int64_t epoch, const char *split, Score score,
             double lr) {
    fprintf(run->metrics,
            "{\"step\": %" PRId64 ", \"epoch\": %" PRId64
            ", \"split\": \"%s\", \"loss\": %.6g, \"accuracy\": %.6g",
            step, epoch, split, score_loss(score), score_accuracy(score));
    if (!isnan(lr)) fprintf(run->metrics, ", \"lr\": %.6g", lr);
    fputs("}\n", run->metrics);
    return fflush(run->metrics) == 0 ||
           FAIL("cannot write %s/" METRICS_FILE ": %s", run->folder, strerror(errno));
}

bool run_save_weights(const Run *run, Module *model) {
    AUTO_FREE char *path = format_text("%s/" WEIGHTS_FILE, run->folder);
    return module_save(model, path);
}

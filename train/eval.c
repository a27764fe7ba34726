/* taper eval */
#include <unistd.h>

#include "train/commands.h"
#include "train/config_read.h"
#include "train/run.h"

static bool load_config(Config *config, const Arguments *arguments) {
    const char *folder = arguments->words[0], *any_device = "auto";
    AUTO_FREE char *path = format_text("%s/" CONFIG_FILE, folder);
    if (!path) return false;
    if (access(path, F_OK) != 0)
        return FAIL("%s is not a run folder: it has no " CONFIG_FILE, folder);
    /* The run may have been trained on another machine. */
    return config_load(config, path) && config_resolve(config, "train.device", &any_device, 1) &&
           config_override(config, arguments->words + 1, arguments->count - 1);
}

int command_eval(const Arguments *arguments) {
    CONFIG(config);
    if (!load_config(&config, arguments)) return EXIT_USAGE;
    TASK(task);
    Score score;
    AUTO_FREE char *weights = format_text("%s/" WEIGHTS_FILE, arguments->words[0]);
    if (!task_init(&task, &config, false) || !module_load(task.model, weights) ||
        !task_validate(&task, &score))
        return EXIT_FAILURE;
    printf("{\"split\": \"val\", \"samples\": %" PRId64 ", \"loss\": %.6g, \"accuracy\": %.6g}\n",
           score.samples, score_loss(score), score_accuracy(score));
    return EXIT_SUCCESS;
}

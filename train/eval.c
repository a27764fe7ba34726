/* taper eval */
#include <math.h>

#include "train/config_read.h"
#include "train/options.h"
#include "train/ranks.h"
#include "train/task.h"

/* These say which data is scored, and how. Another split would score samples that were trained on.
 */
#define FREE_KEYS                                                                                  \
    "data.path, data.val_path, data.delimiter, data.decimal, data.text, data.max_length, "         \
    "data.context, data.image_size, data.batch_size, data.workers, train.device, "                 \
    "train.precision, train.threads"

static bool check_overrides(const Config *config, const char *folder) {
    CONFIG(own);
    if (!config_load(&own, taper_format("%s/" CONFIG_FILE, folder)) || !config_finish(&own))
        return false;
    for (const Key *key = config_keys; key < config_keys + config_key_count; key++) {
        const Value *given = value_of(config, key);
        if (given->source == FROM_COMMAND_LINE && !is_among(key->full_name, FREE_KEYS) &&
            values_differ(key, given, value_of(&own, key)))
            return FAIL("%s stays as it was in training; eval may change " FREE_KEYS,
                        key->full_name);
    }
    if (config->data_path.source == FROM_COMMAND_LINE && !config->data_val_path.is_set)
        fputs("taper: only the validation part of data.path is scored; data.val_path scores all of "
              "a file or folder\n",
              stderr);
    return true;
}

int command_eval(const Arguments *given) {
    if (!ranks_join()) return EXIT_FAILURE;
    Arguments arguments = *given;
    bool takes_best = false;
    if (!take_options(&arguments, (Option[]){{"--best", .flag = &takes_best}, {0}}))
        return EXIT_USAGE;
    if (arguments.count == 0) return (void)FAIL("eval needs a RUN"), EXIT_USAGE;
    const char *folder = arguments.words[0];
    if (!folder_has(folder, CONFIG_FILE))
        return (void)FAIL("%s is not a run folder: it has no " CONFIG_FILE, folder), EXIT_USAGE;
    MODEL_SOURCE(source);
    if (!source_open(&source, folder)) return EXIT_FAILURE;
    if (!config_override(&source.config, arguments.words + 1, arguments.count - 1) ||
        !check_overrides(&source.config, folder) || !ranks_check_config(&source.config, false))
        return EXIT_USAGE;

    TASK(task);
    if (!task_load(&task, &source, takes_best) || !task_open_validation(&task, &source.config))
        return EXIT_FAILURE;
    Metrics m = (trainer_evaluate)(task.model, task.val, task_objective(&task));
    if (m.samples == 0) return EXIT_FAILURE;
    if (!ranks_is_first()) return EXIT_SUCCESS;
    printf("{\"split\": \"val\", \"samples\": %" PRId64 ", \"loss\": %.6g", m.samples, m.loss);
    if (!isnan(m.accuracy)) printf(", \"accuracy\": %.6g", m.accuracy);
    if (!isnan(m.rmse)) printf(", \"rmse\": %.6g", m.rmse);
    puts("}");
    return EXIT_SUCCESS;
}

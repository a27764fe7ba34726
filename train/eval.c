/* taper eval */
#include <math.h>

#include "train/config_read.h"
#include "train/options.h"
#include "train/task.h"

int command_eval(const Arguments *given) {
    Arguments arguments = *given;
    bool takes_best = false;
    if (!take_options(&arguments, (Option[]){{"--best", .flag = &takes_best}, {0}}))
        return EXIT_USAGE;
    const char *folder = arguments.count ? arguments.words[0] : ".";
    if (!folder_has(folder, CONFIG_FILE))
        return (void)FAIL("%s is not a run folder: it has no " CONFIG_FILE, folder), EXIT_USAGE;
    MODEL_SOURCE(source);
    if (!source_open(&source, folder)) return EXIT_FAILURE;
    if (!config_override(&source.config, arguments.words + 1, arguments.count - 1))
        return EXIT_USAGE;

    TASK(task);
    if (!task_load(&task, &source, takes_best) || !task_open_validation(&task, &source.config))
        return EXIT_FAILURE;
    Metrics m = (trainer_evaluate)(task.model, task.val, task_objective(&task));
    if (m.samples == 0) return EXIT_FAILURE;
    printf("{\"split\": \"val\", \"samples\": %" PRId64 ", \"loss\": %.6g", m.samples, m.loss);
    if (!isnan(m.accuracy)) printf(", \"accuracy\": %.6g", m.accuracy);
    if (!isnan(m.rmse)) printf(", \"rmse\": %.6g", m.rmse);
    puts("}");
    return EXIT_SUCCESS;
}

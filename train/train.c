/* taper train */
#include "train/commands.h"
#include "train/config_read.h"
#include "train/loop.h"

static void announce(const Config *config, const Task *task, const Run *run) {
    TENSOR_SCOPE;
    TensorList parameters = module_parameters(task->model);
    int64_t count = 0;
    for (int i = 0; i < parameters.count; i++) count += tensor_numel(parameters.items[i]);
    int threads = taper_get_num_threads();
    fprintf(stderr, "model   %s, %" PRId64 " parameters\n", config->model_name.text, count);
    fprintf(stderr, "data    %s, %" PRId64 " training and %" PRId64 " validation samples\n",
            config->data_name.text, task->train_samples, task->val_samples);
    fprintf(stderr, "device  %s, ", device_name(task->device));
    if (task->device.type == DEVICE_TYPE_CPU)
        fprintf(stderr, "%s, %d thread%s", taper_cpu_capability(), threads,
                threads == 1 ? "" : "s");
    else fputs(device_description(task->device), stderr);
    if (task->autocast) fprintf(stderr, ", mixed precision in %s", dtype_name(task->autocast));
    fputc('\n', stderr);
    fprintf(stderr, "run     %s\n\n", run->folder);
}

static void suggest(const Arguments *arguments, const char *command, const char *word,
                    const char *rest) {
    fputs("  ", stdout);
    print_shell_word(stdout, arguments->program);
    printf(" %s", command);
    if (word) putchar(' '), print_shell_word(stdout, word);
    printf("%s\n", rest);
}

/* The run's own config has the overrides, and leaves out the folder that is now taken. */
static void suggest_longer_run(const Arguments *arguments, const Config *config, const Run *run) {
    const Value *length = config->train_steps.is_set ? &config->train_steps : &config->train_epochs;
    bool is_as_written = arguments->count == 1 && !config->train_out.is_set;
    AUTO_FREE char *saved = format_text("%s/" CONFIG_FILE, run->folder);
    AUTO_FREE char *longer = format_text(
        " train.%s=%" PRId64, config->train_steps.is_set ? "steps" : "epochs", 2 * length->integer);
    if (saved && longer)
        suggest(arguments, "train", is_as_written ? arguments->words[0] : saved, longer);
}

static void conclude(const Arguments *arguments, const Config *config, const Run *run,
                     const Outcome *outcome, double seconds) {
    printf("\nValidation accuracy %.2f%%, loss %.4f, after %" PRId64 " steps in %.1f s.\n",
           100 * score_accuracy(outcome->val), score_loss(outcome->val), outcome->steps, seconds);
    printf("The run is in %s: " CONFIG_FILE ", " METRICS_FILE ", " WEIGHTS_FILE "\n\nTry next:\n",
           run->folder);
    suggest(arguments, "eval", run->folder, "");
    suggest_longer_run(arguments, config, run);
    suggest(arguments, "recipes", NULL, "");
    suggest(arguments, "train", NULL, " --help");
}

int command_train(const Arguments *arguments) {
    double started = seconds_now();
    CONFIG(config);
    if (!config_load(&config, arguments->words[0]) ||
        !config_override(&config, arguments->words + 1, arguments->count - 1))
        return EXIT_USAGE;
    if (config.train_out.is_set && !run_check_folder(config.train_out.text)) return EXIT_USAGE;

    /* The folder comes last, so that a run that cannot start leaves nothing behind. */
    TASK(task);
    RUN(run);
    if (!task_init(&task, &config, true) || !run_create(&run, &config, arguments->words[0]))
        return EXIT_FAILURE;
    announce(&config, &task, &run);

    Outcome outcome = {0};
    if (!train_model(&config, &task, &run, &outcome)) return EXIT_FAILURE;
    if (outcome.signal) {
        taper_set_error("stopped after step %" PRId64
                        "; the weights so far are in %s/" WEIGHTS_FILE,
                        outcome.steps, run.folder);
        return EXIT_SIGNAL + outcome.signal;
    }
    conclude(arguments, &config, &run, &outcome, seconds_now() - started);
    return EXIT_SUCCESS;
}

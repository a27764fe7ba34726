/* taper train */
#include <math.h>
#include <signal.h>

#include "train/config_read.h"
#include "train/options.h"
#include "train/plan.h"
#include "train/ranks.h"
#include "train/report.h"
#include "train/run.h"

/* ---- What is said at the end ---- */

static void suggest(FILE *file, const Arguments *arguments, const char *command, const char *word,
                    const char *rest) {
    fputs("  ", file);
    print_shell_word(file, arguments->program);
    fprintf(file, " %s ", command);
    print_shell_word(file, word ? word : "");
    fputs(rest ? rest : "", file);
}

static void suggest_resuming(const Arguments *arguments, const char *folder) {
    fputs("To go on:\n", stderr);
    suggest(stderr, arguments, "train", taper_format("%s/" CONFIG_FILE, folder),
            " --resume train.out=");
    print_shell_word(stderr, folder);
    fputc('\n', stderr);
}

static void print_scores(const Metrics *m) {
    if (!isnan(m->accuracy)) printf("accuracy %.2f%%, ", 100 * m->accuracy);
    if (!isnan(m->rmse)) printf("rmse %.5g, ", m->rmse);
    printf("loss %.4f", m->loss);
}

static void conclude(const Arguments *arguments, const Task *task, const char *folder,
                     const TrainingResult *result, double seconds) {
    if (result->val.samples)
        fputs("\nValidation ", stdout), print_scores(&result->val), fputs(", after ", stdout);
    else fputs("\nTrained without validation, for ", stdout);
    printf("%" PRId64 " steps in %.1f s%s.\n", result->steps, seconds,
           result->status == TRAINING_STOPPED_EARLY ? "; it stopped early" : "");
    if (result->best.samples && result->best.step != result->val.step) {
        printf("The lowest loss was at step %" PRId64 ", which --best uses: ", result->best.step);
        print_scores(&result->best), puts(".");
    }
    printf("The run is in %s; open its " REPORT_FILE ".\n\nTry next:\n", folder);
    if (task->data.problem.goal == GOAL_NEXT_TOKEN)
        suggest(stdout, arguments, "generate", folder, " --prompt TEXT\n");
    else suggest(stdout, arguments, "predict", folder, " FILE\n");
    if (task->val) suggest(stdout, arguments, "eval", folder, "\n");
    suggest(stdout, arguments, "train", "--help", "\n");
}

/* ---- Training ---- */

static int fit(const Arguments *arguments, const Config *config, Task *task, TrainingPlan *plan,
               double started) {
    const char *folder = plan->options.out;
    TrainingResult result = (trainer_fit)(task->model, plan->optimizer, task->train, plan->options);
    if (result.status == TRAINING_FAILED) return EXIT_FAILURE;
    if (result.status == TRAINING_INTERRUPTED) {
        fprintf(stderr, "taper: stopped after step %" PRId64 ", which is saved in %s. ",
                result.steps, folder);
        suggest_resuming(arguments, folder);
        taper_clear_error();
        return EXIT_SIGNAL + result.signal;
    }
    if (!ranks_is_first()) return EXIT_SUCCESS;
    /* The report is written last, and so may be all that a finished run lacks. */
    if (result.status == TRAINING_WAS_FINISHED && folder_has(folder, FINDINGS_FILE) &&
        folder_has(folder, REPORT_FILE))
        return printf("The run in %s finished after %" PRId64 " steps.\n", folder, result.steps),
               EXIT_SUCCESS;
    if (!task_validate_alone(task, config) || !report_examine(task, folder) ||
        !report_write(&folder, 1, taper_format("%s/" REPORT_FILE, folder)))
        return (void)FAIL("the model is trained and saved in %s, but its report failed: %s", folder,
                          taper_error()),
               EXIT_FAILURE;
    conclude(arguments, task, folder, &result, seconds_now() - started);
    return EXIT_SUCCESS;
}

/* Sets `.out` to a folder that is ready for the trainer. Returns an exit status. */
static int prepare_folder(const char *source, const Config *config, const Task *task,
                          TrainerOptions *o) {
    if (!(o->out = run_take(config, source))) return EXIT_FAILURE;
    bool continues = o->resume && run_has_begun(o->out);
    if (continues ? !run_continue(o->out, config, task) : !run_check_folder(o->out, o->resume))
        return EXIT_USAGE;
    return continues || run_begin(o->out, config, task) ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Until the trainer listens, there is nothing to save, and no reason to die. */
static void ignore_request(int number) { (void)number; }

int command_train(const Arguments *given) {
    double started = seconds_now();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_request, .sa_flags = SA_RESTART},
              NULL);
    if (!ranks_join()) return EXIT_FAILURE;
    Arguments arguments = *given;
    bool resumes = false;
    CONFIG(config);
    if (!take_options(&arguments, (Option[]){{"--resume", .flag = &resumes}, {0}}) ||
        !config_from_arguments(&config, arguments.words, arguments.count) ||
        !ranks_check_config(&config, resumes))
        return EXIT_USAGE;
    const char *out = config.train_out.text;
    if (resumes && !out)
        return (void)FAIL("--resume needs train.out=FOLDER, to say which run"), EXIT_USAGE;
    if (!distributed_agree(!out || !ranks_is_first() || run_check_folder(out, resumes)))
        return EXIT_USAGE;

    /* The folder comes last, so that a run that cannot start leaves nothing behind. */
    TASK(task);
    TRAINING_PLAN(plan);
    if (!distributed_agree(task_start(&task, &config)) || !plan_init(&plan, &task, &config))
        return EXIT_FAILURE;
    /* The other ranks use the folder only to resume. */
    plan.options.out = out ? out : "", plan.options.resume = resumes;
    int status = ranks_is_first()
                     ? prepare_folder(arguments.words[0], &config, &task, &plan.options)
                     : EXIT_SUCCESS;
    if (!distributed_agree(status == EXIT_SUCCESS)) return status ? status : EXIT_FAILURE;
    task_describe(&task, &config, stderr);
    fprintf(stderr, "run     %s\n\n", plan.options.out);
    return fit(&arguments, &config, &task, &plan, started);
}

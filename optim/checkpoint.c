/* Checkpoints. docs/c-api.md gives the format: files last, so an entry never changes its name or
 * its meaning. A load reads and checks all that it needs before it changes anything. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include <taper/checkpoint.h>
#include <taper/io.h>
#include <taper/ops.h>

#include "engine/error.h"
#include "engine/scope.h"
#include "optim/entries.h"
#include "optim/scaler.h"
#include "optim/schedule.h"

DEFINE_DEFAULTS(CheckpointFileOptions, taper_checkpoint_file_options)

enum { FORMAT_VERSION = 1 };
#define VERSION_ENTRY "checkpoint.version"
#define GROUP(part, position, field) entry_name(part ".param_groups.%zu.%s", position, field)
#define SLOT(position, field) entry_name("optimizer.state.%zu.%s", position, field)

/* ---- Optimizers ---- */

typedef struct {
    const char *name;
    size_t offset; /* Of a double in an Update. */
    double highest;
} Setting;
#define SETTING(name, field, highest)                                                              \
    { name, offsetof(Update, field), highest }

/* What an update rule keeps. Both lists end at the first item without a name. */
typedef struct {
    const char *kind, *states[3];
    Setting settings[6];
} Rule;

static const Rule rules[] = {
    [UPDATE_SGD] = {"sgd",
                    {"momentum_buffer"},
                    {SETTING("lr", lr, INFINITY), SETTING("weight_decay", weight_decay, INFINITY),
                     SETTING("momentum", momentum, INFINITY), SETTING("dampening", dampening, 1)}},
    [UPDATE_ADAMW] = {"adamw",
                      {"exp_avg", "exp_avg_sq"},
                      {SETTING("lr", lr, INFINITY), SETTING("weight_decay", weight_decay, INFINITY),
                       SETTING("beta1", momentum, BELOW_ONE), SETTING("beta2", beta2, BELOW_ONE),
                       SETTING("eps", eps, INFINITY)}},
};

static double *setting_in(Update *group, const Setting *setting) {
    return (double *)((char *)group + setting->offset);
}

static size_t group_size(const Optimizer *optimizer, size_t group) {
    size_t size = 0;
    for (size_t i = 0; i < optimizer->slots.count; i++)
        size += optimizer->slots.items[i].group == group;
    return size;
}

static void put_optimizer(EntryWriter *file, const Optimizer *optimizer) {
    const Rule *rule = &rules[optimizer->defaults.rule];
    put_word(file, "optimizer.kind", rule->kind);
    put_number(file, "optimizer.param_groups.count", (double)optimizer->groups.count);
    for (size_t i = 0; i < optimizer->groups.count; i++) {
        Update *group = &optimizer->groups.items[i];
        put_number(file, GROUP("optimizer", i, "count"), (double)group_size(optimizer, i));
        for (const Setting *setting = rule->settings; setting->name; setting++)
            put_number(file, GROUP("optimizer", i, setting->name), *setting_in(group, setting));
        if (group->rule == UPDATE_SGD)
            put_number(file, GROUP("optimizer", i, "nesterov"), group->nesterov);
    }
    for (size_t i = 0; i < optimizer->slots.count; i++) {
        const Slot *slot = &optimizer->slots.items[i];
        double steps = (double)slot->steps - (slot->skipped ? tensor_item(slot->skipped) : 0);
        file->failed |= isnan(steps);
        put_number(file, SLOT(i, "step"), steps);
        for (int s = 0; steps > 0 && rule->states[s]; s++)
            put_tensor(file, SLOT(i, rule->states[s]), slot->state[s]);
    }
}

static bool get_group(const EntryReader *file, const Optimizer *optimizer, size_t i,
                      Update *group) {
    *group = optimizer->groups.items[i];
    if (!match_count(file, GROUP("optimizer", i, "count"), group_size(optimizer, i))) return false;
    for (const Setting *setting = rules[group->rule].settings; setting->name; setting++)
        if (!get_number(file, GROUP("optimizer", i, setting->name), setting->highest,
                        setting_in(group, setting)))
            return false;
    double nesterov = 0;
    if (group->rule == UPDATE_SGD &&
        !get_number(file, GROUP("optimizer", i, "nesterov"), 1, &nesterov))
        return false;
    group->nesterov = nesterov != 0;
    return true;
}

/* The next step gives the state its parameter's layout, dtype and device. */
static bool get_slot(const EntryReader *file, const Optimizer *optimizer, size_t i, Slot *slot) {
    const Rule *rule = &rules[optimizer->defaults.rule];
    *slot = (Slot){optimizer->slots.items[i].parameter, .group = optimizer->slots.items[i].group};
    if (!get_count(file, SLOT(i, "step"), &slot->steps)) return false;
    for (int s = 0; slot->steps > 0 && rule->states[s]; s++)
        if (!(slot->state[s] = get_tensor(file, SLOT(i, rule->states[s]), slot->parameter->shape)))
            return false;
    return true;
}

typedef struct {
    Update *groups;
    Slot *slots;
} SavedOptimizer;

static bool get_optimizer(const EntryReader *file, const Optimizer *optimizer,
                          SavedOptimizer *saved) {
    if (!match_word(file, "optimizer.kind", rules[optimizer->defaults.rule].kind) ||
        !match_count(file, "optimizer.param_groups.count", optimizer->groups.count) ||
        !(saved->groups = scope_allocate(optimizer->groups.count, sizeof(Update))) ||
        !(saved->slots = scope_allocate(optimizer->slots.count, sizeof(Slot))))
        return false;
    for (size_t i = 0; i < optimizer->groups.count; i++)
        if (!get_group(file, optimizer, i, &saved->groups[i])) return false;
    for (size_t i = 0; i < optimizer->slots.count; i++)
        if (!get_slot(file, optimizer, i, &saved->slots[i])) return false;
    return true;
}

static void restore_optimizer(Optimizer *optimizer, SavedOptimizer saved) {
    memcpy(optimizer->groups.items, saved.groups, optimizer->groups.count * sizeof(Update));
    for (size_t i = 0; i < optimizer->slots.count; i++) {
        for (int s = 0; s < TAPER_LENGTH(saved.slots[i].state); s++)
            if (saved.slots[i].state[s]) tensor_keep(saved.slots[i].state[s]);
        slot_release_state(&optimizer->slots.items[i]);
        optimizer->slots.items[i] = saved.slots[i];
    }
}

/* ---- Schedules ---- */

static void put_schedule(EntryWriter *file, const Schedule *schedule) {
    put_word(file, "schedule.kind", schedule->kind);
    put_number(file, "schedule.last_epoch", (double)schedule->step);
    put_number(file, "schedule.param_groups.count", (double)schedule->groups);
    for (size_t i = 0; i < schedule->groups; i++) {
        put_number(file, GROUP("schedule", i, "initial_lr"), schedule->base_lrs[i]);
        put_number(file, GROUP("schedule", i, "lr"), schedule->optimizer->groups.items[i].lr);
    }
}

typedef struct {
    int64_t step;
    struct {
        double initial, current;
    } * rates;
} SavedSchedule;

static bool get_schedule(const EntryReader *file, const Schedule *schedule, SavedSchedule *saved) {
    if (!match_word(file, "schedule.kind", schedule->kind) ||
        !match_count(file, "schedule.param_groups.count", schedule->groups) ||
        !get_count(file, "schedule.last_epoch", &saved->step) ||
        !(saved->rates = scope_allocate(schedule->groups, sizeof *saved->rates)))
        return false;
    for (size_t i = 0; i < schedule->groups; i++)
        if (!get_number(file, GROUP("schedule", i, "initial_lr"), INFINITY,
                        &saved->rates[i].initial) ||
            !get_number(file, GROUP("schedule", i, "lr"), INFINITY, &saved->rates[i].current))
            return false;
    return true;
}

static void restore_schedule(Schedule *schedule, SavedSchedule saved) {
    schedule->step = saved.step;
    schedule_apply(schedule); /* For the momentum. */
    for (size_t i = 0; i < schedule->groups; i++) {
        schedule->base_lrs[i] = saved.rates[i].initial;
        schedule->optimizer->groups.items[i].lr = saved.rates[i].current;
    }
}

/* ---- Loss scaling ---- */

static void put_scaler(EntryWriter *file, const GradScaler *scaler) {
    if (!scaler->options.enabled) return;
    put_tensor(file, "scaler.scale", tensor_double(scaler->scale));
    put_tensor(file, "scaler.growth_tracker", tensor_double(scaler->streak));
}

typedef struct {
    double scale;
    int64_t streak;
} SavedScaler;

static bool get_scaler(const EntryReader *file, const GradScaler *scaler, SavedScaler *saved) {
    return !scaler->options.enabled || (get_number(file, "scaler.scale", FLT_MAX, &saved->scale) &&
                                        get_count(file, "scaler.growth_tracker", &saved->streak));
}

/* In place, since a CUDA graph may be reading the scale. */
static bool restore_scaler(GradScaler *scaler, SavedScaler saved) {
    return !scaler->options.enabled ||
           (tensor_fill_(scaler->scale, saved.scale) && tensor_fill_(scaler->streak, saved.streak));
}

/* ---- The whole ---- */

/* Turns each part that is left out into NULL. */
static bool resolve_parts(const char *caller, CheckpointFileOptions *o) {
    if (!o->model || !o->optimizer || !o->schedule || !o->scaler || !o->epoch || !o->step)
        return error_propagate(caller), false;
#define RESOLVE(part) ((part) = (void *)(part) == TENSOR_NONE ? NULL : (part))
    RESOLVE(o->model), RESOLVE(o->optimizer), RESOLVE(o->schedule), RESOLVE(o->scaler),
        RESOLVE(o->epoch), RESOLVE(o->step);
#undef RESOLVE
    return o->model || o->optimizer || o->schedule || o->scaler || o->epoch || o->step ||
           FAIL_IN(caller, "no part is named; give one such as .model or .optimizer");
}

static bool check_counter(const char *caller, const char *name, const int64_t *counter) {
    return !counter || (*counter >= 0 && *counter <= MAX_COUNT) ||
           FAIL_IN(caller, "%s must be from 0 to 2^53, but is %" PRId64, name, *counter);
}

bool(checkpoint_save)(const char *path, CheckpointFileOptions o) {
    if (!PRESENT(path) || !resolve_parts(__func__, &o) ||
        !check_counter(__func__, ".epoch", o.epoch) || !check_counter(__func__, ".step", o.step))
        return false;
    TENSOR_SCOPE;
    TAKE_BLAME;
    EntryWriter file = {0};
    put_number(&file, VERSION_ENTRY, FORMAT_VERSION);
    if (o.model) put_all(&file, "model.", module_state_dict(o.model));
    if (o.optimizer) put_optimizer(&file, o.optimizer);
    if (o.schedule) put_schedule(&file, o.schedule);
    if (o.scaler) put_scaler(&file, o.scaler);
    if (o.epoch) put_number(&file, "epoch", (double)*o.epoch);
    if (o.step) put_number(&file, "step", (double)*o.step);
    return save_entries(&file, path);
}

static bool check_version(const EntryReader *file) {
    if (!find_entry(file, VERSION_ENTRY))
        return REFUSE(file, "it is not a checkpoint; a file of weights is for module_load");
    int64_t version;
    return get_count(file, VERSION_ENTRY, &version) &&
           (version == FORMAT_VERSION ||
            REFUSE(file,
                   "its format version is %" PRId64 ", but this taper reads %d; use a newer taper",
                   version, FORMAT_VERSION));
}

bool(checkpoint_load)(const char *path, CheckpointFileOptions o) {
    if (!PRESENT(path) || !resolve_parts(__func__, &o)) return false;
    TENSOR_SCOPE;
    EntryReader file = {path, safetensors_load(path)};
    TAKE_BLAME;
    SavedOptimizer optimizer = {0};
    SavedSchedule schedule = {0};
    SavedScaler scaler = {0};
    int64_t epoch = 0, step = 0;
    /* The model is last, since it changes as soon as it is found to fit. */
    if (!file.named.tensors.items || !check_version(&file) ||
        (o.optimizer && !get_optimizer(&file, o.optimizer, &optimizer)) ||
        (o.schedule && !get_schedule(&file, o.schedule, &schedule)) ||
        (o.scaler && !get_scaler(&file, o.scaler, &scaler)) ||
        (o.epoch && !get_count(&file, "epoch", &epoch)) ||
        (o.step && !get_count(&file, "step", &step)) ||
        (o.model && !module_load_state_dict(o.model, get_all(&file, "model."))))
        return false;
    if (o.schedule) restore_schedule(o.schedule, schedule);
    if (o.optimizer) restore_optimizer(o.optimizer, optimizer);
    if (o.epoch) *o.epoch = epoch;
    if (o.step) *o.step = step;
    return !o.scaler || restore_scaler(o.scaler, scaler);
}

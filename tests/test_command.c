/* The taper command, run as users run it. */
#include <jansson.h>

#include "tests/support.h"

#define SMALL "data.path=data data.batch_size=16 "

static Result succeeded(Result result) {
    if (result.status != 0)
        fail_at(HERE, "the command ended with %d: %s", result.status, result.err);
    return result;
}

/* It ends with that status and one line, which holds each of the parts. */
#define EXPECT_STOPS(command, expected_status, ...)                                                \
    do {                                                                                           \
        Result stopped = run("%s", command);                                                       \
        EXPECT_MENTIONS(stopped.err, "taper: ", __VA_ARGS__);                                      \
        EXPECT(stopped.status == (expected_status) && !*stopped.out);                              \
        EXPECT(strchr(stopped.err, '\n') == stopped.err + strlen(stopped.err) - 1);                \
    } while (0)

static double number_in(const char *json_line, const char *name) {
    json_auto_t *object = json_loads(json_line, 0, NULL);
    if (!json_is_number(json_object_get(object, name)))
        fail_at(HERE, "no number \"%s\" in %s", name, json_line);
    return json_number_value(json_object_get(object, name));
}

/* ---- Training ---- */

TEST(a_run_learns_repeats_and_evaluates) {
    write_small_mnist("data", ".gz");
    Result first = succeeded(run("taper train fashion-cnn " SMALL));
    EXPECT_MENTIONS(first.out, "runs/fashion-cnn", "taper eval runs/fashion-cnn");
    EXPECT_MENTIONS(first.err, "epoch 3/3");
    EXPECT(!strchr(first.err, '\r') && !strchr(first.err, '\033'));
    EXPECT_TEXT(run("ls runs/fashion-cnn").out, "config.yaml\nmetrics.jsonl\nmodel.safetensors\n");

    char *last = run("tail -n 1 runs/fashion-cnn/metrics.jsonl").out,
         *measured = succeeded(run("cd runs && taper eval fashion-cnn")).out;
    EXPECT_MENTIONS(last, "{\"step\": 57, \"epoch\": 3, \"split\": \"val\"");
    EXPECT(number_in(last, "accuracy") > 0.9 &&
           number_in(measured, "loss") == number_in(last, "loss"));

    succeeded(run("taper train fashion-cnn " SMALL
                  "train.threads=3 data.workers=0 && cmp runs/fashion-cnn/model.safetensors "
                  "runs/fashion-cnn-2/model.safetensors"));
    succeeded(run("taper train runs/fashion-cnn/config.yaml train.out=again && diff -r "
                  "runs/fashion-cnn again"));
    succeeded(run("taper train fashion-cnn " SMALL "train.seed=1 train.out=other"));
    EXPECT(run("cmp -s again/model.safetensors other/model.safetensors").status == 1);
}

TEST(steps_and_intervals_shape_the_metrics) {
    write_small_mnist("data", "");
    succeeded(run("taper train fashion-mlp " SMALL
                  "model.hidden=8,8 optimizer.name=sgd schedule.name=constant train.steps=25 "
                  "train.eval_every=20 train.log_every=15 train.out=a/b/"));
    EXPECT_TEXT(run("cut -d, -f1-3 a/b/metrics.jsonl").out,
                "{\"step\": 15, \"epoch\": 1, \"split\": \"train\"\n{\"step\": 20, \"epoch\": 2, "
                "\"split\": \"train\"\n"
                "{\"step\": 20, \"epoch\": 2, \"split\": \"val\"\n{\"step\": 25, \"epoch\": 2, "
                "\"split\": \"train\"\n"
                "{\"step\": 25, \"epoch\": 2, \"split\": \"val\"\n");
    EXPECT(number_in(run("head -n 1 a/b/metrics.jsonl").out, "lr") == 2e-3);
    EXPECT_MENTIONS(read_file("a/b/config.yaml", NULL), "hidden: [8, 8]", "weight_decay: 0\n",
                    "steps: 25", "device: cpu", "\"Ankle boot\"");
}

TEST(nothing_is_overwritten) {
    write_small_mnist("data", "");
    succeeded(run("mkdir used empty && echo mine > used/notes && taper train fashion-mlp " SMALL
                  "train.steps=1 train.out=empty"));
    EXPECT_STOPS("taper train fashion-mlp " SMALL "train.out=empty", 2, "empty is not empty");
    EXPECT_STOPS("taper train fashion-mlp " SMALL "train.out=used", 2, "used is not empty");
    EXPECT_STOPS("taper train fashion-mlp " SMALL "train.out=used/notes", 2, "Not a directory");
    EXPECT_TEXT(run("ls used").out, "notes\n");
}

TEST(bad_data_and_devices_leave_no_run) {
    write_small_mnist("data", ".gz");
    EXPECT_STOPS("taper train fashion-cnn data.path=nowhere", 1, "nowhere",
                 "train-images-idx3-ubyte");
    EXPECT_STOPS("taper train fashion-cnn " SMALL "train.device=cuda:15", 1, "cuda:15",
                 "not available");
    EXPECT_STOPS("taper train fashion-cnn " SMALL "data.classes=a,b", 1, "2 names", "10 classes");
    EXPECT_STOPS("truncate -s -100 data/t10k-images* && taper train fashion-cnn " SMALL, 1,
                 "data/t10k-images-idx3-ubyte.gz", "truncated");
    EXPECT(!file_exists("runs"));
}

TEST(a_loss_that_is_not_finite_stops_the_run) {
    write_small_mnist("data", "");
    Result result = run("taper train fashion-mlp " SMALL
                        "optimizer.name=sgd optimizer.lr=1e30 schedule.name=constant");
    EXPECT(result.status == 1 && !file_exists("runs/fashion-mlp/model.safetensors"));
    EXPECT_MENTIONS(result.err, "not finite at step 2");
}

TEST(mixed_precision_learns_with_float32_weights) {
    write_small_mnist("data", "");
    const char *const precisions[] = {"f32", "bf16", "f16"};
    double losses[3];
    for (int i = 0; i < 3; i++) {
        const char *name = precisions[i];
        succeeded(run("taper train fashion-mlp " SMALL "model.hidden=32 train.precision=%s "
                      "train.out=%s",
                      name, name));
        losses[i] = number_in(succeeded(run("taper eval %s", name)).out, "loss");
        EXPECT(losses[i] == number_in(run("tail -n 1 %s/metrics.jsonl", name).out, "loss"));
        EXPECT(i == 0 || losses[i] != losses[0]);
        EXPECT_NEAR(losses[i], losses[0], 0.02);
        NamedTensors weights = safetensors_load(text("%s/model.safetensors", name));
        EXPECT(tensor_dtype(tensor_list_at(weights.tensors, 0)) == DTYPE_F32);
    }
}

TEST(a_signal_saves_the_weights_even_if_it_is_repeated) {
    write_small_mnist("data", "");
    Result result =
        run("taper train fashion-mlp " SMALL
            "model.hidden=8 train.epochs=1e6 train.eval_every=1e9 train.out=run & pid=$!\n"
            "while kill -0 $pid && ! test -s run/metrics.jsonl; do sleep 0.05; done\n"
            "for i in $(seq 200); do kill $pid; done; wait $pid");
    EXPECT(result.status == 128 + 15);
    EXPECT_MENTIONS(result.err, "stopped after step", "run/model.safetensors");
    EXPECT(number_in(succeeded(run("taper eval run")).out, "samples") == 50);
}

TEST(the_suggested_run_keeps_the_settings) {
    write_small_mnist("data", "");
    write_text("c.yaml", "train: {out: first, steps: 2}");
    succeeded(run("taper train c.yaml " SMALL "model.hidden=7 | grep 'steps=' | sh"));
    EXPECT_MENTIONS(read_file("runs/config/config.yaml", NULL), "hidden: [7]", "steps: 4");
}

TEST(odd_names_stay_text) {
    write_small_mnist("da ta: #\"é", "");
    write_text("my config.yaml", "data: {path: 'da ta: #\"é', classes: [yes, no, '1', null, a, b, "
                                 "c, d, e, 'x, y']}\ntrain: {steps: 1}");
    succeeded(run("taper train 'my config.yaml' 'train.out=$(touch oops) it'\\''s' | grep 'taper "
                  "eval' | sh"));
    EXPECT(!file_exists("oops"));
    EXPECT_MENTIONS(read_file("$(touch oops) it's/config.yaml", NULL),
                    "classes: [\"yes\", \"no\", \"1\", \"null\"", "\"x, y\"]");
}

TEST(a_german_locale_changes_no_number) {
    write_small_mnist("data", "");
    write_text("c.yaml", "optimizer: {lr: 0.5}");
    succeeded(run("LOCPATH=\"$TAPER_BUILD/locale\" LC_ALL=de_DE.UTF-8 taper train c.yaml " SMALL
                  "train.steps=1"));
    EXPECT(number_in(run("head -n 1 runs/c/metrics.jsonl").out, "lr") == 0.5);
}

TEST(a_terminal_gets_a_live_bar) {
    write_small_mnist("data", "");
    char *screen =
        run("TERM=xterm LC_ALL=C script -qc 'exec taper train fashion-mlp " SMALL
            "train.epochs=1e6 train.eval_every=1e9' -f screen </dev/null >/dev/null & pid=$!\n"
            "while kill -0 $pid && ! grep -qs left screen; do sleep 0.05; done; kill $pid; wait "
            "$pid; cat screen")
            .out;
    EXPECT_MENTIONS(screen, "\repoch ", "--- ", "loss ", "samples/s", " left");
}

/* ---- Configs ---- */

/* The resolved config of a one-step run from a file with this text. */
static char *resolved(const char *file, const char *content, const char *overrides) {
    if (!file_exists("data")) write_small_mnist("data", "");
    write_text(file, content);
    return succeeded(run("rm -rf out && taper train %s " SMALL
                         "train.steps=1 train.out=out %s >&2 && cat out/config.yaml",
                         file, overrides))
        .out;
}

TEST(configs_come_in_many_forms) {
    char *expected = resolved(
        "c.yaml",
        "model:\n  hidden:\n    - 4\noptimizer:\n  lr: 1e-3\n  eps: 1e-6\ntrain:\n  seed: 1000\n",
        "");
    EXPECT_MENTIONS(expected, "hidden: [4]", "lr: 0.001", "eps: 1.0e-06", "seed: 1000");
    const char *forms[][2] = {
        {"c.yml", "\xef\xbb\xbf---\r\nmodel: {hidden: 4} # one layer\r\noptimizer.eps: "
                  "'0.000001'\r\ndata:\r\ntrain: {seed: 1_000}\r\n---\r\n"},
        {"c.yaml", "optimizer: {<<: [{eps: 1e-6, lr: 5}, {eps: 1}], lr: 0.001}\nmodel: {hidden: "
                   "[4]}\ntrain: {seed: 1e3, out: ~}"},
        {"c.json", "\xef\xbb\xbf{\n\t\"model\": {\"hidden\": [4]},\n\t\"optimizer\": {\"eps\": "
                   "1e-6},\n\t\"data\": {\"shuffle\": true},\n\t\"train\": {\"seed\": 1000.0, "
                   "\"out\": null}}"},
    };
    for (int i = 0; i < TAPER_LENGTH(forms); i++)
        EXPECT_TEXT(resolved(forms[i][0], forms[i][1], ""), expected);
}

TEST(the_command_line_overrides_the_file) {
    char *config = resolved("c.yaml", "optimizer: {beta1: 0.5, lr: 1}\ntrain: {epochs: 9}",
                            "optimizer.name=sgd optimizer.lr=0.25 train.seed=9007199254740993");
    EXPECT_MENTIONS(config, "name: sgd", "lr: 0.25", "seed: 9007199254740993");
    EXPECT(!strstr(config, "beta1") && !strstr(config, "epochs"));
}

TEST(paths_start_where_they_were_written) {
    succeeded(run("mkdir project"));
    write_small_mnist("project/files", "");
    write_text("project/c.yaml", "data: {path: files}\ntrain: {steps: 1, out: here}");
    succeeded(run("taper train project/c.yaml && HOME=$PWD/project taper train project/c.yaml "
                  "train.out=there 'data.path=~/files'"));
    EXPECT(file_exists("project/here/model.safetensors") && file_exists("there/model.safetensors"));
}

TEST(a_bad_config_names_file_line_and_cure) {
    static const char *const cases[][3] = {
        {"optimizer:\n  lr: 1e-3\n  wieght_decay: 0.1",
         "c.yaml:3: unknown key \"optimizer.wieght_decay\"", "optimizer.weight_decay?"},
        {"train:\n  lr: 0.1", "c.yaml:2", "optimizer.lr?"},
        {"train:\n  batch_size: 8", "c.yaml:2", "data.batch_size?"},
        {"optimizer: {learning_rate: 1}", "c.yaml:1", "optimizer.lr?"},
        {"\noptimiser:\n  lr: 0.1", "c.yaml:2", "did you mean optimizer?"},
        {"epochs: 3", "c.yaml:1", "train.epochs?"},
        {"model: cnn", "c.yaml:1", "section"},
        {"train:\n  epochs: 1\n  epochs: 2", "c.yaml:3", "first set at c.yaml:2"},
        {"train: {epochs: 1}\ntrain: {seed: 2}", "c.yaml:2", "repeated"},
        {"train: {epochs: 1}\ntrain.epochs: 2", "c.yaml:2", "repeated"},
        {"train: {epochs: 1, steps: 2}", "c.yaml:1", "not both"},
        {"train: {epochs: 0}", "c.yaml:1: train.epochs", "from 1 to"},
        {"train: {epochs: 1.5}", "c.yaml:1: train.epochs", "whole number"},
        {"train: {seed: 9223372036854775808}", "train.seed", "below 2^63"},
        {"train: {device: gpu}", "c.yaml:1: train.device", "cuda"},
        {"optimizer:\n  lr: 0,5", "c.yaml:2: optimizer.lr", "\"0,5\""},
        {"optimizer: {lr: .nan}", "optimizer.lr", "a number"},
        {"optimizer: {lr: [1, 2]}", "optimizer.lr", "not a list"},
        {"optimizer:\n  lr:", "c.yaml:2", "no value"},
        {"optimizer: {name: adam}", "optimizer.name", "adamw, sgd"},
        {"optimizer: {name: adamw, momentum: 0.9}", "optimizer.momentum", "only for sgd"},
        {"train:\n\tepochs: 1", "c.yaml:2", "tabs"},
        {"train: {epochs: 1}\n---\ntrain: {epochs: 2}", "c.yaml:3", "second"},
        {"train: &self {<<: *self}", "c.yaml:1", "merges itself"},
        {"model: {hidden: &self [*self]}", "model.hidden", "plain value"},
        {"# caf\xe9\ntrain: {epochs: 1}", "c.yaml:1", "UTF-8"},
        {"- train", "c.yaml:1", "keys with values"},
        {"# nothing", "c.yaml", "empty"},
    };
    for (int i = 0; i < TAPER_LENGTH(cases); i++) {
        write_text("c.yaml", cases[i][0]);
        EXPECT_STOPS("taper train c.yaml", 2, cases[i][1], cases[i][2]);
    }
    write_text("c.json", "{\"model\": {\"name\": \"cnn\"},\n\"train\": {\n\"name\": 1}}");
    EXPECT_STOPS("taper train c.json", 2, "c.json:3: unknown key \"train.name\"");
    write_text("c.json", "{\"train\": {\"seed\": 1,\n\"seed\": 2}}");
    EXPECT_STOPS("taper train c.json", 2, "c.json:2", "duplicate");
    EXPECT(!file_exists("runs"));
}

TEST(configs_have_limits) {
    EXPECT_STOPS("head -c 4194305 /dev/zero | tr '\\0' '#' > c.yaml; taper train c.yaml", 2,
                 "4 MiB");
    EXPECT_STOPS("head -c 1000000 /dev/zero | tr '\\0' '[' > c.yaml; taper train c.yaml", 2,
                 "64 levels");
    char *bomb = "&m0 {}";
    for (int level = 1; level < 25; level++)
        bomb = text("%s, &m%d {<<: [*m%d, *m%d]}", bomb, level, level - 1, level - 1);
    write_text("c.yaml", text("train: {<<: [%s]}", bomb));
    EXPECT_STOPS("taper train c.yaml", 2, "million nodes");
}

/* ---- The other commands ---- */

TEST(bad_usage_ends_with_2) {
    EXPECT_STOPS("taper trian", 2, "did you mean train?");
    EXPECT_STOPS("taper train", 2, "usage: taper train CONFIG");
    EXPECT_STOPS("taper train fashion_cnn", 2, "did you mean fashion-cnn?");
    EXPECT_STOPS("taper train missing.yaml", 2, "missing.yaml", "No such file");
    EXPECT_STOPS("taper train fashion-cnn train.epoch=2", 2, "train.epochs?");
    EXPECT_STOPS("taper train fashion-cnn --epochs 2", 2, "train.epochs=5", "--epochs");
    EXPECT_STOPS("taper train fashion-cnn train.seed=1 train.seed=2", 2, "repeated");
    EXPECT_STOPS("taper eval .", 2, "not a run folder");
    EXPECT_STOPS("taper bench tiny resnet", 2, "resnet");
    EXPECT_STOPS("taper bench --seconds", 2, "--seconds");
    EXPECT_STOPS("taper bench --batch 0", 2, "--batch", "\"0\"");
    EXPECT_STOPS("taper bench --device=gpu", 2, "--device", "\"gpu\"");
    EXPECT_STOPS("taper bench --fp8", 2, "unknown option");
    EXPECT_STOPS("taper bench tiny --device cuda:15", 1, "cuda:15", "not available");
    EXPECT_STOPS("taper recipes >/dev/full", 1, "standard output");
    EXPECT(run("taper").status == 2);
}

TEST(the_small_commands_answer) {
    EXPECT_TEXT(succeeded(run("taper --version")).out, "taper " TAPER_VERSION "\n");
    EXPECT_MENTIONS(succeeded(run("TAPER_ISA=portable TAPER_NUM_THREADS=5 taper info")).out,
                    "portable", " 5\n", "OpenBLAS", "GPUs:");
    EXPECT_MENTIONS(succeeded(run("taper --help")).out, "train", "eval", "recipes", "bench",
                    "info");
    EXPECT_MENTIONS(succeeded(run("taper recipes")).out, "fashion-cnn ", "fashion-mlp ");
    succeeded(
        run("taper recipes fashion-cnn | cmp - \"$TAPER_ROOT/train/recipes/fashion-cnn.yaml\""));
    char *line = succeeded(run("taper bench tiny --seconds 0 --bf16 --batch=3")).out;
    EXPECT_MENTIONS(line, "{\"workload\": \"tiny\", ");
    EXPECT(number_in(line, "ms") > 0);
}

TEST(the_manual_lists_the_keys_that_there_are) {
    char *keys = strstr(succeeded(run("taper train --help")).out, "Keys:\n");
    EXPECT(keys && strstr(keys, "optimizer.lr"));
    if (!strstr(read_file(TAPER_ROOT "/docs/command.md", NULL), text("%s```", keys)))
        fail_at(HERE, "docs/command.md differs from taper train --help");
}

/* Every config key, declared once. Parsing, overrides, defaults, help and config.yaml all come
 * from this list. */
#ifndef TAPER_TRAIN_KEYS_H
#define TAPER_TRAIN_KEYS_H

/* clang-format off */

/* X(section, name, type, default, help, and then any of: .low, .high, .choices, .only_for,
 * .aliases). A key without a default may stay unset. `.only_for` is the section's `name` that it
 * applies to. `.aliases` are names that people try for it: they are refused, but lead to it. */
#define FOR_EACH_KEY(X)                                                                            \
    X(model, name, CHOICE, "mlp", "the architecture; its sizes follow from the data",              \
      .choices = "mlp, cnn")                                                                       \
    X(model, hidden, SIZES, "[512, 512]", "the widths of the hidden layers",                       \
      .low = 1, .high = 1e6, .only_for = "mlp", .aliases = "layers, hidden_size, hidden_sizes")    \
    X(model, dropout, NUMBER, "0.25", "the share of the hidden layer dropped in training",         \
      .high = 1, .only_for = "cnn")                                                                \
    X(data, name, CHOICE, "fashion-mnist", "the dataset; its test set is used for validation",     \
      .choices = "fashion-mnist", .aliases = "dataset")                                            \
    X(data, path, PATH, NULL, "the folder of its files, if not where the system package puts them",\
      .aliases = "root, dir, folder")                                                              \
    X(data, classes, NAMES, NULL, "the names of the classes; by default the dataset's own",        \
      .aliases = "labels")                                                                         \
    X(data, batch_size, INTEGER, "64", "the samples in one step",                                  \
      .low = 1, .high = 1e9, .aliases = "batch, bs")                                               \
    X(data, shuffle, BOOLEAN, "true", "whether each epoch has a new order",                        \
      .aliases = "randomize")                                                                      \
    X(data, workers, INTEGER, "1", "the threads that prepare batches ahead",                       \
      .high = 256, .aliases = "num_workers")                                                       \
    X(optimizer, name, CHOICE, "adamw", "the update rule",                                         \
      .choices = "adamw, sgd")                                                                     \
    X(optimizer, lr, NUMBER, "0.001", "the learning rate; under one-cycle, its peak",              \
      .high = INFINITY, .aliases = "learning_rate, max_lr")                                        \
    X(optimizer, weight_decay, NUMBER, NULL, "by default 0.01 for adamw and 0 for sgd",            \
      .high = INFINITY, .aliases = "wd")                                                           \
    X(optimizer, beta1, NUMBER, "0.9", "the decay of the gradient's average",                      \
      .high = 0.999999, .only_for = "adamw", .aliases = "betas")                                   \
    X(optimizer, beta2, NUMBER, "0.999", "the decay of the squared gradient's average",            \
      .high = 0.999999, .only_for = "adamw")                                                       \
    X(optimizer, eps, NUMBER, "1e-8", "added to the root of that average",                         \
      .high = 1, .only_for = "adamw", .aliases = "epsilon")                                        \
    X(optimizer, momentum, NUMBER, "0", "the decay of the velocity",                               \
      .high = 1, .only_for = "sgd")                                                                \
    X(optimizer, nesterov, BOOLEAN, "false", "whether the momentum is Nesterov's",                 \
      .only_for = "sgd")                                                                           \
    X(schedule, name, CHOICE, "constant", "how the learning rate changes from step to step",       \
      .choices = "constant, one-cycle")                                                            \
    X(schedule, pct_start, NUMBER, "0.3", "the share of the steps in which the rate rises",        \
      .high = 1, .only_for = "one-cycle", .aliases = "warmup")                                     \
    X(schedule, cycle_momentum, BOOLEAN, "true",                                                   \
      "whether momentum or beta1 is replaced by a cycle from 0.95 to 0.85 and back",               \
      .only_for = "one-cycle")                                                                     \
    X(train, epochs, INTEGER, "1", "the passes over the training set",                             \
      .low = 1, .high = 1e9, .aliases = "num_epochs, max_epochs")                                  \
    X(train, steps, INTEGER, NULL, "the number of steps, in place of epochs",                      \
      .low = 1, .high = 1e15, .aliases = "max_steps, iterations")                                  \
    X(train, seed, INTEGER, "0", "the seed of initialisation, shuffling and dropout",              \
      .high = INFINITY)                                                                            \
    X(train, device, TEXT, "auto", "auto, cpu, cuda or cuda:N",                                    \
      .aliases = "gpu")                                                                            \
    X(train, precision, CHOICE, "f32", "the dtype of products and convolutions; weights stay f32", \
      .choices = "f32, bf16, f16", .aliases = "dtype, amp, mixed_precision")                       \
    X(train, threads, INTEGER, "0", "the CPU threads; 0 for all that the process may use",         \
      .high = 256, .aliases = "num_threads")                                                       \
    X(train, log_every, INTEGER, "100", "the steps between training lines in metrics.jsonl",       \
      .low = 1, .high = 1e15)                                                                      \
    X(train, eval_every, INTEGER, NULL, "the steps between validations; by default, each epoch",   \
      .low = 1, .high = 1e15)                                                                      \
    X(train, out, PATH, NULL, "the run folder, new or empty; by default a fresh one under runs/",  \
      .aliases = "output, out_dir, output_dir")

/* clang-format on */

#endif

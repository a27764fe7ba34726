/* A config, and the list of keys, as text. */
#ifndef TAPER_TRAIN_CONFIG_WRITE_H
#define TAPER_TRAIN_CONFIG_WRITE_H

#include "train/config.h"

/* Writes every key that is set as YAML, with absolute paths. It leaves out train.out, so that
 * training from the file repeats the run in a new folder. */
bool config_save(const Config *config, const char *path);
/* Prints each key with its type, default and help. */
void config_print_keys(FILE *file);

#endif

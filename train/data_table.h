/* What tables, arrays and labelled texts share: their samples are rows, each with a target. */
#ifndef TAPER_TRAIN_DATA_TABLE_H
#define TAPER_TRAIN_DATA_TABLE_H

#include "train/data.h"

/* `targets` are int64 classes, or float64 [rows, outputs] in their own units. */
TensorList rows_split(const Config *config, Tensor *targets);
/* Makes the problem one of regression, scaled by these training targets. */
bool rows_fit_values(Problem *problem, Tensor *targets);
/* The same, or one of the encoding's classes if it has any. */
bool rows_fit_problem(Problem *problem, const TableEncoding *encoding, Tensor *targets);
/* Values as the model learns them; classes stay as they are. */
Tensor *rows_scale_targets(const Problem *problem, Tensor *targets);
/* A dataset of those rows, with its targets so scaled. */
Dataset *rows_dataset(const Problem *problem, Tensor *inputs, Tensor *targets, Tensor *rows);
/* What data.task asks for. */
TableTask rows_task(const Config *config);
/* An encoding of the column data.target, with the inputs of another unless that is NULL. */
TableEncoding *rows_encoding(const Config *config, Table *table, const TableEncoding *inputs);

#endif

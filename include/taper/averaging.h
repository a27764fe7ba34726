/* Averages of a model's weights: torch.optim.swa_utils. */
#ifndef TAPER_AVERAGING_H
#define TAPER_AVERAGING_H

#include "module.h"

TAPER_BEGIN_API

/* With a `.decay` from 0 to 1 the average is exponential, as with get_ema_multi_avg_fn; left out,
 * all updates count equally. Buffers are copied from the model, unless `.use_buffers` has those
 * that are not integers averaged too. */
#define AveragedModelOptions_FIELDS(FIELD)                                                         \
    FIELD(double, decay, -1)                                                                       \
    FIELD(bool, use_buffers, false)
TAPER_DEFINE_OPTIONS(AveragedModelOptions);
AveragedModelOptions taper_averaged_model_options(void);

/* AveragedModel: a module that runs `twin`, its child "module", and counts updates in the buffer
 * "n_averaged". PyTorch copies the model; here, build it a second time to be the twin, which holds
 * the average from the first update on. The twin may have another dtype or device. It is taken
 * over, even on failure. */
Module *optim_averaged_model(Module *twin, AveragedModelOptions options);
/* Takes the model's present weights into the average. It does not wait for a device that has both.
 */
bool module_update_parameters(Module *averaged, Module *model);

TAPER_END_API

#ifndef __cplusplus
#define optim_averaged_model(twin, ...)                                                            \
    TAPER_CALL(optim_averaged_model(twin, TAPER_OPTIONS(AveragedModelOptions, __VA_ARGS__)))
#endif

#endif

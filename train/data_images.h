/* How an image becomes a model's input. */
#ifndef TAPER_TRAIN_DATA_IMAGES_H
#define TAPER_TRAIN_DATA_IMAGES_H

#include "train/data.h"

typedef struct {
    ImageSettings settings; /* Without channels, there is no preparation yet. */
    ImageSettings tested;   /* For predicting in their place, if they have channels. */
    int64_t min_side;       /* For image_load. */
} ImagePreparation;

/* From a run's own file, or else from a pretrained model's settings. */
bool image_preparation_load(ImagePreparation *preparation, const char *model);
bool image_preparation_save(const ImagePreparation *preparation, const char *folder);

/* Makes the settings give that [height, width], with the margin that they cropped before. */
void image_settings_resize(ImageSettings *settings, Shape size);
/* Sets the mean and deviation to those of a seeded sample of the images. */
bool image_settings_fit(ImageSettings *settings, Dataset *images, uint64_t seed);
/* The uint8 pixels that the model is shown of an image. */
Tensor *image_as_seen(const ImageSettings *settings, Tensor *image);
/* Those images as inputs, changed at random as `augment` says, which may be NULL. */
Dataset *images_prepared(Dataset *images, const ImageSettings *settings, const Value *augment);

#endif

/* The limits on an image. */
#ifndef TAPER_DATA_IMAGE_H
#define TAPER_DATA_IMAGE_H

enum { MAX_IMAGE_SIDE = 65535, MAX_IMAGE_PIXELS = 256000000 };

#endif

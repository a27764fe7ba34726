/* Tables in CSV files, and datasets of them. */
#ifndef TAPER_TABLES_H
#define TAPER_TABLES_H

#include "data.h"

TAPER_BEGIN_API

TAPER_END_API

#endif

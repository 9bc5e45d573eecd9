/* NumPy's .npy format, versions 1 to 3. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "array.h"
#include "files.h"

/* Sets the type, shape and layout from `array->file`. */
int npy_read_header(Array *array);
/* Fills `array->data`, row-major and little-endian whatever the file holds. */
int npy_read_data(Array *array);
int npy_write(const Array *array, Output *output);

#endif

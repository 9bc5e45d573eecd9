/* A row-major array as the command line names it: FILE, TYPE:FILE.npy or TYPE:SHAPE[:FILL]. */
#ifndef CLI_ARRAY_H
#define CLI_ARRAY_H

#include "text.h"

#include <tritune/tritune.h>

typedef struct {
  tritune_type type;
  uint32_t rank;
  int64_t shape[TRITUNE_MAX_RANK];
  size_t bytes;
  void *data;       /* after array_fill */
  const char *path; /* NULL if the array is made up */
  bool random;      /* or else zeros */
  FILE *file;       /* from array_open to array_fill */
  bool fortran_order, big_endian;
} Array;

/* Reads the name alone. `random` is the fill where the name gives none. */
int array_parse(const char *name, bool random, Array *array);
/* Learns the type and shape from the file, if there is one. */
int array_open(Array *array);
int array_fill(Array *array, uint64_t seed);
/* Keeps the type and shape. */
void array_release(Array *array);

/* Sets `bytes` from the type and shape; false if that overflows. */
bool array_measure(Array *array);
/* "f16:256x256", cut short if it is long. */
Phrase array_phrase(const Array *array);

#endif

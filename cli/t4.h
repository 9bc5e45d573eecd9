/* A record in T4, the format that Kernel Tuner and other tuners exchange. */
#ifndef CLI_T4_H
#define CLI_T4_H

#include "record.h"

#include <stdio.h>

/* Writes each point of a search's trail, or else each candidate that has a time or was rejected.
 * Fails if there is none. */
int t4_print(FILE *to, const Record *record);

#endif

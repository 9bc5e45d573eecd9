/* A problem's ranked candidates, for a terminal. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "record.h"

#include <stdio.h>

void table_print(FILE *to, const Record *record);

#endif

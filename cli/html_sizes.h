/* The report's charts of time against size, one for each kernel's run of buckets. */
#ifndef CLI_HTML_SIZES_H
#define CLI_HTML_SIZES_H

#include "record.h"

#include <stdio.h>

/* Each range links to its problem, whose number is its place among the records. */
void html_print_sizes(FILE *to, const Records *records);

#endif

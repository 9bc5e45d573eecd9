/* The report: one page that needs no script and no network. */
#ifndef CLI_HTML_H
#define CLI_HTML_H

#include "record.h"

#include <stdio.h>

void html_print(FILE *to, const Records *records);

#endif

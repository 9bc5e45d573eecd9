/* The report's charts of a search: the best time against effort, and what each parameter does. */
#ifndef CLI_HTML_SEARCH_H
#define CLI_HTML_SEARCH_H

#include "search.h"

#include <stdio.h>

void html_print_search(FILE *to, const Search *search);

#endif

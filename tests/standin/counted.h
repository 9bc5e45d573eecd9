/* The linker's --wrap sends the static library's allocations and locks through counted.c. */
#ifndef TESTS_STANDIN_COUNTED_H
#define TESTS_STANDIN_COUNTED_H

#include <stddef.h>

extern size_t allocations_and_locks;

#endif

/* Reads input within a limit, and writes output whole or not at all. "-" is stdin or stdout. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include <stdio.h>
#include <tritune/tritune.h>

int input_open(const char *path, FILE **file);
/* The bytes left in a regular file, or -1 for a pipe or device. */
int64_t input_remaining(FILE *file);
/* The bytes are followed by a zero, and released with free(). */
int input_read(const char *path, char **bytes, size_t *size);
/* Loads a call, with the settings applied. */
int input_call(const char *path, const tritune_settings *settings, tritune_call **call);

typedef struct Output Output;

/* Checks, before the work starts, that the path can be written. Nothing appears there until
 * outputs_commit, except that pipes and devices are written directly. */
int output_claim(const char *path, Output **claimed);
/* The stream to write; outputs_commit finds its errors. */
int output_stream(Output *output, FILE **stream);
int output_write(Output *output, const void *bytes, size_t size);
int output_call(Output *output, const tritune_call *call);
/* Where tables and JSON go: stdout, unless an output has claimed that. */
FILE *report_stream(void);

/* If `status` is 0 and every output was written whole, renames them all into place. Otherwise
 * leaves their paths as they were. Releases them, and returns the program's status. */
int outputs_commit(int status);
/* Removes the unfinished files. Safe in a signal handler. */
void outputs_abandon(void);

#endif

/* What the fuzz targets share. No target starts a process or loads code, whatever its input says.
 */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "call/call.h"
#include "driver/driver.h"

typedef struct input {
  const char *data;
  size_t size;
} input;

/* Each target defines these. The first runs once and gives the seeds. The second returns whether
 * the input was accepted. */
void fuzz_start(void);
bool fuzz_one(input in);

/* fuzz.c */
extern tritune_error failure;
extern tritune_settings *settings; /* with the store off */

_Noreturn void check_failed(const char *what, const char *file, int line);
#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
/* For a call that was given &failure. */
#define OK(call) CHECK((call) == TRITUNE_OK)
/* The same, where it may fail, but only with a message in UTF-8. */
bool succeeded(tritune_status status);
void set(const char *name, const char *value);

/* Adds the parts, joined, to the corpus. The target must accept them, so that a change of format
 * cannot leave it fuzzing only the first check. */
#define SEED(...) CHECK(TRY(__VA_ARGS__))
/* The same for input that may be refused, such as one that once made the target fail. */
#define TRY(...) seed_of((input[]){__VA_ARGS__}, TT_COUNT(((input[]){__VA_ARGS__})))
bool seed_of(const input *parts, size_t count);
#define BYTE(value) ((input){&(char){(char)(value)}, 1})
#define LITERAL(text) ((input){text, sizeof(text) - 1})
#define STRING(text) ((input){text, strlen(text)})
/* It lasts as long as the program. */
input read_file(const char *path);
/* Calls `visit` with each file that matches. There must be one. */
void each_file(const char *pattern, void (*visit)(input content));
/* A path in a directory that is removed at the end. */
tt_path scratch_path(const char *name);
void remove_tree(const char *path);

/* These take from the front of the input, and give less, or zeros, at its end. */
input take(input *in, size_t size);
uint64_t take_number(input *in, size_t width);
/* Up to the mark, which is dropped. */
input take_until(input *in, char mark);
/* From malloc(), with a zero byte and none to spare. */
char *string_of(input in);

/* messages.c. A zlib stream that holds the message, after the container's header if asked. */
tt_bytes wrap(input message, bool in_container);
/* The message in a container, until the next call. */
input unwrap(const void *container, size_t size);
/* Whatever loads can be saved in each format that holds it, and then loads as the same call. */
bool check_call(input file);
/* Two configs with every kind of parameter, with or without a cubin. */
tritune_call *sample_call(bool with_image);

/* dry.c. What each process that the library starts appears to do. */
extern struct child {
  input printed, output;
  int ending;
  void (*on_start)(int third); /* optional */
} child;

/* The host device, which here runs no code, has 8 MiB, and fails after some launches. */
extern tt_driver dry_driver;
extern tt_context *dry_context;
extern size_t launches_left;
void dry_start(void);
/* Gives it its launches again. */
void dry_rewind(void);
/* Three host configs with images, which take the buffers below. */
tritune_call *dry_call(void);
enum { DRY_BUFFERS = 3 };
extern const tritune_buffer dry_buffers[DRY_BUFFERS];
/* Whatever came of a tuning, its report is one line of JSON, and only what passed can win. */
void check_report(const tritune_report *report, bool tuned);
/* Tunes a new dry_call, which must leave the buffers intact. Returns whether it was chosen so. */
bool dry_tune(const char *wanted_choice);

#endif

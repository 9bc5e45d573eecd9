/* Runs a piece of work again and again, with each of its steps failing in turn. */
#ifndef TESTS_SWEEP_H
#define TESTS_SWEEP_H

#include "common.h"
#include "faults.h"

enum { N = 256 };
/* Without this among the kinds, or in the environment, a step is left out if an earlier one had the
 * same call stack. */
enum { EVERY_STEP = 8 };

/* The work adds x to y, where y starts as 2x, or else changes neither. */
extern tritune_buffer xy[2];
/* Four configs of y += x, with images. "skipper" is the fastest, and "a" the best of the others. */
extern bytes candidates;

typedef struct work {
  void (*prepare)(void); /* optional; the store is empty before it */
  /* Frees all that it makes. It must not assert, since the rig's own steps can fail. */
  tritune_status (*run)(void);
  bool adds;
  int kinds;           /* of the steps to fail */
  long least;          /* that there are of them, so that a sweep cannot pass by doing nothing */
  void (*check)(void); /* optional, after a run with nothing failing has followed the other */
} work;

void sweep_start(int argc, char **argv);
int sweep_setup(void **state);
#define SWEEP(name) cmocka_unit_test_setup_teardown(name, sweep_setup, rig_teardown)

/* Each run must end right, or in an error with the data intact; must leave nothing behind; and must
 * not stand in the way of the next. */
void sweep(work w);

/* For use in `run`: these keep the first wrong thing that they see for the sweep to report. */
void expect(bool condition, const char *what);
void expect_sound(const tritune_report *report);
/* In the test's directory, and removed before each run. */
const char *work_path(const char *name);

#endif

/* A plan is a chosen config, loaded in one context, with nothing left to decide. It never changes,
 * so any number of threads may launch it. */
#ifndef TT_LAUNCH_PLAN_H
#define TT_LAUNCH_PLAN_H

#include "launch/grid.h"
#include "launch/launch.h"

typedef struct tt_plan {
  tt_context *context;
  tritune_launcher *launcher; /* NULL if the backend launches it */
  const tritune_backend *backend;
  /* Its arguments map a launch to the kernel's parameters: a scalar is fixed, and each pointer or
   * descriptor takes the next buffer. */
  const tritune_config *config;
  tritune_call *holder; /* owns the config */
  tt_grid_expression grid;
} tt_plan;

/* Copies the config, which is one of the call's or of its backend's, and loads its image. The
 * context is current. */
tritune_status tt_plan_create(const tritune_call *call, const tritune_config *config,
                              const tritune_backend *backend, tt_context *context, tt_plan **plan,
                              tritune_error *error);
/* With NULL for `scratch`, the launch takes its own on the stream. */
tritune_status tt_plan_launch(const tt_plan *plan, void *stream, const tritune_buffer *buffers,
                              size_t count, void *scratch, tritune_error *error);
void tt_plan_free(tt_plan *plan);

#endif

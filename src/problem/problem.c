#include "problem/problem.h"

#include <stdlib.h>

#include "launch/launch.h"
#include "problem/key.h"

/* Buffers that suit no candidate are the caller's mistake, and are refused before any work. */
static tritune_status check_buffers(const tt_arguments *arguments, const tt_space *space,
                                    tritune_error *error) {
  for (size_t i = 0; i < space->count; i++) {
    const tritune_config *config = space->candidates[i].listed;
    if (!config->kernel ||
        !tt_check_buffers(config, arguments->buffers, arguments->count, i ? NULL : error))
      return TRITUNE_OK;
  }
  return space->searched ? TRITUNE_OK : TRITUNE_INVALID;
}

static void learn_from_space(tt_problem *p, const tt_space *space) {
  tt_arguments *arguments = &p->arguments;
  p->has_reference = p->reference;
  p->needs_no_check =
      space->count == 1 && !p->reference && !space->omitted_count && !space->searched;
  if (space->searched) arguments->used_count = arguments->count;
  for (const tt_candidate *c = space->candidates; c < space->candidates + space->count; c++) {
    const tritune_kernel *kernel = c->listed->kernel;
    size_t takes = kernel && !p->reference ? kernel->buffer_count : arguments->count;
    arguments->used_count = TT_MAX(arguments->used_count, TT_MIN(takes, arguments->count));
    p->has_reference |= c->trusted;
  }
}

static tritune_status fill_in(tt_problem *p, const tt_question *q, tt_progress *progress,
                              tt_space *space, bool *capturing, tritune_error *error) {
  const tt_driver *driver;
  tt_scope scope;
  if (q->count && !q->buffers) return tt_invalid(error, "the buffers are NULL");
  if (q->count > 2 * (size_t)TT_MAX_PARAMS)
    return tt_invalid(error, "there are %zu buffers; the limit is %d", q->count, 2 * TT_MAX_PARAMS);
  TT_TRY(tt_settings_copy(q->settings ? q->settings : q->call->settings,
                          (tritune_settings **)&p->settings, error));
  TT_TRY(tt_driver_find(q->call->spec.driver, &driver, error));
  const void *pointer = q->count ? q->buffers[0].data : NULL;
  TT_TRY(driver->locate(q->stream, pointer, &p->context, capturing, error));
  TT_TRY(tt_arguments_read(q->buffers, q->count, &p->pool, &p->arguments, error));
  TT_TRY(driver->enter(p->context, &scope, error));
  tritune_status status = tt_space_list(space, q->call, q->stream, &p->arguments, progress, error);
  driver->leave(&scope);
  if (status) return status;
  if (q->captured) {
    p->arguments.used_count = q->captured->used_count;
    space->omitted = q->captured->omitted;
    space->omitted_count = q->captured->omitted_count;
  }
  learn_from_space(p, space);
  TT_TRY(check_buffers(&p->arguments, space, error));
  return tt_key_make(p, space, q, error);
}

tritune_status tt_problem_pose(const tt_question *question, tt_progress *progress,
                               const tt_problem **problem, tt_space *space, bool *capturing,
                               tritune_error *error) {
  tt_problem *p = calloc(1, sizeof *p);
  if (!p) return tt_no_memory(error);
  atomic_init(&p->references, 1);
  p->call = question->call;
  p->name = tt_call_name(p->call);
  p->reference = p->call->reference;
  p->reference_user = p->call->reference_user;
  tritune_status status = fill_in(p, question, progress, space, capturing, error);
  if (status)
    tt_problem_release(p);
  else
    *problem = p;
  return tt_within(status, error, "%s", tt_call_name(question->call));
}

const tt_problem *tt_problem_retain(const tt_problem *problem) {
  atomic_fetch_add(&((tt_problem *)problem)->references, 1);
  return problem;
}

void tt_problem_release(const tt_problem *problem) {
  tt_problem *p = (tt_problem *)problem;
  if (!p || atomic_fetch_sub(&p->references, 1) > 1) return;
  tritune_settings_free((tritune_settings *)p->settings);
  tt_pool_free(&p->pool);
  free(p);
}

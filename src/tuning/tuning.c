#include "tuning/tuning.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "history/costs.h"
#include "problem/key.h"
#include "search/cut.h"
#include "search/strategy.h"
#include "trial/origins.h"
#include "worker/worker.h"

#define SECONDS_BETWEEN_CHECKPOINTS 0.25
#define SECONDS_BETWEEN_LOOKS 0.025

static bool buffer_varies(void *user, size_t buffer) {
  tt_tuning *t = user;
  return t->has_data && tt_buffer_varies(t->problem->context, &t->evaluator.inputs.views[buffer],
                                         t->evaluator.stream);
}

static uint64_t device_room(void *user) {
  const tt_tuning *t = user;
  return t->capturing || t->problem->settings->in_place ? 0 : tt_device_room(t->problem);
}

static bool begin_evidence(tt_tuning *t) {
  const tt_arguments *arguments = &t->problem->arguments;
  tt_evidence *evidence = &t->evaluator.evidence;
  evidence->count = arguments->used_count;
  evidence->buffers = TT_NEW(&t->pool, tt_buffer_evidence, evidence->count);
  for (size_t i = 0; evidence->buffers && i < evidence->count; i++)
    evidence->buffers[i].bytes =
        arguments->views[i].count * tritune_type_size(arguments->views[i].type);
  char *rest = tt_pool_string(&t->pool, t->problem->settings->overwritable);
  for (const char *name; (name = tt_next_argument_name(&rest, t->problem->name, NULL));)
    evidence->overwritable = evidence->overwritable
                                 ? tt_pool_format(&t->pool, "%s,%s", evidence->overwritable, name)
                                 : name;
  return !t->pool.failed;
}

static tritune_status fill_in(tt_tuning *t, const tt_question *question, tritune_error *error) {
  TT_TRY(tt_problem_pose(question, &t->progress, &t->problem, &t->space, &t->capturing, error));
  const tt_problem *p = t->problem;
  t->identity = tt_key_identity(p, &t->space);
  t->progress.report = p->settings->progress;
  t->progress.report_user = p->settings->progress_user;
  t->history = (tt_history){
      .problem = p,
      .space = &t->space,
      .ledger = &t->ledger,
      .evidence = &t->evaluator.evidence,
      .trail = &t->trail,
      .now = {&t->evaluator.evidence, buffer_varies, device_room, t, p->settings->made_up_inputs},
      .asked = tt_clock_read(CLOCK_REALTIME)};
  t->has_data = !t->capturing && !question->captured;
  t->exchange = (tt_exchange){p->settings->exchange, t->identity, &t->progress};
  t->evaluator = (tt_evaluator){.problem = p,
                                .inputs = p->arguments,
                                .stream = question->stream,
                                .ledger = &t->ledger,
                                .progress = &t->progress};
  for (const tt_candidate *c = t->space.candidates; c < t->space.candidates + t->space.count; c++) {
    tritune_outcome names = {.description = c->description,
                             .backend = c->backend ? c->backend->name : "call",
                             .tag = c->listed->tag};
    if (!tt_ledger_add(&t->ledger, c->identity, names, c->trusted)) return tt_no_memory(error);
  }
  t->searcher = (tt_searcher){p, &t->space, &t->ledger, &t->trail};
  t->selected = TT_NEW(&t->pool, tt_entry, t->space.searched ? t->space.capacity : 0);
  t->proposed = TT_NEW(&t->pool, size_t, t->space.capacity);
  if (!t->proposed || !begin_evidence(t)) return tt_no_memory(error);
  return tt_builder_init(&t->builder, p, &t->space, &t->ledger, &t->progress, error);
}

tritune_status tt_tuning_open(const tt_question *question, tt_tuning **tuning,
                              tritune_error *error) {
  tt_tuning *t = calloc(1, sizeof *t);
  if (!t) return tt_no_memory(error);
  t->choice = "none";
  t->winner = TT_NONE;
  t->progress.now = (tritune_progress){
      .name = tt_call_name(question->call), .phase = "waiting", .total = 1, .problems_total = 1};
  tritune_status status = fill_in(t, question, error);
  if (status)
    tt_tuning_free(t);
  else
    *tuning = t;
  return status;
}

void tt_tuning_start_clock(tt_tuning *t) {
  t->checkpoint_time = tt_now();
  t->evaluator.deadlines = tt_strategy_deadlines(t->problem->settings, t->space.searched, tt_now());
}

tt_record tt_tuning_record(tt_tuning *t, bool for_store) {
  const tt_problem *p = t->problem;
  /* The evaluator may be reading the entries, so they must not move. */
  for (size_t i = 0; for_store && !t->progress.on_step && i < t->space.omitted_count; i++)
    tt_ledger_restore(&t->ledger, TT_NONE, &t->space.omitted[i]);
  bool is_old = for_store && t->history.created;
  tt_record record = {.problem = p->address.problem,
                      .created = is_old ? t->history.created : tt_clock_read(CLOCK_REALTIME),
                      .winner = t->winner,
                      .partial = t->history.partial,
                      .time_budget = t->history.time_budget,
                      .entries = t->ledger.entries,
                      .entry_count = for_store ? t->ledger.total : t->ledger.count,
                      .trail = t->trail,
                      .config_space = t->space.config_space,
                      .device = p->context->name,
                      .choice = t->choice,
                      .notes = t->progress.notes,
                      .note_count = t->progress.note_count,
                      .compiled = tt_builder_compiles(&t->builder),
                      .timed_launches = t->evaluator.timed_launches,
                      .compile_seconds = t->builder.seconds,
                      .measure_seconds = t->evaluator.seconds};
  bool was_checked = t->winner == TT_NONE || t->ledger.entries[t->winner].state == TT_RANKED;
  if (was_checked && !t->history.says_nothing_of_evidence) record.evidence = t->evaluator.evidence;
  if (t->evaluator.seconds > 0) record.evidence.made_up_inputs |= p->settings->made_up_inputs;
  if (for_store && t->space.searched) {
    record.entries = t->selected;
    record.entry_count = tt_searcher_select(&t->searcher, t->selected, &record.winner);
  }
  memcpy(record.key, p->key, sizeof record.key);
  return record;
}

static void write_checkpoint(tt_tuning *t) {
  tt_record record = tt_tuning_record(t, true);
  tt_history_write(&t->history, &record);
  t->checkpoint_time = tt_now();
  t->checkpoint_changes = t->ledger.changes;
}

void tt_tuning_keep_verdicts(tt_tuning *t) {
  if (t->ledger.changes == t->checkpoint_changes) return;
  if (tt_evaluator_is_provisional(&t->evaluator)) tt_ledger_reopen_votes(&t->ledger, false);
  write_checkpoint(t);
}

static void write_checkpoint_if_due(void *user) {
  tt_tuning *t = user;
  if (t->ledger.changes != t->checkpoint_changes && !tt_evaluator_is_provisional(&t->evaluator) &&
      tt_now() - t->checkpoint_time > SECONDS_BETWEEN_CHECKPOINTS)
    write_checkpoint(t);
}

static size_t propose(tt_tuning *t) {
  return tt_strategy_propose(&t->space, &t->ledger, t->problem->settings, t->proposed);
}

/* Code that was cut for another problem starts as cut, until the leaders here say otherwise. */
static void recall_costs(tt_tuning *t) {
  for (size_t i = t->costs_recalled; i < t->space.count; i++) {
    const tt_entry *entry = &t->ledger.entries[i];
    if (entry->state != TT_UNTRIED || entry->trusted) continue;
    tt_cost cost = tt_cost_recall(t->problem, &t->space.candidates[i]);
    tt_ledger_set_compile_seconds(&t->ledger, i, cost.seconds);
    if (cost.was_cut && t->problem->settings->effort != TT_EXHAUSTIVE)
      tt_ledger_reject(&t->ledger, i, tt_failure_of_cut(cost.seconds, &t->pool));
  }
  t->costs_recalled = t->space.count;
}

/* While builds wait for a thread, the leaders so far decide. After that, a thread that is freed
 * gains nothing, so the candidates that are yet to be timed get the benefit of the doubt. */
static void set_cut_limit(tt_tuning *t) {
  double untimed = tt_builder_has_queue(&t->builder) ? 0 : t->builder.arrivals.longest;
  t->builder.limit = tt_cut_limit(&t->ledger, t->problem->settings, untimed);
}

static bool has_time_to_compile(const tt_tuning *t) {
  return tt_pace_now(&t->evaluator.pace) < t->evaluator.deadlines.compiles;
}

static bool is_searching(const tt_tuning *t) {
  return t->space.searched && !t->searcher.is_in_final;
}

/* A time budget does not end a search before anything has passed. */
static bool may_ask(const tt_tuning *t) {
  return has_time_to_compile(t) || tt_ledger_leader(&t->ledger) == TT_NONE;
}

static tritune_status advance_search(tt_tuning *t, tritune_error *error) {
  TT_TRY(tt_searcher_advance(&t->searcher, t->builder.pending, may_ask(t), error));
  size_t allowed = (size_t)tt_search_allowed(t->searcher.search);
  t->progress.tried = t->trail.count;
  t->progress.goal = !is_searching(t) ? 0
                                      : TT_MAX(TT_MIN(tt_search_goal(t->searcher.search), allowed),
                                               t->trail.count + 1);
  return TRITUNE_OK;
}

tritune_status tt_tuning_propose(tt_tuning *t, tritune_error *error) {
  if (t->space.searched) TT_TRY(advance_search(t, error));
  if (t->space.capacity > 1) recall_costs(t);
  set_cut_limit(t);
  return tt_builder_start(&t->builder, t->proposed, propose(t), error);
}

/* What the others are measured against cannot be left out for lack of time. If the leader does not
 * build, the next takes its place. */
static void build_standards(tt_tuning *t, tritune_error *error) {
  for (bool again = true; again;) {
    again = false;
    for (size_t i = 0, count = propose(t); i < count; i++) {
      const tt_entry *entry = &t->ledger.entries[t->proposed[i]];
      if (!tt_is_standard(entry)) continue;
      tt_builder_build_now(&t->builder, t->proposed[i], error);
      again |= tt_has_failed(entry);
    }
  }
}

static bool round_is_due(tt_tuning *t) {
  const tt_builder *b = &t->builder;
  const tritune_settings *settings = t->problem->settings;
  tt_backlog backlog = {.oldest = tt_now() - b->arrivals.first,
                        .newest = tt_now() - b->arrivals.last,
                        .last_round = t->round_seconds,
                        .since_round = tt_now() - t->round_end,
                        .is_searching = t->searcher.answer_is_fixed};
  size_t leader = tt_ledger_leader(&t->ledger);
  if (!b->arrivals.count || (leader != TT_NONE && !b->codes[leader].config)) return false;
  for (size_t i = 0; i < t->ledger.count; i++) {
    const tt_entry *entry = &t->ledger.entries[i];
    if (tt_is_standard(entry) && b->builds[i].state != TT_BUILD_IDLE) return false;
    backlog.ready += b->codes[i].config && !tt_has_failed(entry);
  }
  double limit = leader == TT_NONE ? TT_LEAST_CUT_SECONDS : tt_cut_limit(&t->ledger, settings, 0);
  backlog.delays_a_cut = settings->effort != TT_EXHAUSTIVE && b->longest_under_way > limit;
  return tt_strategy_round_is_due(backlog);
}

/* Waits until all compiles have ended, or the time for them has, or a round is due beside them. */
static tritune_status await_code(tt_tuning *t, tritune_error *error) {
  tt_builder *b = &t->builder;
  while (b->pending) {
    if (!has_time_to_compile(t) && tt_strategy_may_stop_compiling(&t->ledger, b->made)) break;
    TT_TRY(tt_builder_wait(b, SECONDS_BETWEEN_LOOKS, error));
    if (is_searching(t)) TT_TRY(tt_tuning_propose(t, error));
    set_cut_limit(t);
    if (b->pending && round_is_due(t)) return TRITUNE_OK;
  }
  tt_builder_stop(b);
  build_standards(t, error);
  return TRITUNE_OK;
}

static tritune_status run_round(tt_tuning *t, tritune_error *error) {
  const tt_problem *p = t->problem;
  /* The worker and the tuner's own kernels start while the compiler runs. */
  if (!p->settings->in_place) tt_worker_wake_if_free(p->context, p->settings, true);
  TT_TRY(tt_tuning_propose(t, error));
  if (p->context->driver->warm_up) p->context->driver->warm_up(p->context, NULL);
  TT_TRY(await_code(t, error));
  write_checkpoint_if_due(t);
  if (t->before_trials.run) TT_TRY(t->before_trials.run(t->before_trials.user, t, error));
  double start = tt_now();
  t->builder.arrivals = (tt_arrivals){0};
  t->evaluator.is_rough = is_searching(t);
  t->evaluator.is_early = t->builder.pending || is_searching(t);
  TT_TRY(tt_evaluate(&t->evaluator, t->builder.codes, error));
  t->round_end = tt_now();
  t->round_seconds = t->round_end - start;
  size_t leader = tt_ledger_leader(&t->ledger);
  t->progress.now.best_us = leader == TT_NONE ? 0 : t->ledger.entries[leader].outcome.time_us;
  if (is_searching(t)) tt_searcher_weigh_vote(&t->searcher, t->evaluator.has_dissent);
  if (!t->builder.pending) tt_cut_review(&t->ledger, p->settings);
  return TRITUNE_OK;
}

/* A tie has had its note. Whoever tunes another program's capture asks for the reports. */
static void warn_of_rejections(const tt_tuning *t) {
  for (const tt_entry *e = t->ledger.entries; e < t->ledger.entries + t->ledger.count; e++) {
    const tritune_outcome *outcome = &e->outcome;
    if (!outcome->stored && !outcome->samples &&
        (outcome->verdict == TRITUNE_VERDICT_WRONG_RESULT ||
         outcome->verdict == TRITUNE_VERDICT_OUT_OF_BOUNDS))
      tt_log(TRITUNE_WARNING, "%s: \"%s\" is rejected: %s", t->problem->name, outcome->description,
             outcome->message);
  }
}

static void conclude(tt_tuning *t) {
  size_t left = tt_ledger_count(&t->ledger, TT_UNTRIED);
  for (size_t i = 0; i < t->ledger.count; i++)
    if (t->ledger.entries[i].state == TT_UNTRIED)
      tt_ledger_reopen(&t->ledger, i, "the time budget ran out");
  t->winner = tt_ledger_leader(&t->ledger);
  if (t->winner != TT_NONE) {
    if (!t->is_of_capture) warn_of_rejections(t);
    t->choice = "tuned";
    t->history.created = tt_clock_read(CLOCK_REALTIME);
    t->history.partial =
        left || t->evaluator.cut_short || (t->space.searched && !t->trail.is_finished);
    t->history.time_budget = t->problem->settings->time_budget;
  }
  if (t->history.partial && !t->space.searched) /* a budget is a usual end for a search */
    tt_progress_note(&t->progress,
                     "the result is partial: the time_budget of %g s ran out with %zu of %zu "
                     "candidates not reached",
                     t->problem->settings->time_budget, left, t->ledger.count);
  /* If all failed on a snapshot, the snapshot may be at fault. */
  if (t->is_in_background && t->winner == TT_NONE) return tt_history_remove_checkpoint(&t->history);
  tt_record record = tt_tuning_record(t, true);
  tt_history_conclude(&t->history, &record);
}

tritune_status tt_tuning_step(tt_tuning *t, bool *done, tritune_error *error) {
  t->progress.on_step = write_checkpoint_if_due;
  t->progress.step_user = t;
  tritune_status status = run_round(t, error);
  t->progress.on_step = NULL;
  if (status == TRITUNE_CONTEXT_LOST || (status == TRITUNE_CANCELLED && t->is_in_background))
    tt_tuning_keep_verdicts(t);
  if (status == TRITUNE_CHECK_FAILED) tt_history_remove_checkpoint(&t->history);
  if (!status && t->space.searched) status = advance_search(t, error);
  *done =
      !status && !t->builder.pending && !tt_strategy_continues(&t->ledger, has_time_to_compile(t));
  if (*done && is_searching(t)) {
    if (!t->searcher.wants_more || !may_ask(t)) tt_searcher_begin_final(&t->searcher);
    *done = false;
  }
  if (*done) conclude(t);
  return status;
}

void tt_tuning_free(tt_tuning *t) {
  if (!t) return;
  tt_builder_destroy(&t->builder);
  tt_searcher_destroy(&t->searcher);
  tt_ledger_free(&t->ledger);
  tt_space_free(&t->space);
  tt_problem_release(t->problem);
  tt_pool_free(&t->progress.pool);
  tt_pool_free(&t->pool);
  free(t);
}

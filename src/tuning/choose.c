#include "tuning/choose.h"

#include <stdlib.h>

#include "problem/points.h"
#include "search/strategy.h"
#include "tuning/interim.h"
#include "tuning/report.h"

/* Compiles and loads one candidate, with no check. It is rejected if that fails. */
static tritune_status adopt(tt_tuning *t, size_t index, const char *how, tt_plan **plan,
                            tritune_error *error) {
  const tt_problem *p = t->problem;
  const tt_entry *entry = &t->ledger.entries[index];
  const tt_code *code = &t->builder.codes[index];
  if (entry->state == TT_UNTRIED && entry->faulted_before)
    tt_ledger_reject(&t->ledger, index,
                     (tt_failure){.status = TRITUNE_NO_CANDIDATE,
                                  .verdict = TRITUNE_VERDICT_EXECUTION_FAILED,
                                  .message = "it faulted in an earlier tuning"});
  if (!tt_has_failed(entry)) tt_builder_build_now(&t->builder, index, error);
  tritune_status status =
      tt_has_failed(entry)
          ? TRITUNE_OK
          : tt_plan_create(p->call, code->config, code->backend, p->context, plan, error);
  if (status) tt_ledger_reject(&t->ledger, index, tt_failure_to_build(status, error->message));
  if (tt_has_failed(entry)) {
    tt_error_set(error, "%s", entry->outcome.message);
    if (t->space.count > 1)
      tt_error_prefix(error, "the %s config, \"%s\"", how, entry->outcome.description);
    return entry->failure ? entry->failure : TRITUNE_NO_CANDIDATE;
  }
  tt_ledger_pass(&t->ledger, index);
  t->choice = how;
  t->winner = index;
  return TRITUNE_OK;
}

/* Candidates with one reason are listed together, and each reason gets its share of the room. */
static tritune_status none_left(const tt_ledger *ledger, tritune_error *error) {
  const tt_entry *entries = ledger->entries;
  tt_text text = {0};
  int room = (int)TT_MAX(sizeof error->message / TT_MAX(ledger->count, 1), 160) - 100;
  for (size_t i = 0; i < ledger->count && text.length < sizeof error->message; i++) {
    const tritune_outcome *own = &entries[i].outcome;
    size_t j = 0;
    while (strcmp(entries[j].outcome.message, own->message) != 0) j++;
    if (j < i) continue;
    for (; j < ledger->count; j++)
      if (!strcmp(entries[j].outcome.message, own->message))
        tt_text_add(&text, "%s\"%s\"", j == i ? "\n  " : ", ", entries[j].outcome.description);
    tt_text_add(&text, ": %s: %.*s", tritune_verdict_name(own->verdict), room, own->message);
  }
  tt_error_set(error, "none of the %zu candidates passed:%s", ledger->count, tt_text_get(&text));
  tt_text_free(&text);
  return TRITUNE_NO_CANDIDATE;
}

/* A config space has no candidate until one is asked for. */
static tritune_status provide(tt_tuning *t, size_t count, tritune_error *error) {
  if (!t->space.searched || t->space.count >= count) return TRITUNE_OK;
  return tt_searcher_admit(&t->searcher, count - t->space.count, error);
}

static tritune_status adopt_first(tt_tuning *t, tt_plan **plan, tritune_error *error) {
  for (size_t i = 0;; i++) {
    TT_TRY(provide(t, i + 1, error));
    if (i == t->space.count) break;
    TT_TRY(tt_progress_step(&t->progress, "compiling", i, t->space.count, error));
    if (!adopt(t, i, "first", plan, error)) return TRITUNE_OK;
  }
  return none_left(&t->ledger, error);
}

/* The caller may have told a trusted backend something untrue, and must hear of it. */
static void note_if_all_disagree_with_backend(tt_tuning *t) {
  const tritune_outcome *wrong = NULL;
  for (const tt_entry *e = t->ledger.entries + t->ledger.count; e-- > t->ledger.entries;) {
    if (e->trusted) continue;
    if (tt_has_passed(e)) return;
    if (e->outcome.verdict == TRITUNE_VERDICT_WRONG_RESULT) wrong = &e->outcome;
  }
  if (wrong)
    tt_progress_note(
        &t->progress, "no config agrees with backend %s, which is used in their place. \"%s\": %s",
        t->ledger.entries[t->winner].outcome.backend, wrong->description, wrong->message);
}

/* Under a front end's key, a stored winner may not fit this launch. The next in rank then serves,
 * and the store is left as it is. */
static tritune_status adopt_leader(tt_tuning *t, const char *how, tt_plan **plan,
                                   tritune_error *error) {
  size_t leader = tt_ledger_leader(&t->ledger);
  if (leader == TT_NONE) return none_left(&t->ledger, error);
  tritune_status status;
  while ((status = adopt(t, leader, how, plan, error)) &&
         t->ledger.entries[leader].outcome.verdict == TRITUNE_VERDICT_DOES_NOT_FIT &&
         (leader = tt_ledger_leader(&t->ledger)) != TT_NONE)
    continue;
  if (!status) note_if_all_disagree_with_backend(t);
  return status;
}

/* A program that is right on buffers of several sizes must run where it may not be tuned again. */
static tritune_status do_without_tuning(tt_tuning *t, tt_plan **plan, tritune_error *error) {
  size_t earlier =
      t->earlier ? tt_space_find_described(&t->space, t->earlier->winner->description) : TT_NONE;
  if (earlier != TT_NONE) {
    tt_progress_note(&t->progress, "it runs unchecked on smaller buffers than it was tuned for, "
                                   "since it may not be tuned now; tune it on those first");
    return adopt(t, earlier, "stored", plan, error);
  }
  tt_history_explain_miss(&t->history, error);
  return tt_fail(
      error, TRITUNE_NOT_TUNED, "%s; %s",
      t->problem->settings->require_stored
          ? "require_stored is on, and no result is stored"
          : "it cannot be tuned while its stream is capturing a graph: launch or tune it once "
            "before the capture. No result is stored",
      error->message);
}

static bool take_published(tt_tuning *t, const char *own, tritune_error *error) {
  char *published = tt_exchange_get(&t->exchange, "winner", 0, error);
  bool foreign = published && !(own && !strcmp(own, published));
  bool taken = foreign && tt_history_take_shared(&t->history, published);
  if (foreign && !taken)
    tt_progress_note(&t->progress, "what the exchange holds is no record of this problem, so this "
                                   "process may not agree with the others");
  free(published);
  return taken;
}

/* The first winner published stands. Returns how ours was chosen after that. */
static const char *agree(tt_tuning *t, const char *how, tritune_error *error) {
  if (!t->exchange.with.put) return how;
  t->winner = tt_ledger_leader(&t->ledger);
  t->choice = "tuned";
  tt_record record = tt_tuning_record(t, true);
  const char *own = tt_record_write(&record, &t->pool);
  if (own) tt_exchange_put(&t->exchange, "winner", own, error);
  return take_published(t, own, error) ? "shared" : how;
}

static bool will_tune(const tt_tuning *t) {
  const tritune_settings *s = t->problem->settings;
  return !s->require_stored && !s->default_config && !s->first_config && !t->capturing;
}

static tritune_status tune(tt_tuning *t, tt_plan **plan, tritune_error *error) {
  tritune_status status = TRITUNE_OK;
  for (bool done = false; !status && !done;) status = tt_tuning_step(t, &done, error);
  if (!status && t->winner == TT_NONE) {
    none_left(&t->ledger, error);
    if (t->evaluator.all_failed_on_copies)
      tt_error_set(
          error,
          "%.16000s\nThey ran on copies of the arguments. If the kernel is right, and reaches "
          "memory that no argument names, turn the in_place setting on.",
          error->message);
    return TRITUNE_NO_CANDIDATE;
  }
  if (!status) return adopt_leader(t, agree(t, "tuned", error), plan, error);
  if (!t->evaluator.unprotected || t->is_in_background) return status;
  tt_progress_note(&t->progress, "using the default config, unchecked and untimed: %s",
                   error->message);
  size_t fallback = tt_strategy_default(&t->space);
  if (fallback != TT_NONE && !adopt(t, fallback, "default", plan, error)) return TRITUNE_OK;
  return adopt_first(t, plan, error);
}

/* Sets no plan if the problem has to be tuned now. */
static tritune_status adopt_interim(tt_tuning *t, const tt_choice *choice, tt_plan **plan,
                                    tritune_error *error) {
  bool found = false;
  for (size_t i = 0, index; i < choice->borrowed_count; i++) {
    TT_TRY(tt_points_admit_described(t->problem, &t->space, &t->ledger, choice->borrowed[i], &index,
                                     error));
    if (index != TT_NONE && !adopt(t, index, TT_BORROWED, plan, error)) return TRITUNE_OK;
  }
  if (!t->capturing) TT_TRY(tt_interim_find(t, &found, error));
  return found ? adopt_leader(t, TT_INTERIM, plan, error) : TRITUNE_OK;
}

/* Only in the background is there time to try what the neighbours have found since. */
static tritune_status adopt_stored(tt_tuning *t, tt_plan **plan, tritune_error *error) {
  bool has_more = false;
  if (t->is_in_background && t->space.searched)
    TT_TRY(tt_searcher_revisit(&t->searcher, &has_more, error));
  return has_more ? tune(t, plan, error) : adopt_leader(t, agree(t, "stored", error), plan, error);
}

static tritune_status decide(tt_tuning *t, const tt_choice *choice, tt_plan **plan,
                             tritune_error *error) {
  const tt_problem *p = t->problem;
  if (t->before_choice.run) TT_TRY(t->before_choice.run(t->before_choice.user, t, error));
  tt_report_dump(t, "before.call", p->call);
  if (p->needs_no_check) {
    TT_TRY(tt_builder_finish(&t->builder, error)); /* a batch may have looked ahead */
    return adopt(t, 0, "only", plan, error);
  }
  if (choice->shared && tt_history_take_shared(&t->history, choice->shared))
    return adopt_leader(t, "stored", plan, error);
  if (take_published(t, NULL, error)) return adopt_leader(t, "shared", plan, error);
  if (tt_history_look_up(&t->history, will_tune(t))) return adopt_stored(t, plan, error);
  if (p->settings->require_stored) return do_without_tuning(t, plan, error);
  if (p->settings->default_config) TT_TRY(provide(t, t->space.listed_count + 1, error));
  size_t fallback = tt_strategy_default(&t->space);
  if (p->settings->default_config && fallback != TT_NONE)
    return adopt(t, fallback, "default", plan, error);
  if (p->settings->first_config) return adopt_first(t, plan, error);
  if (choice->may_be_interim && !tt_tuning_needs_foreground(t))
    TT_TRY(adopt_interim(t, choice, plan, error));
  if (*plan) return TRITUNE_OK;
  return t->capturing ? do_without_tuning(t, plan, error) : tune(t, plan, error);
}

void tt_choose_look_ahead(tt_tuning *t, tritune_error *error) {
  const tt_driver *driver = t->problem->context->driver;
  tt_scope scope;
  /* A search keeps every thread busy by itself, and needs times to go on. */
  if (t->builder.threads || t->space.searched || !will_tune(t) ||
      driver->enter(t->problem->context, &scope, error))
    return;
  if (t->problem->needs_no_check || !tt_history_look_up(&t->history, true))
    tt_tuning_propose(t, error);
  driver->leave(&scope);
}

static void destroy_row(tt_row *row) {
  tt_plan_free(row->plan);
  tritune_report_free(row->report);
  tt_news_release(row->news);
  free(row);
}

/* A kernel that has been checked is known to stay within buffers of these sizes, and of no smaller
 * ones. A backend that launches for itself is told the sizes each time. */
static void add_guards(const tt_tuning *t, tt_row *row) {
  const tt_arguments *arguments = &t->problem->arguments;
  const tritune_kernel *kernel = row->plan->config->kernel;
  if (!kernel ||
      (t->ledger.entries[t->winner].state != TT_RANKED && !t->earlier && !row->is_interim))
    return;
  for (size_t i = 0; i < kernel->buffer_count; i++)
    if (arguments->views[i].sized)
      row->guards[row->guard_count++] = (tt_guard){i, tt_buffer_reach(&arguments->buffers[i])};
}

static tritune_status choose_anew(tt_tuning *t, const tt_choice *choice,
                                  const tritune_report **report, tritune_error *error) {
  const tt_problem *p = t->problem;
  tt_scope scope;
  tt_row *row = calloc(1, sizeof *row + p->arguments.count * sizeof *row->guards);
  if (!row) return tt_no_memory(error);
  row->problem = t->identity;
  row->destroy = destroy_row;
  row->version = choice->version;
  if ((row->news = choice->news)) row->news->references++;
  tt_tuning_start_clock(t);
  tritune_status status = p->context->driver->enter(p->context, &scope, error);
  if (!status) {
    status = decide(t, choice, &row->plan, error);
    tt_builder_stop(&t->builder);
    p->context->driver->leave(&scope);
  }
  if (status) {
    t->winner = TT_NONE;
    t->choice = "none";
  } else if (row->plan) {
    row->is_interim = tt_choice_is_interim(t->choice);
    add_guards(t, row);
    if (row->plan->launcher) tt_report_dump(t, "after.call", row->plan->holder);
  }
  row->report = tt_report_publish(t);
  *report = tt_report_retain(row->report);
  tt_hash place = choice->replaced ? choice->replaced->problem : row->problem;
  if (!status && (!row->report || !tt_table_add(p->call, row, place))) status = tt_no_memory(error);
  if (status) destroy_row(row);
  return status;
}

tritune_status tt_choose(tt_tuning *t, const tt_choice *choice, const tritune_report **report,
                         tritune_error *error) {
  const tt_problem *p = t->problem;
  /* Equal problems take turns, so that all but the first find its result in the store. Nothing is
   * to wait for a tuning in the background. */
  tt_lock lock = {.level = TT_LOCK_PROBLEM, .key = t->identity};
  tt_lock_result taken = TT_TAKEN;
  *report = NULL;
  tritune_status status =
      t->is_in_background ? TRITUNE_OK : tt_progress_lock(&t->progress, &lock, &taken, error);
  const tt_row *row = tt_table_find_problem(p->call, p->context, t->identity);
  /* A row stands, unless other processes are to agree on its problem's winner. */
  if (!status && taken == TT_HELD_BY_THIS_THREAD)
    status = tt_invalid(error, "it is launched from within its own tuning");
  else if (!status && row && !choice->replaced && tt_row_is_final(row) && !t->exchange.with.put)
    *report = tt_report_retain(row->report);
  else if (!status)
    status = choose_anew(t, choice, report, error);
  tt_lock_release(&lock);
  return tt_within(status, error, "%s", p->name);
}

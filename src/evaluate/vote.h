/* The vote decides which outputs are wrong, one buffer at a time. It is pure over a callback that
 * runs trials, so it can be tested with made-up ones. It writes no verdict: check.c tells the
 * ledger.
 *
 * groups.c runs the trials. Voters that agree on a buffer form a group, which the first of them
 * leads. vote.c then weighs the groups against each other by the rules in docs/tuning.md. */
#ifndef TT_EVALUATE_VOTE_H
#define TT_EVALUATE_VOTE_H

#include "problem/evidence.h"
#include "problem/parameters.h"
#include "trial/observe.h"

/* One comparison of a voter with a leader's kept output. */
typedef struct tt_meeting {
  struct tt_meeting *next;
  const struct tt_voter *leader;
  const tt_difference *const *differences;
} tt_meeting;

/* The caller fills in the first part. */
typedef struct tt_voter {
  size_t index; /* of the candidate; TT_NONE for the caller's reference */
  const char *description;
  bool trusted, has_atomics;
  bool fixes_answer;  /* it is never outvoted, and neither are those that agree with it */
  bool is_stored;     /* it passed before: it is not run, and votes as the first voter does */
  const bool *unused; /* for each buffer: its code never touches it; optional */

  bool is_out;            /* it failed, was rejected, or was left out for lack of time */
  tt_failure failure;     /* the callback's to set */
  const char *objection;  /* why its result is wrong, or NULL */
  size_t disputed_buffer; /* where it lost a tie, or TT_NONE */
  tt_parameters parameters;
  tt_trial_result seen;
  const struct tt_voter **leaders; /* for each buffer: of its group, or NULL if it has none */
  bool *unsteady;                  /* for each buffer: it disagreed with its own second run */
  tt_meeting *meetings;
} tt_voter;

/* The caller fills in the first part and zeroes the rest. */
typedef struct tt_vote {
  /* Runs a trial and sets the voter's `seen`, or else its `is_out`. */
  tritune_status (*run)(void *user, tt_voter *voter, tt_purpose purpose, tritune_error *error);
  void *user;
  tt_voter *voters, *end;
  const tt_argument *arguments;
  size_t argument_count;
  bool compares;            /* otherwise each voter only runs, and may not change an input */
  bool outputs_start_wrong; /* so whatever a voter leaves unchanged, it has skipped */
  bool has_reference_function;
  bool has_agreed;  /* an earlier round has had enough voters, and they agreed */
  size_t postponed; /* each vote that was put off makes more voters run before a decision */
  tt_pool *pool;

  bool has_enough;           /* the callback may leave this voter out */
  tt_voter function;         /* stands for the caller's reference */
  const tt_voter *reference; /* that, a trusted voter, or NULL */
  tt_parameter_names names;
  tt_comparison *comparisons; /* for each buffer */
  bool any_difference;
} tt_vote;

#define TT_EACH_LIVE(e, vote)                                                                      \
  for (tt_voter * (e) = (vote)->voters; (e) < (vote)->end; (e)++)                                  \
    if (!(e)->is_out)

/* groups.c. Runs the voters that are not out, a number of times that is linear in theirs. */
tritune_status tt_vote_form_groups(tt_vote *vote, tritune_error *error);
/* How a voter's buffer differs from a leader's, with the voter as side 0. Returns false if the two
 * have not been seen to differ. */
bool tt_vote_difference(const tt_voter *voter, const tt_voter *leader, size_t buffer,
                        tt_difference *difference);
bool tt_vote_wrote_anything(const tt_vote *vote, const tt_voter *e);
/* Whether the two wrote different parts of the buffer, and disagree where both wrote. */
bool tt_difference_is_by_design(const tt_difference *difference);
/* A bit for each parameter that has one value in each group, and in which alone two groups differ
 * that differ by design. */
uint32_t tt_vote_layout_parameters(const tt_vote *vote, size_t buffer);
/* The parameters that the buffer depends on by design: those, and any that has one value in each
 * group and three or more in all. */
uint32_t tt_vote_design_parameters(const tt_vote *vote, size_t buffer);
/* Whether most voters write the same to the buffer, and no parameter sets the others apart. */
bool tt_vote_has_stray_minority(const tt_vote *vote, size_t buffer);

/* vote.c. Sets an objection to each voter that the evidence is against, and the comparisons. */
tritune_status tt_vote_decide(tt_vote *vote, tritune_error *error);
/* Whether the voters write floats to another buffer, which this one could be the workspace for. */
bool tt_vote_has_result_beside(const tt_vote *vote, size_t buffer);

#endif

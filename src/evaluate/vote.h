/* The vote decides which outputs are right. Voters whose outputs agree form a group, and the
 * reference or else the largest group is right. The vote is pure over a callback that runs trials,
 * so it can be tested with made-up ones. It writes no verdict: check.c tells the ledger. */
#ifndef TT_EVALUATE_VOTE_H
#define TT_EVALUATE_VOTE_H

#include "trial/observe.h"

typedef struct tt_voter {
  size_t index; /* of the candidate; TT_NONE for the caller's reference */
  const char *description;
  size_t votes;
  bool trusted;

  tt_trial_result seen;
  bool is_out;           /* it failed, was rejected, or was left out for lack of time */
  tt_failure failure;    /* the callback's to set */
  const char *objection; /* why its result is wrong, or NULL */
  size_t group;          /* the index of the voter that it agrees with */
  bool fell_short;       /* another wrote all that it did, and more that was promised */
  bool outwritten;       /* the same, where more was not promised */
} tt_voter;

/* The caller fills in the first part and zeroes the rest. */
typedef struct tt_vote {
  /* Runs a trial and sets the voter's `seen`, or else its `is_out`. */
  tritune_status (*run)(void *user, tt_voter *voter, tt_purpose purpose, tritune_error *error);
  void *user;
  tt_voter *voters, *end;
  const tt_argument *arguments;
  size_t argument_count;
  bool rejects; /* otherwise each voter only runs */
  bool has_reference, has_reference_function;
  size_t postponed_ties; /* each one makes more voters run before a decision */
  tt_pool *pool;

  bool has_enough;       /* the callback may leave this voter out */
  tt_voter *kept;        /* whose output is kept, unless it is the caller's reference's */
  const char *kept_name; /* NULL if nothing is kept */
  bool by_reference, kept_is_idle;
  size_t passes;
  const char *tie, *warning;
} tt_vote;

#define EACH_LIVE(e, vote)                                                                         \
  for (tt_voter * (e) = (vote)->voters; (e) < (vote)->end; (e)++)                                  \
    if (!(e)->is_out)

/* Runs the voters that are not out, and sets an objection to each that is wrong. */
tritune_status tt_vote_hold(tt_vote *vote, tritune_error *error);

#endif

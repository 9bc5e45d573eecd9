/* What makes two problems, or two candidates, the same. Changing a recipe here orphans stored
 * records. */
#ifndef TT_PROBLEM_KEY_H
#define TT_PROBLEM_KEY_H

#include "problem/problem.h"

extern const char *const tt_key_part_names[TT_KEY_PARTS];
/* The names of the settings that change the answer, ending with NULL. */
extern const char *const tt_key_settings[];

/* The last step of posing a problem: sets its key and address, and its candidates' identities. */
tritune_status tt_key_make(tt_problem *problem, tt_space *space, const tt_question *question,
                           tritune_error *error);
/* Stands for the key together with the set of candidates. */
tt_hash tt_key_identity(const tt_problem *problem, const tt_space *space);
/* The addresses that the problem has with its inputs apart, and with one config more or less, where
 * these differ: the key holds only the scalars that all candidates share. `visit` returns false to
 * stop. */
void tt_key_visit_near(const tt_problem *problem, const tt_space *space,
                       bool (*visit)(void *user, tt_address address), void *user);
/* The addresses that it would have with these descriptions of its buffers and its scalars, first as
 * the buffers lie and then with its inputs apart. A text that is NULL stays as it is. */
void tt_key_visit_restated(const tt_problem *problem, const char *const *buffers,
                           const char *scalars, bool (*visit)(void *user, tt_address address),
                           void *user);
/* Of a config's code, launch options, grid and arguments. */
tt_hash tt_key_launch(const tt_problem *problem, const tritune_config *config);
/* What names a listed config in the store. */
tt_hash tt_key_identify(const tt_problem *problem, const tritune_config *config);

#endif

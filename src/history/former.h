/* A front end may now make other code from a kernel's source than an earlier release did. It then
 * says what the problem and its configs were called in that release: the call's *former* names.
 * A record under those names answers where there is to be no tuning. Pure. */
#ifndef TT_HISTORY_FORMER_H
#define TT_HISTORY_FORMER_H

#include "history/match.h"

/* The names are a JSON object. A member that it lacks is as it is now.
 *
 *   identities   each config's, by its tag
 *   buffers      each buffer's description, such as "f32[8,4]"
 *   scalars      that part of the key
 *
 * `visit` gets each address that the problem may have had, and returns false to stop. */
void tt_former_visit(json_object *names, const tt_problem *problem,
                     bool (*visit)(void *user, tt_address address), void *user);
/* Gives a record's entries the identities that their configs have now, and says how well it then
 * answers. It does so usably or not at all. */
tt_match tt_former_match(json_object *names, tt_record *record, tt_hash id,
                         const tt_problem *problem, const tt_space *space);

#endif

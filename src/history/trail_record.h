/* The `search` member of a record: the space's parameters, and the trail. Pure. */
#ifndef TT_HISTORY_TRAIL_RECORD_H
#define TT_HISTORY_TRAIL_RECORD_H

#include "base/json.h"
#include "problem/trail.h"

json_object *tt_trail_write(const tt_trail *trail, const tt_config_space *space, bool *failed);
/* The object may be NULL. The steps are from malloc(). Returns false if memory ran out. */
bool tt_trail_read(json_object *object, tt_trail *trail);

#endif

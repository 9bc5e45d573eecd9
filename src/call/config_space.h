/* A config space is a tritune_space as validated, unchanging data. Inside the library a point is
 * one number, whose digits are the indices of its values. Pure, apart from the caller's condition.
 */
#ifndef TT_CALL_CONFIG_SPACE_H
#define TT_CALL_CONFIG_SPACE_H

#include "base/hash.h"
#include "base/pool.h"

enum { TT_MAX_AXES = 32, TT_MAX_VALUES = 4096, TT_MAX_STARTS = 1024 };

typedef uint64_t tt_point;

/* One parameter. */
typedef struct tt_axis {
  const char *name;
  const char *const *values;
  uint32_t count;
  const double *numbers; /* NULL unless all of the values are numbers */
  tt_point stride;
} tt_axis;

typedef struct tt_config_space {
  tt_axis *axes;
  size_t axis_count;
  uint64_t size; /* with the points that the condition leaves out */
  tt_point *starts;
  size_t start_count;
  tritune_status (*allows)(void *user, const uint32_t *point, bool *allowed, tritune_error *error);
  void *user;
} tt_config_space;

/* Copies the caller's space into the pool. */
tritune_status tt_config_space_read(const tritune_space *given, tt_pool *pool,
                                    const tt_config_space **read, tritune_error *error);

/* Of its parameters, values and starts. */
tt_hash tt_config_space_hash(const tt_config_space *space);

static inline uint32_t tt_point_index(const tt_axis *axis, tt_point point) {
  return (uint32_t)(point / axis->stride % axis->count);
}

static inline tt_point tt_point_with(const tt_axis *axis, tt_point point, uint32_t index) {
  return point - tt_point_index(axis, point) * axis->stride + index * axis->stride;
}

void tt_point_unpack(const tt_config_space *space, tt_point point, uint32_t *indices);
tritune_status tt_point_pack(const tt_config_space *space, const uint32_t *indices, tt_point *point,
                             tritune_error *error);
/* Asks the caller's condition. */
tritune_status tt_point_is_allowed(const tt_config_space *space, tt_point point, bool *allowed,
                                   tritune_error *error);
/* "BLOCK=64, num_warps=4". A value that is the empty string leaves its parameter out. */
void tt_point_describe(const tt_config_space *space, tt_point point, tt_text *text);
/* The reverse, in any order of parameters. Returns false if the space has no such point. */
bool tt_point_read(const tt_config_space *space, const char *description, tt_point *point);

#endif

/* Allocating within the room that the memory_cap and the backup_cap leave. */
#include "base/limits.h"
#include "trial/memory.h"

uint64_t tt_device_room(const tt_problem *p) {
  uint64_t room = p->context->driver->free_bytes() / 10 * 9;
  if (p->settings->memory_cap) room = TT_MIN(room, p->settings->memory_cap);
  return room - room % p->context->granule;
}

void tt_trial_measure_room(tt_trial_memory *m) {
  uint64_t cap = m->problem->settings->backup_cap;
  m->host_room = cap ? cap : tt_memory_limit() / 2;
  m->first_device_room = m->device_room = tt_device_room(m->problem);
}

uint64_t tt_trial_footprint(const tt_trial_memory *m, uint64_t size) {
  size_t granule = m->problem->context->granule;
  return (size + granule - 1) / granule * granule;
}

tritune_status tt_trial_alloc_on_device(tt_trial_memory *m, tt_memory_kind kind, size_t size,
                                        tt_memory *memory, tritune_error *error) {
  if (tt_trial_footprint(m, size) > m->device_room)
    return tt_fail(error, TRITUNE_NO_MEMORY, "%s is needed and %s is left",
                   tt_label_bytes(size).text, tt_label_bytes(m->device_room).text);
  TT_TRY(tt_memory_alloc(m->problem->context, kind, size, memory, error));
  m->device_room -= tt_trial_footprint(m, size);
  return TRITUNE_OK;
}

tritune_status tt_trial_alloc(tt_trial_memory *m, size_t size, tt_memory *memory,
                              tritune_error *error) {
  tritune_status status = tt_trial_alloc_on_device(m, TT_DEVICE_MEMORY, size, memory, error);
  if (status != TRITUNE_NO_MEMORY) return status;
  if (size > m->host_room)
    return tt_fail(error, status, "%s fits neither under the memory_cap nor under the backup_cap",
                   tt_label_bytes(size).text);
  TT_TRY(tt_memory_alloc(m->problem->context, TT_HOST_MEMORY, size, memory, error));
  m->host_room -= size;
  return TRITUNE_OK;
}

tritune_status tt_trial_add_fold(tt_trial_memory *m, size_t size, size_t least_span,
                                 tt_memory **fold, tritune_error *error) {
  const tt_context *context = m->problem->context;
  if (!m->folds && !(m->folds = TT_NEW(&m->pool, tt_memory, TT_MAX_FOLDS)))
    return tt_no_memory(error);
  if (size > m->device_room || m->fold_count == TT_MAX_FOLDS)
    return tt_fail(error, TRITUNE_NO_MEMORY, "there is no room for folded memory");
  tt_memory made = {.size = size,
                    .kind = TT_SHARED_MEMORY,
                    .file = -1,
                    .span = (least_span + size - 1) / size * size};
  TT_TRY(context->driver->fold(context, &made, error));
  m->device_room -= size;
  *fold = &m->folds[m->fold_count++];
  **fold = made;
  return TRITUNE_OK;
}

void tt_trial_release(tt_trial_memory *m, tt_memory *memory) {
  if (memory->kind == TT_HOST_MEMORY)
    m->host_room += memory->size;
  else
    m->device_room += tt_trial_footprint(m, memory->size);
  tt_memory_free(m->problem->context, memory);
}

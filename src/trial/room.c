/* Allocating within the room that the memory_cap and the backup_cap leave. */
#include "trial/memory.h"

tritune_status tt_trial_measure_room(tt_trial_memory *m, tritune_error *error) {
  const tt_problem *p = m->problem;
  const tritune_settings *settings = p->settings;
  tt_context *host;
  if (p->context->driver->warm_up) TT_TRY(p->context->driver->warm_up(p->context, error));
  TT_TRY(tt_host_driver.open(0, &host, error));
  m->host_room = settings->backup_cap ? settings->backup_cap : host->info.memory_bytes / 2;
  m->device_room = p->context->driver->free_bytes() / 10 * 9;
  if (settings->memory_cap) m->device_room = TT_MIN(m->device_room, settings->memory_cap);
  m->device_room -= m->device_room % p->context->driver->granule;
  return TRITUNE_OK;
}

uint64_t tt_trial_footprint(const tt_trial_memory *m, uint64_t size) {
  size_t granule = m->problem->context->driver->granule;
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

void tt_trial_release(tt_trial_memory *m, tt_memory *memory) {
  if (memory->kind == TT_HOST_MEMORY)
    m->host_room += memory->size;
  else
    m->device_room += tt_trial_footprint(m, memory->size);
  tt_memory_free(m->problem->context, memory);
}

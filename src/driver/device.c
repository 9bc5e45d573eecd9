/* The list of drivers, and the public device API over them. */
#include <stdlib.h>
#include <string.h>

#include "driver/driver.h"

static const tt_driver *const drivers[] = {&tt_cuda_driver, &tt_hip_driver, &tt_host_driver};

const char *tritune_driver_at(size_t index) {
  return index < TT_COUNT(drivers) ? drivers[index]->name : NULL;
}

tritune_status tt_driver_find(const char *name, const tt_driver **driver, tritune_error *error) {
  for (size_t i = 0; name && i < TT_COUNT(drivers); i++)
    if (!strcmp(name, drivers[i]->name)) return *driver = drivers[i], TRITUNE_OK;
  return tt_invalid(error, "there is no driver named \"%s\"; there are cuda, hip and host",
                    name ? name : "");
}

tritune_status tritune_device_count(const char *driver, int *count, tritune_error *error) {
  const tt_driver *found;
  TT_TRY(tt_driver_find(driver, &found, error));
  return found->count(count, error);
}

tritune_status tritune_device_open(const char *driver, int index, tritune_device **device,
                                   tritune_error *error) {
  const tt_driver *found;
  tt_context *context;
  tt_scope scope;
  int count;
  TT_TRY(tt_driver_find(driver, &found, error));
  TT_TRY(found->count(&count, error));
  if (index < 0 || index >= count)
    return tt_fail(error, TRITUNE_UNAVAILABLE, "there is no %s device %d; the last is %d", driver,
                   index, count - 1);
  TT_TRY(found->open(index, &context, error));
  TT_TRY(found->enter(context, &scope, error));
  tritune_device *made = calloc(1, sizeof *made);
  tritune_status status = made ? found->stream_create(&made->stream, error) : tt_no_memory(error);
  found->leave(&scope);
  if (status) return free(made), status;
  made->context = context;
  *device = made;
  return TRITUNE_OK;
}

const tritune_device_info *tritune_device_describe(const tritune_device *device) {
  return &device->context->info;
}

void *tritune_device_stream(const tritune_device *device) {
  return device->stream;
}

tritune_status tritune_device_alloc(tritune_device *device, size_t bytes, void **memory,
                                    tritune_error *error) {
  tt_scope scope;
  tt_memory made;
  TT_TRY(device->context->driver->enter(device->context, &scope, error));
  tritune_status status = tt_memory_alloc(device->context, TT_DEVICE_MEMORY, bytes, &made, error);
  device->context->driver->leave(&scope);
  if (!status) *memory = made.data;
  return status;
}

void tritune_device_dealloc(tritune_device *device, void *memory) {
  tt_scope scope;
  if (!memory || device->context->driver->enter(device->context, &scope, NULL)) return;
  tt_memory_free(device->context, &(tt_memory){.data = memory, .kind = TT_DEVICE_MEMORY});
  device->context->driver->leave(&scope);
}

tritune_status tritune_device_copy(tritune_device *device, void *to, const void *from, size_t bytes,
                                   tritune_error *error) {
  tt_scope scope;
  if (bytes && (!to || !from)) return tt_invalid(error, "cannot copy to or from NULL");
  TT_TRY(device->context->driver->enter(device->context, &scope, error));
  tritune_status status = tt_copy_now(device->context, to, from, bytes, device->stream, error);
  device->context->driver->leave(&scope);
  return status;
}

tritune_status tritune_device_wait(tritune_device *device, tritune_error *error) {
  return tritune_device_copy(device, NULL, NULL, 0, error);
}

void tritune_device_free(tritune_device *device) {
  tt_scope scope;
  if (device && !device->context->driver->enter(device->context, &scope, NULL)) {
    device->context->driver->stream_destroy(device->stream);
    device->context->driver->leave(&scope);
  }
  free(device);
}

/* tritune devices */
#include "commands.h"
#include "console.h"
#include "text.h"

#include <string.h>

static json_object *device_json(const tritune_device_info *info) {
  json_object *json = json_object_new_object(), *grid = json_object_new_array();
  json_set_text(json, "driver", info->driver);
  json_set_count(json, "index", info->index);
  json_set_text(json, "name", info->name);
  json_set_text(json, "arch", info->arch);
  json_set_text(json, "features", info->features);
  json_set_count(json, "memory_bytes", info->memory_bytes);
  json_set_count(json, "l2_bytes", info->l2_bytes);
  json_set_count(json, "cores", info->cores);
  json_set_count(json, "warp_size", info->warp_size);
  json_set_count(json, "max_threads", info->max_threads);
  json_set_count(json, "max_shared_bytes", info->max_shared_bytes);
  for (int axis = 0; axis < 3; axis++)
    json_object_array_add(grid, json_object_new_uint64(info->max_grid[axis]));
  json_object_object_add(json, "max_grid", grid);
  return json;
}

static void print_device(const tritune_device_info *info) {
  printf("%s:%-*d", info->driver, 7 - (int)strlen(info->driver), info->index);
  text_column(stdout, info->arch, 7);
  putchar(' ');
  text_print(stdout, info->name);
  printf("\n%16s%s, %s memory, %s L2, %s shared memory per program\n", "",
         phrase_count(info->cores, "core").text, phrase_bytes(info->memory_bytes).text,
         phrase_bytes(info->l2_bytes).text, phrase_bytes(info->max_shared_bytes).text);
}

/* Adds to the list if there is one, and prints otherwise. `index` is -1 for the whole driver. */
static void note_unavailable(json_object *list, const char *driver, int index, const char *reason) {
  if (!list) {
    if (index < 0)
      printf("%-8sunavailable\n", driver);
    else
      printf("%s:%-*dunavailable\n", driver, 7 - (int)strlen(driver), index);
    text_indented(stdout, reason, 16);
    return;
  }
  json_object *json = json_object_new_object();
  json_set_text(json, "driver", driver);
  json_object_object_add(json, "index", index < 0 ? NULL : json_object_new_int(index));
  json_set_text(json, "reason", reason);
  json_object_array_add(list, json);
}

static int list_devices(const Arguments *arguments) {
  json_object *json = NULL, *devices = NULL, *unavailable = NULL;
  if (option_text(arguments, &json_flag)) {
    json = json_object_new_object();
    json_object_object_add(json, "devices", devices = json_object_new_array());
    json_object_object_add(json, "unavailable", unavailable = json_object_new_array());
  }
  const char *driver;
  for (size_t i = 0; (driver = tritune_driver_at(i)); i++) {
    tritune_error error;
    int count = 0;
    if (tritune_device_count(driver, &count, &error))
      note_unavailable(unavailable, driver, -1, error.message);
    for (int index = 0; index < count; index++) {
      tritune_device *device = NULL;
      if (tritune_device_open(driver, index, &device, &error))
        note_unavailable(unavailable, driver, index, error.message);
      else if (json)
        json_object_array_add(devices, device_json(tritune_device_describe(device)));
      else
        print_device(tritune_device_describe(device));
      tritune_device_free(device);
    }
  }
  if (json) json_print(stdout, json);
  json_object_put(json);
  return 0;
}

const Command devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "List the devices, and say why a driver is unavailable",
    .flags = {&json_flag},
    .run = list_devices,
};

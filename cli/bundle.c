/* tritune bundle inspect and tritune bundle merge */
#include "bundle.h"

#include "commands.h"
#include "console.h"
#include "files.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

static const Flag output_flag = {"output", "FILE", "Where to write the merged bundle", 'o'};

static int add_file(const char *path, tritune_bundle *to) {
  char *bytes;
  size_t size;
  if (input_read(path, &bytes, &size)) return FAILED;
  tritune_error error;
  tritune_bundle *from = NULL;
  const tritune_row *row;
  tritune_status status = tritune_bundle_load(bytes, size, &from, &error);
  for (size_t i = 0; !status && (row = tritune_bundle_row(from, i)); i++)
    status = tritune_bundle_add(to, row, &error);
  tritune_bundle_free(from);
  free(bytes);
  return status ? fail("%s: %s", path, error.message) : 0;
}

int input_bundles(const Arguments *arguments, tritune_bundle **bundle) {
  tritune_error error;
  int status = tritune_bundle_create(bundle, &error) ? fail("%s", error.message) : 0;
  for (size_t i = 0; !status && i < arguments->operand_count; i++)
    status = add_file(arguments->operands[i], *bundle);
  return status;
}

size_t bundle_kernel_end(const tritune_bundle *bundle, size_t row) {
  const char *name = tritune_bundle_row(bundle, row)->name;
  const tritune_row *next;
  while ((next = tritune_bundle_row(bundle, row)) && !strcmp(next->name, name)) row++;
  return row;
}

/* A bundle with its distinct images numbered in the order of their first rows. */
typedef struct {
  const tritune_bundle *bundle;
  const tritune_kernel_spec **images;
  size_t image_count, row_count;
} Contents;

static size_t image_number(const Contents *contents, const tritune_row *row) {
  const tritune_kernel_spec *image = tritune_kernel_describe(row->kernel);
  size_t number = 0;
  while (number < contents->image_count && contents->images[number] != image) number++;
  return number;
}

static Contents contents_of(const tritune_bundle *bundle) {
  Contents contents = {.bundle = bundle};
  while (tritune_bundle_row(bundle, contents.row_count)) contents.row_count++;
  contents.images = must(calloc(contents.row_count + 1, sizeof *contents.images));
  for (size_t i = 0; i < contents.row_count; i++) {
    const tritune_row *row = tritune_bundle_row(bundle, i);
    if (image_number(&contents, row) == contents.image_count)
      contents.images[contents.image_count++] = tritune_kernel_describe(row->kernel);
  }
  return contents;
}

static json_object *add_object(json_object *list) {
  json_object *object = json_object_new_object();
  json_object_array_add(list, object);
  return object;
}

static json_object *add_list(json_object *object, const char *key) {
  json_object *list = json_object_new_array();
  json_object_object_add(object, key, list);
  return list;
}

static void fill_kernel(json_object *json, const Contents *contents, size_t first, size_t end) {
  const tritune_row *row = tritune_bundle_row(contents->bundle, first);
  json_set_text(json, "name", row->name);
  json_object *params = add_list(json, "parameters"), *rows = add_list(json, "rows");
  for (size_t i = 0; i < row->param_count; i++) {
    json_object *param = add_object(params);
    json_set_text(param, "name", row->params[i].name);
    json_set_text(param, "type", tritune_type_name(row->params[i].type));
    if (row->params[i].element)
      json_set_text(param, "element", tritune_type_name(row->params[i].element));
  }
  for (size_t i = first; i < end; i++) {
    json_object *one = add_object(rows);
    row = tritune_bundle_row(contents->bundle, i);
    json_set_text(one, "guards", row->guards);
    json_set_count(one, "image", image_number(contents, row));
    json_set_text(one, "grid", row->grid);
    json_set_text(one, "args", row->args);
    json_set_text(one, "device", row->device);
    json_set_text(one, "description", row->description);
  }
}

static void print_json(const Contents *contents) {
  json_object *json = json_object_new_object();
  json_object *kernels = add_list(json, "kernels"), *images = add_list(json, "images");
  json_set_count(json, "workspace_bytes", tritune_bundle_workspace_bytes(contents->bundle));
  for (size_t first = 0, end; first < contents->row_count; first = end) {
    end = bundle_kernel_end(contents->bundle, first);
    fill_kernel(add_object(kernels), contents, first, end);
  }
  for (size_t i = 0; i < contents->image_count; i++) {
    const tritune_kernel_spec *image = contents->images[i];
    json_object *one = add_object(images);
    json_set_text(one, "name", image->name);
    json_set_text(one, "driver", image->driver);
    json_set_text(one, "arch", image->image_arch);
    json_set_count(one, "image_bytes", image->image_size);
    json_set_count(one, "num_warps", image->num_warps);
    json_set_count(one, "shared_bytes", image->shared_bytes);
    json_set_count(one, "scratch_bytes", image->scratch_bytes);
  }
  json_print(stdout, json);
  json_object_put(json);
}

static void print_field(const char *label, const char *text) {
  if (!*text) return;
  printf("    %-9s", label);
  text_print(stdout, text);
  putchar('\n');
}

static void print_kernel(const Contents *contents, size_t first, size_t end) {
  const tritune_row *row = tritune_bundle_row(contents->bundle, first);
  printf("\n%s(", row->name);
  for (size_t i = 0; i < row->param_count; i++) {
    const tritune_bundle_param *param = &row->params[i];
    bool is_pointer = param->type == TRITUNE_POINTER;
    printf("%s%s %s%s", i ? ", " : "", tritune_type_name(is_pointer ? param->element : param->type),
           is_pointer ? "*" : "", param->name);
  }
  puts(")");
  for (size_t i = first; i < end; i++) {
    row = tritune_bundle_row(contents->bundle, i);
    printf("  row %zu: image %zu\n", i - first, image_number(contents, row));
    print_field("guards", row->guards);
    print_field("grid", row->grid);
    print_field("args", row->args);
    print_field("config", row->description);
    print_field("tuned on", row->device);
  }
}

static void print_text(const Contents *contents) {
  size_t workspace = tritune_bundle_workspace_bytes(contents->bundle);
  printf("%s and %s; the workspace is %s\n\n", phrase_count(contents->row_count, "row").text,
         phrase_count(contents->image_count, "image").text,
         workspace ? phrase_bytes(workspace).text : "not needed");
  for (size_t i = 0; i < contents->image_count; i++) {
    const tritune_kernel_spec *image = contents->images[i];
    printf("image %zu: %s for ", i, image->name);
    text_print(stdout, *image->image_arch ? image->image_arch : image->driver);
    printf(", %s, %s\n", image->image ? phrase_bytes(image->image_size).text : "source only",
           phrase_count(image->num_warps, "warp").text);
  }
  for (size_t first = 0, end; first < contents->row_count; first = end) {
    end = bundle_kernel_end(contents->bundle, first);
    print_kernel(contents, first, end);
  }
}

static int inspect(const Arguments *arguments) {
  tritune_bundle *bundle = NULL;
  int status = input_bundles(arguments, &bundle);
  if (!status) {
    Contents contents = contents_of(bundle);
    (option_text(arguments, &json_flag) ? print_json : print_text)(&contents);
    free(contents.images);
  }
  tritune_bundle_free(bundle);
  return status;
}

static int merge(const Arguments *arguments) {
  const char *path = option_text(arguments, &output_flag);
  if (!path) return misuse("bundle merge needs -o FILE");
  Output *output;
  tritune_error error;
  tritune_bundle *bundle = NULL;
  void *bytes = NULL;
  size_t size = 0;
  int status = output_claim(path, &output);
  if (!status) status = input_bundles(arguments, &bundle);
  if (!status && tritune_bundle_save(bundle, &bytes, &size, &error))
    status = fail("%s", error.message);
  if (!status) status = output_write(output, bytes, size);
  free(bytes);
  tritune_bundle_free(bundle);
  return status;
}

const Command bundle_inspect_command = {
    .name = "bundle inspect",
    .operands = "FILE",
    .least = 1,
    .most = 1,
    .summary = "Show a bundle's kernels, rows and images",
    .flags = {&json_flag},
    .run = inspect,
};

const Command bundle_merge_command = {
    .name = "bundle merge",
    .operands = "FILE...",
    .least = 1,
    .most = SIZE_MAX,
    .summary = "Join bundles of different kernels, sizes or devices into one",
    .details = "Equal images and rows are kept once. Where the guards of two rows overlap, the\n"
               "earlier file's row is launched.\n",
    .flags = {&output_flag},
    .run = merge,
};

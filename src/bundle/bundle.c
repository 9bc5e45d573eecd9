/* Adding rows to a bundle. Every row passes these checks, whether it comes from a file or a caller,
 * and a row that is refused leaves the bundle as it was. */
#include "bundle/bundle.h"

#include <stdlib.h>

enum { MAX_NAME = 255, MAX_TEXT_BYTES = 4 << 20 };

tritune_status tritune_bundle_create(tritune_bundle **bundle, tritune_error *error) {
  tritune_bundle *made = calloc(1, sizeof *made);
  if (!made) return tt_no_memory(error);
  *bundle = made;
  return TRITUNE_OK;
}

void tritune_bundle_free(tritune_bundle *bundle) {
  if (!bundle) return;
  for (size_t k = 0; k < bundle->kernel_count; k++)
    for (size_t r = 0; r < bundle->kernels[k].row_count; r++)
      tt_bundle_row_free(bundle->kernels[k].rows[r]);
  for (size_t i = 0; i < bundle->image_count; i++) tritune_kernel_free(bundle->images[i].kernel);
  tt_pool_free(&bundle->pool);
  free(bundle);
}

const tritune_row *tritune_bundle_row(const tritune_bundle *bundle, size_t index) {
  for (size_t k = 0; bundle && k < bundle->kernel_count; k++) {
    if (index < bundle->kernels[k].row_count) return &bundle->kernels[k].rows[index]->given;
    index -= bundle->kernels[k].row_count;
  }
  return NULL;
}

size_t tritune_bundle_workspace_bytes(const tritune_bundle *bundle) {
  size_t most = 0;
  for (size_t k = 0; bundle && k < bundle->kernel_count; k++)
    for (size_t r = 0; r < bundle->kernels[k].row_count; r++)
      most = TT_MAX(most, bundle->kernels[k].rows[r]->workspace_bytes);
  return most;
}

static tritune_status check_name(const char *name, const char *whose, tritune_error *error) {
  size_t length = name ? tt_identifier_length(name) : 0;
  if (length && length <= MAX_NAME && !name[length]) return TRITUNE_OK;
  return tt_invalid(error, "%s name \"%.80s\" is not a C identifier of at most %d bytes", whose,
                    name ? name : "", MAX_NAME);
}

static tritune_status check_params(const tritune_row *row, tritune_error *error) {
  for (size_t i = 0; i < row->param_count; i++) {
    const tritune_bundle_param *param = &row->params[i];
    TT_TRY(check_name(param->name, "a parameter's", error));
    for (size_t earlier = 0; earlier < i; earlier++)
      if (!strcmp(param->name, row->params[earlier].name))
        return tt_invalid(error, "two parameters are named %s", param->name);
    bool is_scalar = param->type >= TRITUNE_BOOL && param->type <= TRITUNE_F64;
    if (!is_scalar && param->type != TRITUNE_POINTER)
      return tt_invalid(error, "parameter %s is %s, not a scalar or a pointer", param->name,
                        tt_type_label(param->type));
    if ((unsigned)param->element > TRITUNE_POINTER || (unsigned)param->access > TRITUNE_READ_WRITE)
      return tt_invalid(error, "parameter %s has an unknown element type or access", param->name);
  }
  return TRITUNE_OK;
}

static tritune_status check_same_params(const tt_bundle_kernel *kernel, const tritune_row *row,
                                        tritune_error *error) {
  if (row->param_count != kernel->param_count)
    return tt_invalid(error, "it has %zu parameters, but the kernel's earlier rows have %zu",
                      row->param_count, kernel->param_count);
  for (size_t i = 0; i < row->param_count; i++) {
    const tritune_bundle_param *own = &row->params[i], *earlier = &kernel->params[i];
    if (!own->name || strcmp(own->name, earlier->name) != 0 || own->type != earlier->type ||
        own->element != earlier->element || (unsigned)own->access > TRITUNE_READ_WRITE)
      return tt_invalid(error,
                        "its parameter %zu differs from %s of the kernel's earlier rows in its "
                        "name, type or element type",
                        i, earlier->name);
  }
  return TRITUNE_OK;
}

/* Of all that decides what a launch does. */
static tt_hash hash_image(const tritune_kernel *kernel) {
  const tritune_kernel_spec *spec = &kernel->spec;
  tt_hash hash = kernel->image_hash;
  uint32_t options[] = {spec->num_warps,     kernel->cluster[0], kernel->cluster[1],
                        kernel->cluster[2],  spec->shared_bytes, spec->scratch_bytes,
                        spec->scratch_align, spec->options};
  tt_hash_add(&hash, &kernel->source_hash, sizeof kernel->source_hash);
  tt_hash_add_string(&hash, spec->name);
  tt_hash_add(&hash, options, sizeof options);
  for (const tritune_param *param = spec->params; param < spec->params + spec->param_count;
       param++) {
    const tritune_descriptor *layout = param->layout;
    tt_hash_add(&hash, (uint64_t[]){param->type, param->divisibility}, 2 * sizeof(uint64_t));
    if (!layout) continue;
    uint32_t format[] = {layout->element, layout->swizzle, layout->oob_fill};
    tt_hash_add(&hash, format, sizeof format);
    tt_hash_add(&hash, layout->block, layout->rank * sizeof *layout->block);
  }
  return hash;
}

/* The index of the bundle's equal image, or else the count of its images. */
static size_t find_image(const tritune_bundle *bundle, tt_hash hash) {
  size_t index = 0;
  while (index < bundle->image_count && !tt_hash_equal(bundle->images[index].hash, hash)) index++;
  return index;
}

/* The kernel's row that is for the same devices and arguments, or NULL. */
static const tritune_row *find_rival(const tt_bundle_kernel *kernel, const tt_bundle_row *row) {
  for (size_t r = 0; r < kernel->row_count; r++)
    if (tt_hash_equal(kernel->rows[r]->purpose, row->purpose)) return &kernel->rows[r]->given;
  return NULL;
}

static tritune_status check_same_launch(const tritune_row *earlier, const tritune_row *row,
                                        tritune_error *error) {
  if (earlier->kernel == row->kernel && !strcmp(earlier->grid, row->grid) &&
      !strcmp(earlier->args, row->args) && earlier->max_programs == row->max_programs)
    return TRITUNE_OK;
  return tt_invalid(error,
                    "an earlier row for the same device has the same guards, \"%.200s\", and "
                    "another launch, so this one would never run",
                    row->guards);
}

static tritune_status check_room(size_t count, size_t limit, const char *what,
                                 tritune_error *error) {
  if (count <= limit) return TRITUNE_OK;
  return tt_invalid(error, "the bundle would have more than the limit of %zu %s", limit, what);
}

/* Makes room for one more item. If memory runs out, the list stays as it is. */
#define GROW(pool, items, count)                                                                   \
  __extension__({                                                                                  \
    void *larger = tt_pool_grow(pool, items, count, sizeof *(items));                              \
    if (larger) (items) = larger;                                                                  \
  })

static tt_bundle_kernel make_kernel(const tritune_row *row, tt_pool *pool) {
  tritune_bundle_param *params = tt_pool_copy(pool, row->params, row->param_count * sizeof *params);
  for (size_t i = 0; params && i < row->param_count; i++)
    params[i].name = tt_pool_string(pool, params[i].name);
  return (tt_bundle_kernel){
      .name = tt_pool_string(pool, row->name), .params = params, .param_count = row->param_count};
}

/* The bundle takes the row if this succeeds. `hash` is its image's. */
static tritune_status insert(tritune_bundle *bundle, tt_bundle_row *row, tt_hash hash,
                             tritune_error *error) {
  tritune_row *own = &row->given;
  size_t place, text_bytes = strlen(own->guards) + strlen(own->grid) + strlen(own->args);
  const tt_bundle_kernel *known = tt_bundle_find(bundle, own->name, &place);
  bool is_new_image = find_image(bundle, hash) == bundle->image_count;
  TT_TRY(check_room(bundle->kernel_count + !known, TT_MAX_BUNDLE_KERNELS, "kernels", error));
  TT_TRY(check_room(bundle->image_count + is_new_image, TT_MAX_BUNDLE_IMAGES, "images", error));
  TT_TRY(check_room(bundle->row_count + 1, TT_MAX_BUNDLE_ROWS, "rows", error));
  TT_TRY(
      check_room(bundle->text_bytes + text_bytes, MAX_TEXT_BYTES, "bytes of expressions", error));

  tt_pool *pool = &bundle->pool;
  pool->failed = false;
  tt_bundle_kernel kernel = known ? *known : make_kernel(own, pool);
  GROW(pool, kernel.rows, kernel.row_count);
  if (!known) GROW(pool, bundle->kernels, bundle->kernel_count);
  if (is_new_image) GROW(pool, bundle->images, bundle->image_count);
  if (pool->failed || !kernel.params || !kernel.rows) return tt_no_memory(error);

  for (size_t i = 0; i < kernel.param_count; i++) {
    tritune_access earlier = kernel.params[i].access, added = own->params[i].access;
    kernel.params[i].access = earlier && added ? earlier | added : TRITUNE_ACCESS_UNKNOWN;
  }
  own->name = kernel.name;
  own->params = kernel.params;
  kernel.rows[kernel.row_count++] = row;
  if (!known)
    memmove(bundle->kernels + place + 1, bundle->kernels + place,
            (bundle->kernel_count++ - place) * sizeof kernel);
  bundle->kernels[place] = kernel;
  if (is_new_image)
    bundle->images[bundle->image_count++] = (tt_bundle_image){tt_kernel_retain(own->kernel), hash};
  bundle->row_count++;
  bundle->text_bytes += text_bytes;
  return TRITUNE_OK;
}

static tritune_status add(tritune_bundle *bundle, tritune_row given, tritune_error *error) {
  if (!given.kernel) return tt_invalid(error, "it has no image");
  if (given.param_count > TT_MAX_BUNDLE_PARAMS)
    return tt_invalid(error, "it has %zu parameters; the limit is %d", given.param_count,
                      TT_MAX_BUNDLE_PARAMS);
  if (given.param_count && !given.params) return tt_invalid(error, "its parameters are NULL");
  const char *driver = given.kernel->spec.driver;
  if (bundle->image_count && strcmp(driver, bundle->images[0].kernel->spec.driver) != 0)
    return tt_invalid(error, "its image is for the %s driver, and the bundle's others for %s",
                      driver, bundle->images[0].kernel->spec.driver);
  size_t place;
  const tt_bundle_kernel *kernel = tt_bundle_find(bundle, given.name, &place);
  TT_TRY(kernel ? check_same_params(kernel, &given, error) : check_params(&given, error));

  tt_hash hash = hash_image(given.kernel);
  size_t image = find_image(bundle, hash);
  if (image < bundle->image_count) given.kernel = bundle->images[image].kernel;
  tt_bundle_row *row;
  TT_TRY(tt_bundle_row_create(&given, &row, error));
  const tritune_row *rival = kernel ? find_rival(kernel, row) : NULL;
  tritune_status status =
      rival ? check_same_launch(rival, &row->given, error) : insert(bundle, row, hash, error);
  if (rival || status) tt_bundle_row_free(row);
  return status;
}

tritune_status tritune_bundle_add(tritune_bundle *bundle, const tritune_row *row,
                                  tritune_error *error) {
  tritune_row given;
  if (!bundle) return tt_invalid(error, "the bundle is NULL");
  if (bundle->context) return tt_invalid(error, "the bundle is bound, and takes no more rows");
  TT_TRY(TT_STRUCT_READ(tritune_row, description, &given, row, error));
  TT_TRY(check_name(given.name, "a kernel's", error));
  given.size = sizeof given;
  tritune_status status = add(bundle, given, error);
  return tt_within(status, error, "a row of %s", given.name);
}

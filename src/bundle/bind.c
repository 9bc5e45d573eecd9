/* Choosing a bundle's rows for one device, and loading their images. */
#include "bundle/bundle.h"
#include "driver/driver.h"

/* How well an image suits the device: 0 if it cannot run there, and more for a closer target. A
 * source that has to be compiled comes last. */
static uint32_t suitability(const tritune_kernel *image, const tt_context *context) {
  if (tt_kernel_check_arch(image, context->arch, NULL)) return 0;
  if (!tt_kernel_image_suits(image, context->capability)) return *image->spec.source != 0;
  return strcmp(image->spec.image_arch, context->arch) ? 2 + image->image_capability : UINT32_MAX;
}

static tritune_status refuse_device(const tt_bundle_kernel *kernel, const tt_context *context,
                                    tritune_error *error) {
  tt_text list = {0};
  const char *last = "";
  for (size_t r = 0; r < kernel->row_count; r++) {
    const char *arch = kernel->rows[r]->given.kernel->spec.image_arch;
    if (strcmp(arch, last) != 0) tt_text_add(&list, "%s%s", list.length ? ", " : "", arch);
    last = arch;
  }
  tt_error_set(error, "it has no image for %s, only for %s", context->arch, tt_text_get(&list));
  tt_text_free(&list);
  return TRITUNE_DOES_NOT_FIT;
}

/* Takes the rows of the best target, with those that were tuned on the device's model first. */
static tritune_status bind_kernel(tt_bundle_kernel *kernel, const tt_context *context, void *stream,
                                  tt_pool *pool, tritune_error *error) {
  uint32_t best = 0;
  for (size_t r = 0; r < kernel->row_count; r++) {
    uint32_t own = suitability(kernel->rows[r]->given.kernel, context);
    best = TT_MAX(best, own);
  }
  if (!best) return refuse_device(kernel, context, error);
  kernel->bound_count = 0;
  kernel->bound = TT_NEW(pool, tt_bound_row, kernel->row_count);
  if (!kernel->bound) return tt_no_memory(error);
  for (int own_model = 1; own_model >= 0; own_model--) {
    for (size_t r = 0; r < kernel->row_count; r++) {
      tt_bundle_row *row = kernel->rows[r];
      if (suitability(row->given.kernel, context) != best ||
          own_model != !strcmp(row->given.device, context->name))
        continue;
      TT_TRY(tritune_kernel_bind(row->given.kernel, NULL, stream, &row->launcher, error));
      kernel->bound[kernel->bound_count++] = tt_bound_row_of(row);
    }
  }
  return TRITUNE_OK;
}

tritune_status tritune_bundle_bind(tritune_bundle *bundle, void *stream, tritune_error *error) {
  const tt_driver *driver;
  tt_context *context;
  bool capturing;
  if (!bundle || !bundle->row_count) return tt_invalid(error, "cannot bind a bundle with no rows");
  TT_TRY(tt_driver_find(bundle->images[0].kernel->spec.driver, &driver, error));
  TT_TRY(driver->locate(stream, NULL, &context, &capturing, error));
  if (bundle->context == context) return TRITUNE_OK;
  if (bundle->context)
    return tt_invalid(error, "the bundle is bound to another context: load it once for each");
  for (size_t k = 0; k < bundle->kernel_count; k++) {
    tritune_status status = bind_kernel(&bundle->kernels[k], context, stream, &bundle->pool, error);
    if (status) return tt_within(status, error, "cannot bind %s", bundle->kernels[k].name);
  }
  bundle->context = context;
  return TRITUNE_OK;
}

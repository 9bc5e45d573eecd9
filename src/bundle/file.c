/* A bundle as a message in tritune's container. Loading goes through the same constructors that a C
 * program uses, so a file gets all of their checks. */
#include "bundle/bundle.h"
#include "call/envelope.h"
#include "wire.pb-c.h"

enum { VERSION = 1 };

/* ---- Loading --------------------------------------------------------------------------------- */

typedef struct reader {
  tt_pool pool;
  bool has_nul; /* some string held a zero byte */
  tritune_kernel **images;
  size_t image_count;
  tritune_bundle *bundle;
  tritune_error *error;
} reader;

static tritune_status read_kernel(reader *r, const Wire__BundleKernel *from) {
  tritune_bundle_param *params = TT_NEW(&r->pool, tritune_bundle_param, from->n_params);
  if (!params) return tt_no_memory(r->error);
  for (size_t i = 0; i < from->n_params; i++) {
    const Wire__BundleParam *param = from->params[i];
    params[i] = (tritune_bundle_param){.name = tt_wire_read_text(param->name, &r->has_nul),
                                       .type = param->type,
                                       .element = param->element,
                                       .access = param->access};
  }
  if (!from->n_rows) return tt_invalid(r->error, "one of its kernels has no rows");
  for (size_t i = 0; i < from->n_rows; i++) {
    const Wire__Row *row = from->rows[i];
    tritune_row given = {.size = sizeof given,
                         .name = tt_wire_read_text(from->name, &r->has_nul),
                         .params = params,
                         .param_count = from->n_params,
                         .guards = tt_wire_read_text(row->guards, &r->has_nul),
                         .grid = tt_wire_read_text(row->grid, &r->has_nul),
                         .kernel = row->image < r->image_count ? r->images[row->image] : NULL,
                         .args = tt_wire_read_text(row->args, &r->has_nul),
                         .max_programs = row->max_programs,
                         .device = tt_wire_read_text(row->device, &r->has_nul),
                         .description = tt_wire_read_text(row->description, &r->has_nul)};
    if (r->has_nul) return tt_invalid(r->error, "a name or an expression holds a zero byte");
    TT_TRY(tritune_bundle_add(r->bundle, &given, r->error));
  }
  return TRITUNE_OK;
}

static tritune_status read_bundle(reader *r, const ProtobufCMessage *message) {
  const Wire__Container *container = (const Wire__Container *)message;
  if (message->descriptor != &wire__container__descriptor ||
      container->content_case != WIRE__CONTAINER__CONTENT_BUNDLE)
    return tt_invalid(r->error, "it is not a bundle; it may be a call or a kernel file");
  const Wire__Bundle *from = container->bundle;
  if (from->version != VERSION)
    return tt_invalid(r->error, "it has version %u, and this tritune reads version %d",
                      from->version, VERSION);
  size_t rows = 0;
  for (size_t k = 0; k < from->n_kernels; k++) rows += from->kernels[k]->n_rows;
  if (!rows) return tt_invalid(r->error, "it has no rows");
  if (from->n_images > TT_MAX_BUNDLE_IMAGES || rows > TT_MAX_BUNDLE_ROWS)
    return tt_invalid(r->error, "it has %zu images and %zu rows; the limits are %d and %d",
                      from->n_images, rows, TT_MAX_BUNDLE_IMAGES, TT_MAX_BUNDLE_ROWS);
  r->images = TT_NEW(&r->pool, tritune_kernel *, from->n_images);
  if (!r->images) return tt_no_memory(r->error);
  for (; r->image_count < from->n_images; r->image_count++) {
    size_t i = r->image_count;
    tritune_status status = tt_kernel_from_wire(&from->images[i]->base, &r->images[i], r->error);
    if (status) return tt_within(status, r->error, "image %zu", i);
  }
  TT_TRY(tritune_bundle_create(&r->bundle, r->error));
  for (size_t k = 0; k < from->n_kernels; k++) TT_TRY(read_kernel(r, from->kernels[k]));
  return TRITUNE_OK;
}

tritune_status tritune_bundle_load(const void *bytes, size_t size, tritune_bundle **bundle,
                                   tritune_error *error) {
  reader r = {.error = error};
  ProtobufCMessage *message;
  tritune_status status = tt_envelope_open(bytes, size, &r.pool, &message, error);
  if (!status) status = read_bundle(&r, message);
  for (size_t i = 0; i < r.image_count; i++) tritune_kernel_free(r.images[i]);
  tt_pool_free(&r.pool);
  if (status)
    tritune_bundle_free(r.bundle);
  else
    *bundle = r.bundle;
  return tt_within(status, error, "cannot load the bundle");
}

/* ---- Saving ----------------------------------------------------------------------------------
 * The messages borrow their strings, and are incomplete if the pool has failed. */

static Wire__Row *write_row(const tritune_bundle *bundle, const tritune_row *from, tt_pool *pool) {
  Wire__Row *to = tt_wire_new(pool, &wire__row__descriptor);
  if (!to) return NULL;
  while (bundle->images[to->image].kernel != from->kernel) to->image++;
  to->guards = tt_wire_text(from->guards);
  to->grid = tt_wire_text(from->grid);
  to->args = tt_wire_text(from->args);
  to->max_programs = from->max_programs;
  to->device = tt_wire_text(from->device);
  to->description = tt_wire_text(from->description);
  return to;
}

static Wire__BundleParam *write_param(const tritune_bundle_param *from, tt_pool *pool) {
  Wire__BundleParam *to = tt_wire_new(pool, &wire__bundle_param__descriptor);
  if (!to) return NULL;
  to->name = tt_wire_text(from->name);
  to->type = from->type;
  to->element = from->element;
  to->access = from->access;
  return to;
}

static Wire__BundleKernel *write_kernel(const tritune_bundle *bundle, const tt_bundle_kernel *from,
                                        tt_pool *pool) {
  Wire__BundleKernel *to = tt_wire_new(pool, &wire__bundle_kernel__descriptor);
  if (!to) return NULL;
  to->name = tt_wire_text(from->name);
  to->n_params = from->param_count;
  to->params = TT_NEW(pool, Wire__BundleParam *, from->param_count);
  for (size_t i = 0; to->params && i < from->param_count; i++)
    to->params[i] = write_param(&from->params[i], pool);
  to->n_rows = from->row_count;
  to->rows = TT_NEW(pool, Wire__Row *, from->row_count);
  for (size_t i = 0; to->rows && i < from->row_count; i++)
    to->rows[i] = write_row(bundle, &from->rows[i]->given, pool);
  return to;
}

tritune_status tritune_bundle_save(const tritune_bundle *bundle, void **bytes, size_t *size,
                                   tritune_error *error) {
  if (!bundle || !bundle->row_count) return tt_invalid(error, "cannot save a bundle with no rows");
  tt_pool pool = {0};
  Wire__Bundle to = WIRE__BUNDLE__INIT;
  to.version = VERSION;
  to.n_images = bundle->image_count;
  to.images = TT_NEW(&pool, Wire__Kernel *, bundle->image_count);
  for (size_t i = 0; to.images && i < bundle->image_count; i++)
    to.images[i] = (Wire__Kernel *)tt_kernel_to_wire(bundle->images[i].kernel, &pool);
  to.n_kernels = bundle->kernel_count;
  to.kernels = TT_NEW(&pool, Wire__BundleKernel *, bundle->kernel_count);
  for (size_t k = 0; to.kernels && k < bundle->kernel_count; k++)
    to.kernels[k] = write_kernel(bundle, &bundle->kernels[k], &pool);
  Wire__Container container = WIRE__CONTAINER__INIT;
  container.content_case = WIRE__CONTAINER__CONTENT_BUNDLE;
  container.bundle = &to;
  tritune_status status = pool.failed
                              ? tt_no_memory(error)
                              : tt_envelope_seal(&container.base, TT_CONTAINER, bytes, size, error);
  tt_pool_free(&pool);
  return tt_within(status, error, "cannot save the bundle");
}

/* A bundle's message. Whatever loads is saved and loaded again, and launched on the dry device. */
#include "bundle/bundle.h"

#include "fuzz.h"
#include "launch/launch.h"

static tritune_status launch_nothing(tt_context *context, const tt_dispatch *dispatch, void *stream,
                                     tritune_error *error) {
  return TRITUNE_OK;
}

static tritune_status fill_nothing(void *to, uint8_t byte, size_t size, void *stream,
                                   tritune_error *error) {
  CHECK(size <= INT64_MAX);
  return TRITUNE_OK;
}

static tritune_status encode_nothing(const tritune_descriptor *descriptor, uint32_t width,
                                     tt_tensor_map *map, tritune_error *error) {
  OK(tt_descriptor_validate(descriptor, &failure));
  return TRITUNE_OK;
}

static void launch_rows(const tritune_bundle *bundle) {
  static const int64_t values[] = {0, 1, 48, -1, INT32_MAX, INT64_MIN};
  static _Alignas(256) char scratch[4096];
  const tritune_row *row;
  for (size_t r = 0; r < 4 && (row = tritune_bundle_row(bundle, r)); r++) {
    tritune_arg args[row->param_count + 1];
    for (size_t v = 0; v < TT_COUNT(values); v++) {
      for (size_t i = 0; i < row->param_count; i++)
        args[i] = (tritune_arg){row->params[i].type, {.i64 = values[v]}};
      succeeded(tritune_bundle_launch(bundle, row->name, NULL,
                                      &(tritune_workspace){scratch, sizeof scratch}, args,
                                      row->param_count, &failure));
    }
  }
}

/* Binding would load code, so each row gets a launcher whose driver does nothing. */
static void bind_dry(tritune_bundle *bundle, tt_pool *pool) {
  static tt_driver driver;
  static tt_context context;
  driver = dry_driver;
  driver.launch = launch_nothing;
  driver.fill = fill_nothing;
  driver.encode = encode_nothing;
  context.driver = &driver;
  context.info = dry_context->info;
  bundle->context = &context;
  for (tt_bundle_kernel *k = bundle->kernels; k < bundle->kernels + bundle->kernel_count; k++) {
    k->bound = TT_NEW(pool, tt_bound_row, k->row_count);
    k->bound_count = k->row_count;
    for (size_t r = 0; r < k->row_count; r++) {
      const tritune_kernel *image = k->rows[r]->given.kernel;
      tritune_launcher *launcher = TT_NEW(pool, tritune_launcher, 1);
      *launcher = (tritune_launcher){.attachment.context = &context,
                                     .kernel = image,
                                     .dispatch.scratch_step = image->spec.scratch_bytes,
                                     .max_grid = {INT32_MAX, 65535, 65535}};
      for (size_t i = 0; i < image->spec.param_count; i++)
        launcher->descriptor_count += image->spec.params[i].type == TRITUNE_DESCRIPTOR;
      k->rows[r]->launcher = launcher;
      k->bound[r] = tt_bound_row_of(k->rows[r]);
    }
  }
}

bool fuzz_one(input in) {
  tt_bytes file = wrap(in, true);
  tritune_bundle *bundle = NULL, *again = NULL;
  bool accepted = succeeded(tritune_bundle_load(file.data, file.size, &bundle, &failure));
  free(file.data);
  if (!accepted) return false;
  void *saved;
  size_t size, rows = 0;
  OK(tritune_bundle_save(bundle, &saved, &size, &failure));
  OK(tritune_bundle_load(saved, size, &again, &failure));
  for (const tritune_row *row; (row = tritune_bundle_row(again, rows)); rows++)
    OK(tritune_bundle_add(bundle, row, &failure));
  CHECK(rows == bundle->row_count);
  tt_pool pool = {0};
  bind_dry(bundle, &pool);
  launch_rows(bundle);
  tt_pool_free(&pool);
  free(saved);
  tritune_bundle_free(again);
  tritune_bundle_free(bundle);
  return true;
}

static void seed_file(input file) {
  SEED(unwrap(file.data, file.size));
}

/* A small one, so that most changes fall on its expressions. */
static void seed_small(void) {
  const tritune_param image_params[] = {{TRITUNE_POINTER}, {TRITUNE_I16}};
  const tritune_bundle_param params[] = {{"x", TRITUNE_POINTER}, {"n", TRITUNE_I64}};
  tritune_kernel_spec spec = {.size = sizeof spec,
                              .driver = "host",
                              .name = "k",
                              .source = "k",
                              .params = image_params,
                              .param_count = 2,
                              .scratch_bytes = 8};
  tritune_row row = {.size = sizeof row,
                     .name = "k",
                     .params = params,
                     .param_count = 2,
                     .guards = "-1 <= n <= 9223372036854775807, n % 16 != n * n",
                     .grid = "cdiv(n, 64), max(1, -n // 2)",
                     .args = "zeroed(x, 4 * (n - 1)), min(n, 9) + 1",
                     .max_programs = 9};
  tritune_bundle *bundle;
  void *saved;
  size_t size;
  OK(tritune_kernel_create(&spec, &row.kernel, &failure));
  OK(tritune_bundle_create(&bundle, &failure));
  OK(tritune_bundle_add(bundle, &row, &failure));
  OK(tritune_bundle_save(bundle, &saved, &size, &failure));
  seed_file((input){saved, size});
  free(saved);
  tritune_bundle_free(bundle);
  tritune_kernel_free(row.kernel);
}

void fuzz_start(void) {
  dry_start();
  seed_small();
  each_file("tests/data/releases/bundles/*.bundle", seed_file);
}

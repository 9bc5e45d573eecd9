/* Reading PTX: its parameters, and what it does through its pointers. */
#include "call/ptx.h"

#include "common.h"

/* A letter for each parameter: R, W, B for both, - for unused, ? for unknown. */
static const char *uses_in(const char *ptx, const char *kernel, size_t count) {
  char *letters = scrap(count);
  tt_ptx_uses(ptx, kernel, (tt_use *)letters, count);
  for (size_t i = 0; i < count; i++) letters[i] = "-RWB????"[(int)letters[i]];
  return letters;
}

static void parameters_are_read_however_they_are_spelt(void **state) {
  static tt_declared declared;
  tt_token names[8];
  const char *ptx =
      ".target sm_90a, debug // .entry k()\n /* .entry k() */ .file 1 \".entry k()\"\n"
      ".entry k_2(.param .u8 x) {} .func k(.param .u8 x) {}\r\n"
      ".visible.entry k (\r\n.param .u64 .ptr .global .align 1 a, // .param .u8 no\n"
      ".param.f64 b,.param .align 64 .b8 c[0x80], .param .u64 .ptr.shared.align 8 d)!";
  assert_string_equal(tt_ptx_entry(ptx, "k", &declared, names), "!");
  assert_int_equal(declared.count, 4);
  const uint32_t sizes[] = {8, 8, 128, 8};
  for (size_t i = 0; i < 4; i++) {
    assert_int_equal(declared.params[i].size, sizes[i]);
    assert_int_equal(declared.params[i].is_pointer, i == 0 || i == 3);
    assert_int_equal(declared.params[i].is_float, i == 1);
    assert_true(names[i].length == 1 && *names[i].start == "abcd"[i]);
  }
  assert_int_equal(tt_ptx_target(ptx), 90);
  assert_int_equal(tt_ptx_target(".target"), 0);
  assert_null(tt_ptx_entry(ptx, "other", &declared, NULL));
  assert_null(tt_ptx_entry(".entry k(.param .u8 x", "k", &declared, NULL));
  assert_true(tt_ptx_entry(".entry k {}", "k", &declared, NULL) && !declared.count);
}

static void the_buffers_of_real_calls(void **state) {
  /* The histogram's pointers, and those of descriptors built on the device, go through memory. */
  const char *wanted[] = {"RRW", "W", "R?", "RRW", "RRW", "??", "RW", "RRW", "BR", "RB"};
  for (size_t i = 0; i < COUNT(real_calls); i++) {
    const tritune_call *call = load_call(real_call(real_calls[i]));
    for (size_t c = 0; tritune_call_config(call, c); c++) {
      const tritune_kernel_spec *k = tritune_kernel_describe(tritune_call_config(call, c)->kernel);
      const char *uses = uses_in(k->source, k->name, k->param_count), *of_buffers = "";
      for (size_t p = 0; p < k->param_count; p++)
        if (k->params[p].type >= TRITUNE_POINTER) of_buffers = format("%s%c", of_buffers, uses[p]);
      if (strcmp(of_buffers, wanted[i]) != 0) fail_msg("%s: %s", real_calls[i], of_buffers);
    }
  }
}

/* In each body, %a and %b hold the parameters a and b. */
static const char *uses_of_body(const char *body) {
  return uses_in(ptx_of(".param .u64 a, .param .u64 b",
                        format("ld.param.u64 %%a, [a]; ld.param.b64 %%b, [b];\n%s", body)),
                 "k", 2);
}

static void check_bodies(const char *const (*cases)[2], size_t count) {
  int wrong = 0;
  for (size_t i = 0; i < count; i++) {
    const char *got = uses_of_body(cases[i][1]);
    if (strcmp(got, cases[i][0]) != 0) wrong++, print_error("%s for %s\n", got, cases[i][1]);
  }
  assert_int_equal(wrong, 0);
}

static void pointers_are_followed(void **state) {
  static const char *const cases[][2] = {
      {"--", "ret;"},
      {"RW",
       "cvta.to.global.u64 %c, %a; @!%p ld.global.nc.v2.f32 {%x, %y}, [%c+-8]; st.f32 [%b], %x;"},
      {"WW", "selp.b64 %c, %a, %b, %p; st.global.u32 [%c], 1;"},
      {"BB", "atom.global.add.u32 %x, [%a], 1; red.global.add.u32 [%b], 1;"},
      {"W-", "mov.b64 {%lo, %hi}, %a; shfl.sync.idx.b32 %l|%p, %lo, 0, 31, -1;"
             "mov.b64 %c, {%l, %zero}; st.u8 [%c], 0;"},
      {"WW",
       "mov.b64 %c, %b; $loop: st.u8 [%c], 0; mov.b64 %c, %d; mov.b64 %d, %a; @%p bra $loop;"},
      {"RW", "ld.u64 %i, [%a]; add.s64 %c, %b, %i; st.u8 [%c], 0;"},
      {"-W", "setp.eq.u64 %p, %a, 0; selp.b64 %c, %b, 0, %p; st.u8 [%c], 0;"},
      {"R-", "cp.async.cg.shared.global [%s], [%a], 16, %n; prefetch.global.L2 [%b];"},
      {"WB", "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%a, {%x, %y}], [%s];"
             "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f16 [%b], [%s], 64;"},
      {"R-", "cp.async.bulk.prefetch.L2.global [%a], 64;"},
      {"W-", "{ .reg .b64 t; { mov.b64 t, %a; } st.u8 [t], 0; }"},
      {"W-", "ld.param::entry.u64 %c, [a]; st.u8 [%c], 0;"},
      {"W-", "mov.v2.b64 %v, {%a, %zero}; st.u8 [%v.x], 0;"},
      {"W-", "mov.b64 %v.x, %a; mov.v2.b64 {%c, %d}, %v; st.u8 [%c], 0;"}};
  check_bodies(cases, COUNT(cases));
}

static void no_spelling_hides_an_access(void **state) {
  static const char *const cases[][2] = {
      {"R-", "ld.u8 %x, [%a]; // st.u8 [%a], 0;\n /* st.u8 [%b], 0; } */"},
      {"W-", ".loc 1 2 3 st.u8 [%a], 0;"},
      {"W-", ".loc 1 2 3, function_name $L__info + 4, inlined_at 1 5 6\n st.u8 [%a], 0;"},
      {"W-", ".loc 1 2 3 /* two\n lines */ mov.b64 %c, %a; st.u8 [%c], 0;"},
      {"W-", ".reg /* ; x */ .b64 %c; mov.b64 %c, %a; st.u8 [%c], 0;"},
      {"W-", ".pragma \"a; }\";\n mov.b64 %c, %a; st.u8 [%c], 0;"},
      {"W-", "first: second : @ ! %p st.u8\r\n[ %a + 0 ], 0;"},
      {"??", "#line 4\n mov.b64 %c, %a; st.u8 [%c], 0;"}};
  check_bodies(cases, COUNT(cases));
}

static void a_pointer_that_leaves_the_registers_is_unknown(void **state) {
  static const char *const cases[][2] = {
      {"?W", "ld.u8 %x, [%a]; st.global.u64 [%b], %a;"},
      {"?-", "st.shared.v2.b64 [%s], {%zero, %a};"},
      {"?B", "atom.exch.b64 %x, [%b], %a;"},
      {"?-", "{ .param .b64 p0; st.param.b64 [p0+0], %a; call.uni f, (p0); }"},
      {"?-", "call (%x), f, (%a);"},
      {"?-", "tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%s], %a;"},
      {"??", "wmma.store.d.sync.aligned.row.m16n16k16.f32 [%a], {%x}; multimem.st.f32 [%b], %x;"},
      {"?-", "mov.b64 %c, a; cvta.param.u64 %c, %c; ld.u64 %d, [%c]; st.u8 [%d], 0;"},
      {"?-", "ld.u64.param %d, [a]; st.u8 [%d], 0;"}};
  check_bodies(cases, COUNT(cases));
}

static void code_that_cannot_be_followed_is_unknown(void **state) {
  assert_string_equal(uses_in(".entry k(.param .u64 a) { ld.param.u64 %a, [a];", "k", 1), "?");
  assert_string_equal(uses_in(".entry other(.param .u64 a) {}", "k", 1), "?");
  assert_string_equal(uses_in(".entry k(.param .u32 a) {}", "k", 2), "??");
  assert_string_equal(uses_in(".entry k(.param .u64 a); .func f { ret; }"
                              ".entry k(.param .u64 a) { ld.param.u64 %a, [a]; st.u8 [%a], 0; }",
                              "k", 1),
                      "?");
  const char *backwards = "st.u8 [%c0], 0;", *params = ".param .u64 p";
  for (int i = 0; i < 20; i++) backwards = format("%s mov.b64 %%c%d, %%c%d;", backwards, i, i + 1);
  assert_string_equal(uses_of_body(format("%s mov.b64 %%c20, %%a;", backwards)), "??");
  for (int i = 1; i < 66; i++) params = format("%s, .param .u64 p%d", params, i);
  assert_string_equal(uses_in(ptx_of(params, ""), "k", 66) + 63, "-??");

  char *many = scrap(40000 * 30), *end = many;
  for (int i = 0; i < 40000; i++) end += sprintf(end, "mov.b64 %%c%d, %%a;", i);
  assert_string_equal(uses_of_body(format("%s st.u8 [%%c39999], 0;", many)), "?-");
}

int main(int argc, char **argv) {
  clear_variables();
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(parameters_are_read_however_they_are_spelt),
      TEST(the_buffers_of_real_calls),
      TEST(pointers_are_followed),
      TEST(no_spelling_hides_an_access),
      TEST(a_pointer_that_leaves_the_registers_is_unknown),
      TEST(code_that_cannot_be_followed_is_unknown),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

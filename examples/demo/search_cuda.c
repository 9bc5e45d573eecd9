/* The demo's matmuls for NVIDIA GPUs, in PTX. A thread sums ROWS by COLUMNS elements in registers.
 * LANES threads lie side by side, so one thread's columns are that far apart. */
#include "search.h"

enum { N = 1024, FLOAT = 4, WARP = 32 };

typedef struct {
  uint32_t rows, columns, lanes, unroll, warps;
} Tile;

/* Points %a at the thread's first row, %b at its first column, and %c at where they meet. */
static void write_addresses(FILE *source, Tile t) {
  for (const char *name = "abc"; *name; name++)
    fprintf(source, "  ld.param.u64 %%%c, [%c];\n  cvta.to.global.u64 %%%c, %%%c;\n", *name, *name,
            *name, *name);
  fprintf(source,
          "  mov.u32 %%thread, %%tid.x;\n"
          "  div.u32 %%row, %%thread, %u;\n"
          "  rem.u32 %%column, %%thread, %u;\n"
          "  mov.u32 %%block, %%ctaid.y;\n"
          "  mad.lo.u32 %%row, %%block, %u, %%row;\n"
          "  mov.u32 %%block, %%ctaid.x;\n"
          "  mad.lo.u32 %%column, %%block, %u, %%column;\n"
          "  mul.wide.u32 %%offset, %%row, %u;\n"
          "  add.u64 %%a, %%a, %%offset;\n"
          "  add.u64 %%c, %%c, %%offset;\n"
          "  mul.wide.u32 %%offset, %%column, %d;\n"
          "  add.u64 %%b, %%b, %%offset;\n"
          "  add.u64 %%c, %%c, %%offset;\n",
          t.lanes, t.lanes, t.warps * WARP / t.lanes, t.lanes * t.columns, t.rows * N * FLOAT,
          FLOAT);
}

static void write_loop(FILE *source, Tile t) {
  fputs("  mov.u32 %k, 0;\nagain:\n  .pragma \"nounroll\";\n", source);
  for (uint32_t k = 0; k < t.unroll; k++) {
    for (uint32_t i = 0; i < t.rows; i++)
      fprintf(source, "  ld.global.nc.f32 %%left%u, [%%a+%u];\n", i, (i * N + k) * FLOAT);
    for (uint32_t j = 0; j < t.columns; j++)
      fprintf(source, "  ld.global.nc.f32 %%right%u, [%%b+%u];\n", j,
              (k * N + j * t.lanes) * FLOAT);
    for (uint32_t i = 0, sum = 0; i < t.rows; i++)
      for (uint32_t j = 0; j < t.columns; j++, sum++)
        fprintf(source, "  fma.rn.f32 %%sum%u, %%left%u, %%right%u, %%sum%u;\n", sum, i, j, sum);
  }
  fprintf(source,
          "  add.u64 %%a, %%a, %u;\n"
          "  add.u64 %%b, %%b, %u;\n"
          "  add.u32 %%k, %%k, %u;\n"
          "  setp.lt.u32 %%more, %%k, %d;\n"
          "  @%%more bra again;\n",
          t.unroll * FLOAT, t.unroll * N * FLOAT, t.unroll, N);
}

static void write_ptx(FILE *source, const uint32_t values[PARAMETERS], tritune_kernel_spec *kernel,
                      uint32_t grid[3]) {
  Tile t = {values[0], values[1], values[2], values[3], values[4]};
  kernel->num_warps = t.warps;
  kernel->compute_capability = 80;
  grid[0] = N / (t.lanes * t.columns);
  grid[1] = N / (t.warps * WARP / t.lanes * t.rows);
  fprintf(source,
          ".version 7.8\n.target sm_80\n.address_size 64\n"
          ".visible .entry matmul(.param .u64 a, .param .u64 b, .param .u64 c)\n"
          ".reqntid %u\n{\n"
          "  .reg .pred %%more;\n"
          "  .reg .u32 %%thread, %%block, %%row, %%column, %%k;\n"
          "  .reg .u64 %%a, %%b, %%c, %%offset;\n"
          "  .reg .f32 %%left<%u>, %%right<%u>, %%sum<%u>;\n",
          t.warps * WARP, t.rows, t.columns, t.rows * t.columns);
  write_addresses(source, t);
  for (uint32_t sum = 0; sum < t.rows * t.columns; sum++)
    fprintf(source, "  mov.f32 %%sum%u, 0f00000000;\n", sum);
  write_loop(source, t);
  for (uint32_t i = 0, sum = 0; i < t.rows; i++)
    for (uint32_t j = 0; j < t.columns; j++, sum++)
      fprintf(source, "  st.global.f32 [%%c+%u], %%sum%u;\n", (i * N + j * t.lanes) * FLOAT, sum);
  fputs("  ret;\n}\n", source);
}

const Family cuda_family = {"cuda",
                            N,
                            {{"ROWS", powers_of_two, 4},
                             {"COLUMNS", powers_of_two, 4},
                             {"LANES", powers_of_two + 2, 4},
                             {"UNROLL", powers_of_two, 4},
                             {"num_warps", powers_of_two, 4}},
                            write_ptx};

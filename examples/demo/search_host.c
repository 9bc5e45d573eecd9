/* The demo's matmuls for the CPU. A program sums a tile of BM by BN, in steps of BK, and programs
 * go down GROUP rows of tiles before they move to the next column. */
#include "search.h"

enum { N = 128 };

static void write_c(FILE *source, const uint32_t values[PARAMETERS], tritune_kernel_spec *kernel,
                    uint32_t grid[3]) {
  fprintf(source,
          "enum { N = %d, BM = %u, BN = %u, BK = %u, GROUP = %u };\n"
          "void matmul(const tritune_program *p, const float *a, const float *b, float *c) {\n"
          "  size_t row = (p->id[2] * GROUP + p->id[0]) * BM, column = p->id[1] * BN;\n"
          "  for (size_t first = 0; first < N; first += BK) {\n"
          "    float total[BM][BN] = {0};\n"
          "#pragma GCC unroll %u\n"
          "    for (size_t k = first; k < first + BK; k++)\n"
          "      for (size_t i = 0; i < BM; i++)\n"
          "        for (size_t j = 0; j < BN; j++)\n"
          "          total[i][j] += a[(row + i) * N + k] * b[k * N + column + j];\n"
          "    for (size_t i = 0; i < BM; i++) {\n"
          "      float *out = c + (row + i) * N + column;\n"
          "      for (size_t j = 0; j < BN; j++) out[j] = total[i][j] + (first ? out[j] : 0);\n"
          "    }\n"
          "  }\n"
          "}\n",
          N, values[0], values[1], values[2], values[3], values[4]);
  kernel->num_warps = 1;
  grid[0] = values[3];
  grid[1] = N / values[1];
  grid[2] = N / values[0] / values[3];
}

const Family host_family = {"host",
                            N,
                            {{"BM", powers_of_two, 5},
                             {"BN", powers_of_two, 7},
                             {"BK", powers_of_two + 2, 6},
                             {"GROUP", powers_of_two, 3},
                             {"UNROLL", powers_of_two, 2}},
                            write_c};

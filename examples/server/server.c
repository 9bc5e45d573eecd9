/* A server loop: out = norm(x @ w) for batches of 1 to 512 rows, on four threads. Each thread has a
 * stream, and records a graph at the first batch of each size. Every answer is checked. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"
#include "model.h" /* tritune_add_bundle writes it */

enum { THREADS = 4, MAX_ROWS = 512, PASSES = 2 };
#define EPSILON 1e-6f

static tritune_bundle *model;
static uint16_t inputs[MAX_ROWS][WIDTH], weights[WIDTH][WIDTH]; /* bfloat16 */
static float expected[MAX_ROWS][WIDTH], blank[MAX_ROWS][WIDTH];
static void *x, *w;

typedef struct worker {
  pthread_t thread;
  int number, wrong;
  void *stream;
  float *y, *out;
  int rows; /* of the batch that it is serving */
  float answer[MAX_ROWS][WIDTH];
} worker;

static void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void enqueue_model(void *user) {
  worker *self = user;
  tritune_error error;
  if (model_launch_matmul(model, self->stream, NULL, x, w, self->y, self->rows, &error) ||
      model_launch_norm(model, self->stream, NULL, self->y, self->out, EPSILON, self->rows, &error))
    fail(error.message);
}

/* The batch's rows must be right, and the rows after them untouched. */
static bool is_right(worker *self) {
  memory_copy(self->stream, self->answer, self->out, sizeof self->answer);
  for (int row = 0; row < MAX_ROWS; row++)
    for (int column = 0; column < WIDTH; column++) {
      float wanted = row < self->rows ? expected[row][column] : 0;
      if (!(fabsf(self->answer[row][column] - wanted) < 1e-3f)) return false;
    }
  return true;
}

static void *serve(void *user) {
  worker *self = user;
  void *graphs[MAX_ROWS + 1] = {0};
  self->stream = stream_create();
  self->y = memory_alloc(sizeof blank);
  self->out = memory_alloc(sizeof blank);
  for (int batch = self->number; batch < PASSES * MAX_ROWS; batch += THREADS) {
    self->rows = 1 + batch % MAX_ROWS;
    memory_copy(self->stream, self->y, blank, sizeof blank);
    memory_copy(self->stream, self->out, blank, sizeof blank);
    if (!graphs[self->rows]) graphs[self->rows] = graph_record(self->stream, enqueue_model, self);
    graph_replay(graphs[self->rows], self->stream);
    self->wrong += !is_right(self);
  }
  for (int rows = 1; rows <= MAX_ROWS; rows++)
    if (graphs[rows]) graph_destroy(graphs[rows]);
  memory_free(self->y);
  memory_free(self->out);
  stream_destroy(self->stream);
  return NULL;
}

/* Small integers, whose products and sums are exact in any order. */
static void make_up(uint16_t (*bits)[WIDTH], float (*values)[WIDTH], int rows) {
  static uint32_t state = 1;
  for (int row = 0; row < rows; row++)
    for (int column = 0; column < WIDTH; column++) {
      uint32_t whole;
      state = state * 1664525 + 1013904223;
      values[row][column] = (float)(state >> 29) - 4;
      memcpy(&whole, &values[row][column], sizeof whole);
      bits[row][column] = (uint16_t)(whole >> 16);
    }
}

static void make_data(void) {
  static float left[MAX_ROWS][WIDTH], right[WIDTH][WIDTH];
  make_up(inputs, left, MAX_ROWS);
  make_up(weights, right, WIDTH);
  for (int row = 0; row < MAX_ROWS; row++) {
    float *to = expected[row], squares = 0;
    for (int k = 0; k < WIDTH; k++)
      for (int column = 0; column < WIDTH; column++) to[column] += left[row][k] * right[k][column];
    for (int column = 0; column < WIDTH; column++) squares += to[column] * to[column];
    for (int column = 0; column < WIDTH; column++) to[column] /= sqrtf(squares / WIDTH + EPSILON);
  }
}

int main(void) {
  static worker workers[THREADS];
  void *stream = stream_create();
  tritune_error error;
  if (model_open(stream, &model, &error)) fail(error.message);
  make_data();
  x = memory_alloc(sizeof inputs);
  w = memory_alloc(sizeof weights);
  memory_copy(stream, x, inputs, sizeof inputs);
  memory_copy(stream, w, weights, sizeof weights);

  int wrong = 0;
  for (int i = 0; i < THREADS; i++) {
    workers[i].number = i;
    if (pthread_create(&workers[i].thread, NULL, serve, &workers[i])) fail("cannot start a thread");
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_join(workers[i].thread, NULL);
    wrong += workers[i].wrong;
  }
  printf("served %d batches of 1 to %d rows on %d threads; %d were wrong\n", PASSES * MAX_ROWS,
         MAX_ROWS, THREADS, wrong);

  tritune_bundle_free(model);
  memory_free(x);
  memory_free(w);
  stream_destroy(stream);
  return wrong != 0;
}

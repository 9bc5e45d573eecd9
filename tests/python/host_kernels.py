"""A problem for the host driver: y = x * scale, in blocks."""

import tritune

SOURCE = """
void scale(const tritune_program *p, const float *x, float *y, float by, int32_t n) {
  for (int32_t i = p->id[0] * BLOCK; i < (int32_t)(p->id[0] + 1) * BLOCK && i < n; i++) { BODY; }
}
"""
RIGHT = "y[i] = x[i] * by"
SLOW = RIGHT + "; for (volatile int k = 0; k < 200; k++) {}"
WRONG = "y[i] = x[i] + by"
CRASHES = "*(volatile int *)8 = 1"


def kernel(body=RIGHT, block=64):
    source = SOURCE.replace("BODY", body).replace("BLOCK", str(block))
    params = [tritune.Param("pointer", "x"), tritune.Param("pointer", "y"), "f32", "i32"]
    return tritune.Kernel("scale", params, driver="host", source=source)


def candidate(n, body=RIGHT, block=64, description="right"):
    return tritune.Candidate(
        kernel(body, block), (-(-n // block),), (None, None, 2.0, n), description
    )


def call(n, name="scale", **options):
    return tritune.Call(name, [candidate(n, SLOW, description="slow"), candidate(n)], **options)

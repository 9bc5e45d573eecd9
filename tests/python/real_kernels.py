"""Kernels of the kinds that people write.

Each program takes `tune(kernel, configs, key, **options)`, which decorates a kernel, and returns a
function that launches on fixed inputs, with PyTorch's answer for it.
"""

import torch
import triton
import triton.language as tl
from triton import Config, cdiv
from triton.tools.tensor_descriptor import TensorDescriptor

WARPS = [Config({}, num_warps=warps) for warps in (2, 4, 8)]


def normal(*shape, dtype=torch.float16):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(dtype).cuda()


@triton.jit
def softmax_rows(x, y, stride, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * stride + columns, columns < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + tl.program_id(0) * width + columns, powers / tl.sum(powers), columns < width)


def softmax(tune):
    block = triton.heuristics({"BLOCK": lambda args: triton.next_power_of_2(args["width"])})
    kernel = tune(block(softmax_rows), WARPS, ["width"])
    x = normal(300, 1000, dtype=torch.float32)[:, :781]

    def run():
        y = torch.empty_like(x, memory_format=torch.contiguous_format)
        kernel[(300,)](x, y, x.stride(0), 781)
        return [y]

    return run, [torch.softmax(x, 1)]


@triton.jit
def norm_forward(x, weight, bias, y, means, scales, epsilon, WIDTH: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, WIDTH)
    values = tl.load(x + row * WIDTH + columns)
    mean = tl.sum(values) / WIDTH
    scale = tl.rsqrt(tl.sum((values - mean) * (values - mean)) / WIDTH + epsilon)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    normed = (values - mean) * scale
    tl.store(
        y + row * WIDTH + columns, normed * tl.load(weight + columns) + tl.load(bias + columns)
    )


@triton.jit
def norm_backward(x, weight, means, scales, dy, dx, dweights, dbias, locks, WIDTH: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, WIDTH)
    scale = tl.load(scales + row)
    normed = (tl.load(x + row * WIDTH + columns) - tl.load(means + row)) * scale
    upstream = tl.load(dy + row * WIDTH + columns)
    weighted = upstream * tl.load(weight + columns)
    correction = (normed * tl.sum(normed * weighted) + tl.sum(weighted)) / WIDTH
    tl.store(dx + row * WIDTH + columns, (weighted - correction) * scale)
    tl.atomic_add(dbias + columns, upstream)
    lock, partial = locks + row % 8, dweights + row % 8 * WIDTH + columns
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(partial, tl.load(partial) + upstream * normed)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def layer_norm(tune):
    forward = tune(norm_forward, WARPS, ["WIDTH"])
    backward = tune(norm_backward, WARPS, ["WIDTH"], reset_to_zero=["dweights", "dbias"])
    x, more = normal(256, 1024, dtype=torch.float32), normal(258, 1024, dtype=torch.float32)
    weight, bias, dy = more[0], more[1], more[2:]

    def run():
        y, dx, means, scales = (x.new_empty(size) for size in (x.shape, x.shape, 256, 256))
        dweights, dbias = x.new_zeros(8, 1024), x.new_zeros(1024)
        locks = x.new_zeros(8, dtype=torch.int32)
        forward[(256,)](x, weight, bias, y, means, scales, 1e-5, WIDTH=1024)
        backward[(256,)](x, weight, means, scales, dy, dx, dweights, dbias, locks, WIDTH=1024)
        return [y, dx, dweights.sum(0), dbias]

    leaves = [each.clone().requires_grad_() for each in (x, weight, bias)]
    expected = torch.nn.functional.layer_norm(leaves[0], [1024], *leaves[1:])
    return run, [expected.detach(), *torch.autograd.grad(expected, leaves, dy)]


@triton.jit
def drop(x, y, n, chance, seed, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.where(tl.rand(seed, at) > chance, tl.load(x + at, at < n) / (1 - chance), 0.0)
    tl.store(y + at, kept, at < n)


def dropout(tune):
    kernel = tune(drop, [Config({"BLOCK": block}) for block in (256, 1024)], ["n"])
    x = torch.ones(1_000_003, device="cuda")

    def run():
        y, other = torch.empty_like(x), torch.empty_like(x)
        for target, seed in ((y, 123), (other, 2**40 + 5)):
            kernel[lambda meta: (cdiv(x.numel(), meta["BLOCK"]),)](x, target, x.numel(), 0.25, seed)
        return [y.mean(), (y == 0).float().mean(), (y == other).float().mean(), y, other]

    return run, [x.new_tensor(each) for each in (1, 0.25, 0.625)]


@triton.jit
def attend(q, k, v, out, scale, length, DIM: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head, dims = tl.program_id(1) * length * DIM, tl.arange(0, DIM)[None, :]
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    queries = tl.load(q + head + rows[:, None] * DIM + dims)
    peak, mass = tl.full([BM], -float("inf"), tl.float32), tl.zeros([BM], tl.float32)
    mixed = tl.zeros([BM, DIM], tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BM, BN):
        columns = start + tl.arange(0, BN)
        tile = head + columns[:, None] * DIM + dims
        scores = tl.dot(queries, tl.load(k + tile).T) * scale
        scores = tl.where(rows[:, None] >= columns[None, :], scores, -1e6)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        mixed = tl.dot(weights.to(tl.float16), tl.load(v + tile), mixed * fade[:, None])
        peak, mass = new_peak, mass * fade + tl.sum(weights, 1)
    tl.store(out + head + rows[:, None] * DIM + dims, (mixed / mass[:, None]).to(tl.float16))


def flash_attention(tune):
    def fitting(configs, named, **kwargs):
        return [config for config in configs if config.kwargs["BN"] <= kwargs["DIM"]]

    tiles = [Config({"BM": m, "BN": n}) for m, n in ((64, 32), (64, 64), (128, 64), (128, 128))]
    kernel = tune(attend, tiles, ["length"], prune_configs_by={"early_config_prune": fitting})
    q, k, v = normal(3, 8, 512, 64)

    def run():
        out = torch.empty_like(q)
        kernel[lambda meta: (512 // meta["BM"], 8)](q, k, v, out, 0.125, 512, DIM=64)
        return [out]

    scores = (q.float() @ k.float().mT) * 0.125 + torch.full((512, 512), -1e6).triu(1).cuda()
    return run, [(scores.softmax(-1) @ v.float()).half()]


@triton.jit
def tma_tiles(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr):
    across = tl.cdiv(n, BN)
    for tile in tl.range(tl.program_id(0), tl.cdiv(m, BM) * across, tl.num_programs(0)):
        row, column = tile // across * BM, tile % across * BN
        product = tl.zeros((BM, BN), tl.float32)
        for depth in range(0, k, 64):
            product = tl.dot(a.load([row, depth]), b.load([column, depth]).T, product)
        c.store([row, column], product.to(tl.float16))


@triton.jit
def tma_from_pointers(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, 64])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [BN, 64])
    tma_tiles(left, right, tl.make_tensor_descriptor(c, [m, n], [n, 1], [BM, BN]), m, n, k, BM, BN)


def persistent_matmul(tune):
    def set_blocks(args):
        m, n = args["BM"], args["BN"]
        for name, block in (("a", [m, 64]), ("b", [n, 64]), ("c", [m, n])):
            args[name].block_shape = block

    sizes = [{"BM": m, "BN": n} for m, n in ((64, 64), (128, 128))]
    on_host = tune(
        tma_tiles, [Config(size, pre_hook=set_blocks) for size in sizes], ["m", "n", "k"]
    )
    on_device = tune(tma_from_pointers, [Config(size) for size in sizes], ["m", "n", "k"])
    a, b = normal(1000, 512), normal(776, 512)
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))

    def run():
        c, d = a.new_empty(1000, 776), a.new_empty(1000, 776)
        on_host[(32,)](
            *(TensorDescriptor.from_tensor(t, [1, 1]) for t in (a, b, c)), 1000, 776, 512
        )
        on_device[(32,)](a, b, d, 1000, 776, 512)
        return [c, d]

    return run, [(a.float() @ b.float().T).half()] * 2


@triton.jit
def grouped(lefts, rights, outputs, sizes, TILE: tl.constexpr):
    group, step = tl.program_id(1), tl.arange(0, TILE)
    side = tl.load(sizes + group)
    a = tl.load(lefts + group).to(tl.pointer_type(tl.float16))
    b = tl.load(rights + group).to(tl.pointer_type(tl.float16))
    c = tl.load(outputs + group).to(tl.pointer_type(tl.float16))
    for tile in range(tl.program_id(0), (side // TILE) * (side // TILE), tl.num_programs(0)):
        rows = (tile // (side // TILE) * TILE + step)[:, None]
        columns = (tile % (side // TILE) * TILE + step)[None, :]
        product = tl.zeros((TILE, TILE), tl.float32)
        for depth in range(0, side, TILE):
            left = tl.load(a + rows * side + depth + step[None, :])
            product = tl.dot(left, tl.load(b + (depth + step[:, None]) * side + columns), product)
        tl.store(c + rows * side + columns, product.to(tl.float16))


def grouped_matmul(tune):
    kernel = tune(grouped, [Config({"TILE": tile}) for tile in (32, 64)], [])
    sides = [64, 128, 256]
    lefts, rights = zip(*(normal(2, side, side) for side in sides), strict=True)

    def run():
        outputs = [torch.empty_like(left) for left in lefts]
        tables = (torch.tensor([t.data_ptr() for t in group]) for group in (lefts, rights, outputs))
        kernel[(8, 3)](*(table.cuda() for table in tables), torch.tensor(sides).int().cuda())
        return outputs

    return run, [(a.float() @ b.float()).half() for a, b in zip(lefts, rights, strict=True)]


PROGRAMS = [softmax, layer_norm, dropout, flash_attention, persistent_matmul, grouped_matmul]

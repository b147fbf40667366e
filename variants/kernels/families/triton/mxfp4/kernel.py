"""mxfp4_gemm on AITER's layout. Each program quantizes its own tile of A, and multiplies with `tl.dot_scaled`.

That is one instruction on gfx950, and on sm_100 for tiles of 128 rows. Other chips widen the operands to bf16.
layouts/aiter.hpp describes the layout.
"""

import triton
import triton.language as tl

STEP = tl.constexpr(256)  # along K; the scales are shuffled in blocks of this many columns
GROUPS = tl.constexpr(8)  # of 32 values, in a step
ONE = tl.constexpr(127)  # as a scale


@triton.jit
def _code(value: tl.tensor) -> tl.tensor:
    """Ties go to the even code, and too large a value becomes 6."""
    size = tl.abs(value)
    code = (size > 0.25).to(tl.int32) + (size >= 0.75) + (size > 1.25) + (size >= 1.75)
    return code + (size > 2.5) + (size >= 3.5) + (size > 5.0) + tl.where(value < 0, 8, 0)


@triton.jit
def _quantize(tile: tl.tensor, HEIGHT: tl.constexpr, CONVERT: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """A group's scale puts its largest magnitude in [3.5, 7)."""
    groups = tile.reshape(HEIGHT, GROUPS, 32)
    largest = tl.max(groups.to(tl.int16, bitcast=True).to(tl.int32) & 0x7FFF, axis=2)
    scales = tl.maximum(((largest + 32) >> 7) - 2, 0)
    even, odd = groups.to(tl.float32).reshape(HEIGHT, GROUPS, 16, 2).split()
    if CONVERT == "hardware":
        divisor = (scales << 23).to(tl.float32, bitcast=True)[:, :, None]
        pairs = tl.inline_asm_elementwise(
            "v_cvt_scalef32_pk_fp4_f32 $0, $1, $2, $3", "=v,v,v,v", [even, odd, divisor], tl.int32, True, 1
        )
    else:
        inverse = ((254 - scales) << 23).to(tl.float32, bitcast=True)[:, :, None]
        pairs = _code(even * inverse) | _code(odd * inverse) << 4
    return pairs.to(tl.uint8).reshape(HEIGHT, STEP // 2), scales.to(tl.uint8)


@triton.jit
def _load_codes(
    codes: tl.tensor,
    column: tl.tensor,
    step: tl.tensor,
    N: tl.tensor,
    K: tl.constexpr,
    TILE_N: tl.constexpr,
    CACHE: tl.constexpr,
) -> tl.tensor:
    """A panel of 16 rows has 256 bytes for each group: 16 of each row."""
    panels = column // 16 + tl.arange(0, TILE_N // 16)[:, None]
    places = step * GROUPS * 256 + tl.arange(0, GROUPS * 256)[None, :]
    inside = panels * 16 < N
    if K % STEP != 0:
        inside = inside & (places < K * 8)
    tile = tl.load(codes + panels * (K * 8) + places, inside, 0, cache_modifier=CACHE)
    return tile.reshape(TILE_N // 16, GROUPS, 16, 16).permute(0, 2, 1, 3).reshape(TILE_N, STEP // 2).trans()


@triton.jit
def _load_scales(
    scales: tl.tensor,
    column: tl.tensor,
    step: tl.tensor,
    K: tl.constexpr,
    TILE_N: tl.constexpr,
    CACHE: tl.constexpr,
) -> tl.tensor:
    """A panel of 32 rows has 256 bytes for each step. The padding exists, but may hold NaN."""
    panels = column // 32 + tl.arange(0, TILE_N // 32)[:, None]
    places = (panels * ((K + STEP - 1) // STEP) + step) * 256 + tl.arange(0, 256)[None, :]
    tile = tl.load(scales + places, cache_modifier=CACHE)
    tile = tile.reshape(TILE_N // 32, 4, 16, 2, 2).permute(0, 4, 2, 3, 1).reshape(TILE_N, GROUPS)
    if K % STEP != 0:
        tile = tl.where(step * GROUPS + tl.arange(0, GROUPS)[None, :] < K // 32, tile, ONE).to(tl.uint8)
    return tile


@triton.jit(do_not_specialize=["M"])
def gemm(
    a: tl.tensor,
    codes: tl.tensor,
    scales: tl.tensor,
    out: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.constexpr,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    STEPS: tl.constexpr,
    CACHE: tl.constexpr,
    CONVERT: tl.constexpr,
) -> None:
    """`out` is C, or else an fp32 matrix for each part of K, which has STEPS steps."""
    HEIGHT: tl.constexpr = max(TILE_M, 16)  # the instruction has no fewer rows
    rows = tl.program_id(0) * TILE_M + tl.arange(0, HEIGHT)[:, None]
    own = rows < tl.minimum(M, (tl.program_id(0) + 1) * TILE_M)
    column = tl.program_id(1) * TILE_N
    part = tl.program_id(2)

    sums = tl.zeros((HEIGHT, TILE_N), tl.float32)
    for turn in range(STEPS):
        step = part * STEPS + turn
        along = step * STEP + tl.arange(0, STEP)[None, :]
        inside = own
        if K % STEP != 0:
            inside = inside & (along < K)
        a_codes, a_scales = _quantize(tl.load(a + rows * K + along, inside, 0.0), HEIGHT, CONVERT)
        b_codes = _load_codes(codes, column, step, N, K, TILE_N, CACHE)
        b_scales = _load_scales(scales, column, step, K, TILE_N, CACHE)
        sums = tl.dot_scaled(a_codes, a_scales, "e2m1", b_codes, b_scales, "e2m1", sums)

    columns = column + tl.arange(0, TILE_N)[None, :]
    tl.store(out + (part * M + rows) * N + columns, sums, own & (columns < N))


@triton.jit(do_not_specialize=["M"])
def add_parts(
    parts: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, SPLIT_K: tl.constexpr, SUMMED: tl.constexpr
) -> None:
    """They are added in a fixed order."""
    places = tl.program_id(0) * SUMMED + tl.arange(0, SUMMED)
    sums = tl.zeros((SUMMED,), tl.float32)
    for part in tl.static_range(SPLIT_K):
        sums += tl.load(parts + part * M * N + places, places < M * N)
    tl.store(c + places, sums, places < M * N)

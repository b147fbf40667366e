"""Element types, as manifests, the C interface and array libraries name them."""

# In the order of `enum tilebook_dtype`.
BY_CODE = (
    *("i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64"),
    *("e4m3", "e8m0", "e2m1x2", "e2m1", "bool", "e5m2"),
)

# PyTorch's names. NumPy and ml_dtypes use the same ones for the types that they have.
LIBRARY_NAMES = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "bool": "bool",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e8m0": "float8_e8m0fnu",
    "e2m1x2": "float4_e2m1fn_x2",
}
_OURS = {theirs: ours for ours, theirs in LIBRARY_NAMES.items()}

REAL_SCALARS = ("f32", "f64")


def dtype_name(dtype: object) -> str | None:
    """A manifest's name for `torch.bfloat16`, `numpy.float32` or an array's `dtype`; None for anything else."""
    if isinstance(dtype, str):
        return None
    return _OURS.get(dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch."))

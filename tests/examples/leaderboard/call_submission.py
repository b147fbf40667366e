"""Calls submissions as their tasks do, on the stand-in runtime, and checks their answers.

call_submission.py BUILD ARCH COMPILER OP:FILE:SHAPE,SHAPE...
"""

import sys
from unittest import mock

import stand_in
import torch

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)


def values(codes, scales):
    codes = torch.stack([codes & 15, codes >> 4], -1).flatten(1).long()
    return torch.cat([E2M1, -E2M1])[codes] * scales.double().repeat_interleave(
        codes.size(1) // scales.size(1), 1
    )


def rounded_to_mxfp4(a):
    groups = a.double().unflatten(1, (-1, 32))
    scales = torch.exp2(torch.floor(torch.log2(groups.abs().amax(-1, keepdim=True) / 3.5)))
    even_first = E2M1[[0, 2, 4, 6, 1, 3, 5, 7]]  # which is where a tie goes
    nearest = ((groups / scales).abs()[..., None] - even_first).abs().argmin(-1)
    return (even_first[nearest] * groups.sign() * scales).flatten(1)


def random_bytes(low, high, *shape):
    return torch.randint(low, high, shape, dtype=torch.uint8)


def places(rows, columns):
    return torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")


class Mxfp4:
    tolerance = 1e-2

    @staticmethod
    def inputs(m, n, k):
        return (
            torch.randn(m, k).bfloat16(),
            random_bytes(0, 256, n, k // 2),
            random_bytes(123, 128, n, k // 32),
        )

    @staticmethod
    def answer(a, b, scales):
        return (rounded_to_mxfp4(a) @ values(b, torch.exp2(scales.double() - 127)).T).bfloat16()

    @staticmethod
    def data(a, b, scales):
        (n, width), groups = b.shape, -(-scales.size(1) // 8) * 8
        r, c = places(n, width)
        shuffled = torch.empty_like(b)
        shuffled.view(-1)[r // 16 * 16 * width + c // 16 * 256 + r % 16 * 16 + c % 16] = b
        r, c = places(*scales.shape)
        padded = torch.full((-(-n // 256) * 256, groups), 255, dtype=torch.uint8)  # with NaNs
        inside = c % 4 * 64 + r % 16 * 4 + c // 4 % 2 * 2 + r // 16 % 2
        padded.view(-1)[r // 32 * 32 * groups + c // 8 * 256 + inside] = scales
        unused = torch.full((n, 2 * width), torch.nan, dtype=torch.bfloat16)
        fp4 = torch.float4_e2m1fn_x2
        return a, unused, b.view(fp4), shuffled.view(fp4), padded.view(torch.float8_e8m0fnu)


class Dual:
    tolerance = 1e-3

    @staticmethod
    def inputs(m, n, k):
        codes = [random_bytes(0, 256, rows, k // 2) for rows in (m, n, n)]
        return *codes, *((torch.rand(rows, k // 16) / 4).to(torch.float8_e4m3fn) for rows in (m, n, n))

    @staticmethod
    def answer(*inputs):
        a, b1, b2 = map(values, inputs[:3], inputs[3:])
        return (torch.nn.functional.silu(a @ b1.T) * (a @ b2.T)).half()

    @staticmethod
    def data(*inputs):
        def batch(matrix):
            return matrix[None].permute(1, 2, 0)

        def blocked(scales):
            rows, columns = scales.shape
            atoms = torch.zeros(1, -(-rows // 128), columns // 4, 32, 4, 4, dtype=torch.uint8).permute(
                3, 4, 1, 5, 2, 0
            )
            r, c = places(rows, columns)
            atoms[r % 32, r % 128 // 32, r // 128, c % 4, c // 4, 0] = scales.view(torch.uint8)
            return atoms.view(scales.dtype)

        codes = [batch(each).view(torch.float4_e2m1fn_x2) for each in inputs[:3]]
        c = torch.full((len(inputs[0]), len(inputs[1])), torch.nan, dtype=torch.float16)
        return *codes, *map(batch, inputs[3:]), *map(blocked, inputs[3:]), batch(c)


TASKS = {"mxfp4_gemm": Mxfp4, "nvfp4_dual_gemm": Dual}


def garbage(size, **options):
    """In place of torch.empty, so that a workspace which is not cleared shows."""
    tensor = torch.zeros(size, **options)
    tensor.view(torch.uint8).fill_(255)
    return tensor


def check(task, submission, shape):
    # The second call has other weights at other addresses, and finds the first one's launch.
    for _ in range(2):
        inputs = task.inputs(*shape)
        data = tuple(tensor.clone() for tensor in task.data(*inputs))
        with mock.patch.object(torch, "empty", garbage):
            got = submission.custom_kernel(data)
        want = task.answer(*inputs)
        torch.testing.assert_close(
            got, want[..., None] if task is Dual else want, rtol=task.tolerance, atol=task.tolerance
        )

    # The same values in another order in memory must not pass for those.
    turned = data[0].transpose(0, 1).contiguous().transpose(0, 1)
    try:
        submission.custom_kernel((turned, *data[1:]))
    except ValueError as error:
        assert "a must be contiguous" in str(error), error
    else:
        raise AssertionError("a column-major A was taken")


def main(build, arch, compiler, *cases):
    torch.manual_seed(0)
    gpu = stand_in.Gpu(build, arch, compiler)
    for op, file, shapes in (case.split(":") for case in cases):
        submission = gpu.load(file)
        for shape in shapes.split(","):
            check(TASKS[op], submission, [int(size) for size in shape.split("x")])
        print(f"{file}: right, from {len(submission.BUILDS)} build(s) in the layout {submission.LAYOUT}")


if __name__ == "__main__":
    main(*sys.argv[1:])

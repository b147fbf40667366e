"""Whole models through `tilebook.transformers.load`, beside the same models in bf16. It needs a GPU.

    python3 tests/bench/model_bench.py [llama] [gpt-oss] [loading] [tuning] [--rows load generate prefill compiled]

The weights are random, in the real models' sizes, and the checkpoints go into TMPDIR. Each model has a process of its
own: the two warm up and compile at the same time, and are then timed in turns. The exit status is 1 if a target is
missed. `--tiny` tries the benchmark itself on any device, and its figures mean nothing.
"""

import argparse
import contextlib
import functools
import json
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tilebook
import tilebook.transformers
import torch
import transformers
from experts_bench import timer
from safetensors.torch import save_file
from tilebook._overlap import overlap_steps

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MODELS = {
    "llama": {  # 3.1 8B
        "model_type": "llama",
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
        "max_position_embeddings": 8192,
    },
    "gpt-oss": {"model_type": "gpt_oss", "num_hidden_layers": 24, "num_local_experts": 32},  # 20b
    "qwen": {"model_type": "qwen3_moe", "num_hidden_layers": 48, "head_dim": 128},  # 30B-A3B
}
TINY = {
    "hidden_size": 128,
    "intermediate_size": 128,
    "moe_intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_local_experts": 8,
    "vocab_size": 256,
}
PROMPT, PREFILL, ROUNDS = 16, 2048, 5
TUNING_LIMIT = 110
SPEED_UPS = {
    "llama": {"generate": 1, "prefill": 1, "compiled": 1.7},
    "gpt-oss": {"prefill": 1, "compiled": 1.5},
}


def random_bytes(low, high, *shape):
    return torch.randint(low, high, shape, dtype=torch.uint8, device=DEVICE)


def nvfp4(name, n, k):
    return {
        f"{name}.weight": random_bytes(0, 256, n, k // 2),
        f"{name}.weight_scale": random_bytes(0x38, 0x40, n, k // 16).view(torch.float8_e4m3fn),
        f"{name}.weight_scale_2": torch.tensor(0.005),
    }


def stored(name, shape, config):
    """A parameter as the published checkpoint has it, with values of about 0.02."""
    if config.model_type == "gpt_oss":
        if name.endswith("_proj"):
            experts, k, n = shape
            blocks = random_bytes(0, 256, experts, n, k // 32, 16)
            return {f"{name}_blocks": blocks, f"{name}_scales": random_bytes(119, 121, experts, n, k // 32)}
    elif name.endswith("_proj.weight"):
        return nvfp4(name.removesuffix(".weight"), *shape)
    elif name.endswith("_proj"):
        module, _, own = name.rpartition(".")
        parts = ("gate_proj", "up_proj") if own == "gate_up_proj" else (own,)
        names = [f"{module}.{expert}.{part}" for expert in range(shape[0]) for part in parts]
        return {
            key: each for one in names for key, each in nvfp4(one, shape[1] // len(parts), shape[2]).items()
        }
    values = torch.empty(shape, dtype=torch.bfloat16, device=DEVICE)
    return {name: values.fill_(1) if "norm" in name else values.normal_(std=0.02)}


def write_checkpoint(folder, settings):
    """A file for each block. Gives their size."""
    config = transformers.AutoConfig.for_model(**settings, eos_token_id=None, pad_token_id=0)
    config.save_pretrained(folder)
    with torch.device("meta"):
        parameters = transformers.AutoModelForCausalLM.from_config(config).state_dict()
    files, index = {}, {}
    for name in parameters:
        files.setdefault("".join(re.findall(r"\d+", name)[:1]) + "-block.safetensors", []).append(name)
    for file, names in files.items():
        tensors = {
            key: each for name in names for key, each in stored(name, parameters[name].shape, config).items()
        }
        save_file(tensors, folder / file)
        index |= dict.fromkeys(tensors, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))
    return sum((folder / file).stat().st_size for file in files)


def seconds(action):
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    start = time.perf_counter()
    action()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


held = {}  # a process's model


def load_fp4(folder, book):
    """Gives the seconds, and the most memory that PyTorch's allocator held."""
    held.clear()
    if DEVICE == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    took = seconds(lambda: held.update(model=tilebook.transformers.load(folder, book, DEVICE)))
    return took, torch.cuda.max_memory_reserved() if DEVICE == "cuda" else 0


def make_bf16(settings):
    config = transformers.AutoConfig.for_model(**settings, eos_token_id=None, pad_token_id=0)
    with torch.device(DEVICE):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    held["model"] = model
    if DEVICE == "cuda" and hasattr(config, "num_local_experts"):
        choose_experts(model)


def overlap_bf16():
    overlap_steps(held["model"])


@torch.no_grad()
def choose_experts(model):
    """`generate` changes `grouped_mm` to `batched_mm` for decoding. Prevents that if it is slower in a graph."""
    x = torch.randn(1, 1, model.config.hidden_size, dtype=torch.bfloat16, device=DEVICE)
    times = {}
    for name in ("batched_mm", "grouped_mm"):
        model.set_experts_implementation(name)
        sample = timer([functools.partial(block.mlp, x) for block in model.model.layers])
        times[name] = statistics.median(sample() for _ in range(ROUNDS))
        report(f"in bf16, a block's experts take {times[name]:.0f} µs for one token with {name}")
    if times["grouped_mm"] < times["batched_mm"]:
        model._optimize_model_for_decode = contextlib.nullcontext


def new_tokens(row, config):
    """A sliding window that fills up would be compiled for again."""
    return 32 if row == "generate" else 64 if getattr(config, "sliding_window", None) else 128


@torch.no_grad()
def time_row(row):
    """Gives the seconds of a prefill, or else those for each new token, the prompt's prefill included."""
    model = held["model"]
    ids = torch.randint(
        1, model.config.vocab_size, (1, PREFILL if row == "prefill" else PROMPT), device=DEVICE
    )
    if row == "prefill":
        return seconds(lambda: model(ids, logits_to_keep=1))
    # With a static cache, `generate` compiles the decoding step and captures it in a CUDA graph.
    options = {"cache_implementation": "static"} if row == "compiled" else {}
    count = new_tokens(row, model.config)
    return seconds(lambda: model.generate(ids, max_new_tokens=count, do_sample=False, **options)) / count


def report(text, met=None):
    print(text + {None: "", True: ": met", False: ": MISSED"}[met], flush=True)
    return met is not False


def report_load(name, size, took, peak):
    text = f"{name:8} load      {size / 1e9:.2f} GB in {took:.1f} s, and at most {peak / size:.2f} times that on the GPU"
    return report(text + "; target 1.2", peak <= 1.2 * size)


def warm_up(rows):
    for row in rows:
        for _ in range(2 if row == "compiled" else 1):
            time_row(row)


def time_in_turns(name, row, ours, theirs, peer, target=None):
    rounds = [[each.submit(time_row, row).result() for each in (ours, theirs)] for _ in range(ROUNDS)]
    fp4, bf16 = map(statistics.median, zip(*rounds))
    if row == "prefill":
        text = f"{1e3 * fp4:.1f} ms, and {1e3 * bf16:.1f} in {peer}"
    else:
        text = f"{1 / fp4:.1f} tokens a second, and {1 / bf16:.1f} in {peer}"
    text = f"{name:8} {row:9} {text}: {bf16 / fp4:.2f} times as fast"
    return report(f"{text}; target {target}", bf16 / fp4 >= target) if target else report(text)


def time_rows(name, rows, ours, theirs):
    met = [time_in_turns(name, row, ours, theirs, "bf16", SPEED_UPS[name].get(row)) for row in rows]
    if "compiled" in rows and DEVICE == "cuda":  # that part of the loader's gain has nothing to do with FP4
        theirs.submit(overlap_bf16).result()
        time_in_turns(name, "compiled", ours, theirs, "bf16 with overlapped steps")
    return all(met)


def compare(name, settings, folder, given):
    spawn = multiprocessing.get_context("spawn")
    rows = [row for row in given.rows if row != "load"]
    with ProcessPoolExecutor(1, spawn) as ours, ProcessPoolExecutor(1, spawn) as theirs:
        warming = [ours.submit(int), theirs.submit(make_bf16, settings), theirs.submit(warm_up, rows)]
        size = write_checkpoint(folder, settings)
        loaded = ours.submit(load_fp4, folder, given.book).result()
        fits = "load" not in given.rows or report_load(name, size, *loaded)
        for each in [*warming, ours.submit(warm_up, rows)]:
            each.result()
        return time_rows(name, rows, ours, theirs) and fits


def loading(settings, folder, given):
    """A model with many small tensors. The first load pays for imports, and for any tuning."""
    rates, met = [], []
    for blocks in (1, 4, 16):
        size = write_checkpoint(folder, settings | {"num_hidden_layers": blocks})
        took, peak = load_fp4(folder, given.book)
        held.clear()
        if blocks > 1:
            rates.append(took / blocks)
            met.append(report_load(f"qwen/{blocks}", size, took, peak))
    text = f"qwen     load      a block of 16 takes {rates[1] / rates[0]:.2f} times as long as one of 4; target 1.2"
    return all([*met, report(text, rates[1] <= 1.2 * rates[0])])


def tuning(settings, folder, given):
    """One block has all the shapes. A full sweep then measures the rest, and times the winners beside its own."""
    write_checkpoint(folder, settings | {"num_hidden_layers": 1})
    os.environ["TILEBOOK_CACHE"] = str(folder / "cache")
    options = {"shapes": folder, "quiet": True, **({"m": 1, "budget": 1} if given.tiny else {})}
    book = given.book or folder / "book.db"
    took = seconds(lambda: tilebook.sweep(db=book, time_limit=TUNING_LIMIT, **options))
    in_time = report(f"llama    tuning    {took:.0f} s from an empty compile cache; target 120", took <= 120)
    quick = tilebook.winners(book)
    tilebook.sweep(db=book, **options)
    best = {row["shape"]: row["time_us"] for row in tilebook.winners(book)}
    ratios = [
        row["time_us"] / best[row["shape"]]
        for winner in quick
        for row in tilebook.results(book, shape=winner["shape"], family=winner["family"], latest=1)
        if row["params"] == winner["params"]
    ]
    text = (
        f"{statistics.geometric_mean(ratios):.3f} times a full sweep's times, and {max(ratios):.3f} at worst"
    )
    return report(f"llama    winners   {text}; target 1.03", max(ratios) <= 1.03) and in_time


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts, rows = ("llama", "gpt-oss", "loading", "tuning"), ("load", "generate", "prefill", "compiled")
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows, help="of llama and gpt-oss")
    parser.add_argument("--book", help="as `load` takes it; for tuning, a new one to keep the results in")
    parser.add_argument("--tiny", action="store_true")
    given = parser.parse_args()
    if DEVICE == "cpu" and not given.tiny:
        parser.error("there is no GPU")
    name = torch.cuda.get_device_name() if DEVICE == "cuda" else "a CPU"
    print(f"{name}, PyTorch {torch.__version__}, Transformers {transformers.__version__}", flush=True)
    met = []
    for part in given.parts:
        settings = MODELS[{"loading": "qwen", "tuning": "llama"}.get(part, part)] | (
            TINY if given.tiny else {}
        )
        with tempfile.TemporaryDirectory() as folder:
            if part in SPEED_UPS:
                met.append(compare(part, settings, Path(folder), given))
            else:
                met.append((loading if part == "loading" else tuning)(settings, Path(folder), given))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())

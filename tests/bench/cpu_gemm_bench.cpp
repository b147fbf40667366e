// The CPU winners of three ops beside OpenBLAS sgemm. docs/performance.md has the method.
//
// Usage: cpu_gemm_bench [BOOK [OP]]. Exits with 1 if a target is missed.
#include <cblas.h>
#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <random>
#include <thread>
#include <tilebook/error.hpp>
#include <tilebook/formats.hpp>

#include "db/store/store.hpp"
#include "runner/launch/memory.hpp"
#include "runner/launch/program.hpp"
#include "runner/process/system.hpp"

namespace tilebook {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Call = std::function<void()>;

constexpr int kRounds = 15;

struct Case {
  const char* op;
  const char* shape;
  double target;  // the least ratio of sgemm's time to the winner's
};

// With many rows the linear ops do sgemm's own arithmetic, so there they can only match it.
constexpr Case kCases[] = {{"mxfp4_gemm", "4x2880x512", 15},      {"mxfp4_gemm", "16x2112x7168", 4},
                           {"mxfp4_gemm", "256x3072x1536", 1.5},  {"mxfp4_linear", "1x4096x4096", 4},
                           {"mxfp4_linear", "16x2112x7168", 1.5}, {"mxfp4_linear", "256x3072x1536", 0.9},
                           {"nvfp4_linear", "1x4096x4096", 4},    {"nvfp4_linear", "16x2112x7168", 1.5},
                           {"nvfp4_linear", "256x3072x1536", 0.9}};

// Normal values, their MXFP4 form, and what that stands for.
struct Operand {
  std::vector<u16> bf16;
  std::vector<u8> codes, scales;
  std::vector<float> unpacked;

  Operand(i64 count, unsigned seed) : bf16(count), codes(count / 2), scales(count / 32), unpacked(count) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal;
    for (u16& value : bf16) value = float_to_bf16(normal(random));
    for (i64 i = 0; i < count / 32; ++i) scales[i] = mxfp4_quantize(&bf16[i * 32], &codes[i * 16]);
    for (i64 i = 0; i < count; ++i) {
      unpacked[i] = e2m1_to_float(e2m1_at(codes.data(), i)) * e8m0_to_float(scales[i / 32]);
    }
  }

  // Activations that the op does not quantize.
  void keep_bf16() { std::ranges::transform(bf16, unpacked.begin(), bf16_to_float); }

  // The same values in NVFP4: these powers of two are all within E4M3's range.
  void use_e4m3_scales() {
    std::vector<u8> halves;
    for (const u8 scale : scales) halves.insert(halves.end(), 2, float_to_e4m3(e8m0_to_float(scale)));
    scales = std::move(halves);
  }
};

// Copies of a call's inputs: so many that four last-level caches are read before any comes round again.
class Rotation {
 public:
  Rotation(Device& device, const std::vector<std::span<const std::byte>>& inputs) {
    for (const auto& input : inputs) {
      offsets_.push_back(stride_);
      stride_ += ceil_div<std::size_t>(input.size(), 256) * 256;
    }
    const std::size_t copies = ceil_div<std::size_t>(4 * device.info().target[Limit::cache], stride_) + 1;
    memory_ = Memory(device, copies * stride_);
    for (std::size_t copy = 0; copy < copies; ++copy, advance()) {
      for (std::size_t i = 0; i < inputs.size(); ++i) std::ranges::copy(inputs[i], input(i));
    }
  }

  void advance() { start_ = (start_ + stride_) % memory_.size(); }
  std::byte* input(std::size_t index) const { return memory_.data() + start_ + offsets_[index]; }

 private:
  std::vector<std::size_t> offsets_;
  std::size_t stride_ = 0;
  std::size_t start_ = 0;
  Memory memory_;
};

// Zeroed memory for every buffer that some recipes name.
class Buffers {
 public:
  Buffers(Device& device, Shape shape) : device_(&device), shape_(std::move(shape)) {}

  std::vector<void*> bind(const Recipe& recipe) {
    std::vector<void*> pointers;
    for (const Buffer& buffer : recipe.buffers) {
      const auto [place, added] = memory_.try_emplace(buffer.name, *device_, buffer.bytes(shape_));
      if (added) std::memset(place->second.data(), 0, place->second.size());
      pointers.push_back(place->second.data());
    }
    return pointers;
  }

  std::span<std::byte> operator[](const std::string& name) const {
    return {memory_.at(name).data(), memory_.at(name).size()};
  }

 private:
  Device* device_;
  Shape shape_;
  std::map<std::string, Memory> memory_;
};

// Gives each OpenBLAS thread a CPU while it lives. Left alone, they often wake on one CPU and run at half
// speed.
class PinnedBlas {
 public:
  PinnedBlas() {
    sched_getaffinity(0, sizeof allowed_, &allowed_);
    for (int cpu = 0, thread = 0; cpu < CPU_SETSIZE && thread < openblas_get_num_threads(); ++cpu) {
      if (!CPU_ISSET(cpu, &allowed_)) continue;
      cpu_set_t one{};
      CPU_SET(cpu, &one);
      openblas_setaffinity(thread++, sizeof one, &one);
    }
  }
  PinnedBlas(const PinnedBlas&) = delete;
  PinnedBlas& operator=(const PinnedBlas&) = delete;
  ~PinnedBlas() { sched_setaffinity(0, sizeof allowed_, &allowed_); }

 private:
  cpu_set_t allowed_{};
};

// One side's turn: the other's threads stop spinning, this one's wake up, and five calls are timed.
void take_turn(const Call& call, std::vector<float>& samples) {
  std::this_thread::sleep_for(200ms);
  for (const auto start = Clock::now(); Clock::now() - start < 20ms;) call();
  for (int i = 0; i < 5; ++i) {
    const auto start = Clock::now();
    call();
    samples.push_back(std::chrono::duration<float, std::micro>(Clock::now() - start).count());
  }
}

Finalist tune(const Device& device, const std::string& book, const std::string& op,
              const std::string& shape) {
  const auto tuner = std::filesystem::canonical("/proc/self/exe").replace_filename("tuner");
  const CommandResult sweep =
      run_command({tuner, "sweep", "--op", op, "--shape", shape, "--device", "cpu", "--db", book});
  if (sweep.status != 0) throw Error("the sweep failed: " + sweep.output);
  std::vector<Finalist> winners =
      Store(book, Store::Mode::read).shortlists({.op = op, .shape = shape, .device = device.info().name});
  std::erase_if(winners, [](const Finalist& finalist) { return !finalist.winner; });
  if (winners.empty()) throw Error(book + " has no winner for " + shape);
  return std::ranges::min(winners, {}, [](const Finalist& one) { return one.measurement.timing.median; });
}

void expect_close(std::span<const std::byte> got, const std::vector<float>& want, Tolerance tolerance) {
  for (std::size_t i = 0; i < want.size(); ++i) {
    const float value = bf16_to_float(reinterpret_cast<const u16*>(got.data())[i]);
    if (!(std::abs(value - want[i]) <= tolerance.atol + tolerance.rtol * std::abs(want[i]))) {
      throw Error(fmt::format("element {} is {}, but OpenBLAS has {}", i, value, want[i]));
    }
  }
}

bool compare(Device& device, const std::string& book, const Case& which) {
  const auto [name, text, target] = which;
  const std::string op = name;
  Finalist winner = tune(device, book, op, text);
  const Shape shape = parse_shape(text);
  const i64 m = shape[0], n = shape[1], k = shape[2];
  const bool linear = op.ends_with("_linear");
  Operand a(m * k, 1), b(n * k, 2);
  if (linear) a.keep_bf16();
  if (op == "nvfp4_linear") b.use_e4m3_scales();

  Store(book, Store::Mode::read).load(winner);
  const Program packer(device, winner.packer.image);
  const Program program(device, winner.program.image);
  Buffers buffers(device, shape);
  const std::vector<void*> packer_pointers = buffers.bind(packer.recipe());
  std::vector<void*> pointers = buffers.bind(program.recipe());
  std::ranges::copy(std::as_bytes(std::span(a.bf16)), buffers["a"].begin());
  std::ranges::copy(std::as_bytes(std::span(b.codes)), buffers["b"].begin());
  std::ranges::copy(std::as_bytes(std::span(b.scales)), buffers["b_scale"].begin());
  if (linear) std::fill_n(reinterpret_cast<float*>(buffers["row_scale"].data()), n, 1.0F);
  packer.launch(shape, packer_pointers, nullptr);

  std::vector<std::size_t> slots;
  std::vector<std::span<const std::byte>> inputs;
  for (std::size_t i = 0; i < pointers.size(); ++i) {
    if (!program.recipe().buffers[i].is_read()) continue;
    slots.push_back(i);
    inputs.emplace_back(buffers[program.recipe().buffers[i].name]);
  }
  Rotation packed(device, inputs);
  const Call ours = [&] {
    packed.advance();
    for (std::size_t i = 0; i < slots.size(); ++i) pointers[slots[i]] = packed.input(i);
    program.launch(shape, pointers, nullptr);
  };

  Rotation unpacked(device, {std::as_bytes(std::span(a.unpacked)), std::as_bytes(std::span(b.unpacked))});
  std::vector<float> c(m * n);
  const Call blas = [&] {
    unpacked.advance();
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, m, n, k, 1,
                reinterpret_cast<float*>(unpacked.input(0)), k, reinterpret_cast<float*>(unpacked.input(1)),
                k, 0, c.data(), n);
  };

  std::vector<float> our_samples, blas_samples;
  for (int round = 0; round < kRounds; ++round) {
    take_turn(ours, our_samples);
    const PinnedBlas pinned;
    take_turn(blas, blas_samples);
  }
  expect_close(buffers["c"], c, winner.tolerance);

  const double our_us = summarize(our_samples).median;
  const double blas_us = summarize(blas_samples).median;
  const bool met = blas_us >= target * our_us;
  fmt::print("{:<12} {:<14} {:>10.1f} {:>10.1f} {:>6.2f} {:>6} {:<6} {}\n", op, text, our_us, blas_us,
             blas_us / our_us, target, met ? "met" : "MISSED", winner.measurement.name());
  return met;
}

}  // namespace
}  // namespace tilebook

int main(int argc, char** argv) try {
  const auto device = tilebook::open_device("cpu");
  openblas_set_num_threads(static_cast<int>(device->info().target[tilebook::Limit::threads]));
  fmt::print("{}\n{}\nOpenBLAS kernel: {}, threads: {}\n", device->info().name, openblas_get_config(),
             openblas_get_corename(), openblas_get_num_threads());
  fmt::print("{:<12} {:<14} {:>10} {:>10} {:>6} {:>6}\n", "op", "shape", "winner us", "sgemm us", "ratio",
             "target");
  bool met = true;
  int count = 0;
  for (const tilebook::Case& which : tilebook::kCases) {
    if (argc > 2 && std::string_view(argv[2]) != which.op) continue;
    met = tilebook::compare(*device, argc > 1 ? argv[1] : "cpu_gemm_bench.db", which) && met;
    ++count;
  }
  if (count == 0) throw tilebook::Error(fmt::format("there is no case for the op '{}'", argv[2]));
  return met ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "cpu_gemm_bench: {}\n", error.what());
  return 2;
}

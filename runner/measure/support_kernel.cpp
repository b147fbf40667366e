#include "runner/measure/support_kernel.hpp"

#include <bit>
#include <tilebook/error.hpp>
#include <utility>

#include "variants/space/registry.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kReports = 4 * kMaxBuffers;
constexpr std::size_t kChunk = 16;

}  // namespace

Routine SupportKernel::routine() {
  // The recipe's dimensions carry the kernel's scalar arguments.
  Recipe recipe{.dims = {"task", "count", "type", "p", "q", "r"}, .buffers = {{"x"}, {"y"}, {"report"}}};
  std::vector<std::string> names = recipe.dims;
  names.insert(names.end(), kLimitNames.begin(), kLimitNames.end());
  Step step{.name = "tilebook::support::tb_support"};
  step.grid[0] = Expr::parse(
      "min(ceil_div(count, 1024), 16 * sms) if max_block else min(ceil_div(count, 32768), threads)",
      Expr::scope_of(names));
  step.block[0] = Expr::parse("256 if max_block else 1", Expr::scope_of(names));
  for (std::size_t i = 0; i < recipe.dims.size(); ++i)
    step.args.push_back({Arg::Kind::integer, i == 0 || i == 2 ? DType::i32 : DType::i64, Expr::slot(i)});
  for (std::int64_t i = 0; i < 3; ++i) step.args.push_back({.kind = Arg::Kind::buffer, .value = i});
  recipe.steps = {step};
  return {builtin_kernels() / "include/tilebook/support.hpp", recipe};
}

SupportKernel::SupportKernel(Device& device, const ProgramImage& image, int version, bool equal_nan)
    : device_(device),
      program_(device, image),
      reports_(device, (kReports + 1) * sizeof(Report)),
      version_(version),
      equal_nan_(equal_nan) {
  device_.fill(reports_.data(), 0, reports_.size(), device_.stream());
}

void SupportKernel::run(Task task, std::size_t count, DType type, std::array<std::int64_t, 3> more,
                        std::byte* x, std::byte* y) {
  constexpr int kFirstVersion[] = {1, 1, 1, 1, 1, 1, 1};  // by task
  static_assert(std::size(kFirstVersion) == static_cast<int>(Task::decode) + 1);
  if (version_ < kFirstVersion[static_cast<int>(task)])
    throw Error("the book's checks are older than this Tilebook's; sweep the shape from source");
  const bool check = task != Task::fill && task != Task::read && task != Task::decode;
  const std::array<std::int64_t, 6> scalars = {static_cast<int>(task),
                                               static_cast<std::int64_t>(count),
                                               static_cast<int>(type),
                                               more[0],
                                               more[1],
                                               more[2]};
  const std::array<void*, 3> buffers = {
      x, y, reports_.data() + (check ? queued_.size() : kReports) * sizeof(Report)};
  if (check) queued_.push_back({false, 1, 0});
  program_.launch(scalars, buffers, device_.stream());
}

void SupportKernel::fill(const Region& region, DType type, Fill fill, std::uint64_t seed) {
  const int bytes = dtype_bits(type) / 8;
  run(Task::fill, region.bytes / bytes, type,
      {static_cast<int>(fill), static_cast<std::int64_t>(seed), bytes}, region.data(), nullptr);
}

void SupportKernel::read(const Memory& zeros) {
  run(Task::read, zeros.size() / kChunk, DType::u8, {1}, zeros.data(), nullptr);
}

void SupportKernel::compare(const Region& got, const Region& want, DType type, Tolerance tolerance) {
  run(Task::compare, got.bytes * 8 / dtype_bits(type), type,
      {std::bit_cast<std::int64_t>(tolerance.rtol), std::bit_cast<std::int64_t>(tolerance.atol),
       equal_nan_ ? 1 : 0},
      got.data(), want.data());
}

void SupportKernel::differ(const Region& a, const Region& b) {
  const std::size_t whole = a.bytes / kChunk * kChunk;
  run(Task::differ, whole / kChunk, DType::u8, {}, a.data(), b.data());
  queued_.back().unit = kChunk;
  if (whole == a.bytes) return;
  run(Task::compare, a.bytes - whole, DType::u8, {}, a.data() + whole, b.data() + whole);
  queued_.back() = {true, 1, whole};
}

void SupportKernel::guards(const Region& region, std::uint8_t pattern) {
  run(Task::guard, region.size() - region.bytes, DType::u8,
      {pattern, Region::kGuard, static_cast<std::int64_t>(region.bytes)}, region.start, nullptr);
}

void SupportKernel::checksum(const Region& region) {
  run(Task::checksum, region.size() / kChunk, DType::u8, {}, region.start, nullptr);
}

std::vector<SupportKernel::Report> SupportKernel::collect() {
  const std::vector<Queued> queued = std::exchange(queued_, {});
  std::vector<Report> parts(queued.size());
  if (parts.empty()) return parts;
  device_.download(parts.data(), reports_.data(), parts.size() * sizeof(Report));
  device_.fill(reports_.data(), 0, parts.size() * sizeof(Report), device_.stream());
  std::vector<Report> reports;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!queued[i].continues) reports.emplace_back();
    if (reports.back().count == 0)
      reports.back() = {parts[i].count, ~parts[i].first * queued[i].unit + queued[i].offset};
  }
  return reports;
}

std::array<double, 2> SupportKernel::values(const Region& a, const Region& b, DType type,
                                            std::uint64_t index) {
  std::array<double, 2> found{};
  run(Task::decode, 2, type, {static_cast<std::int64_t>(index)}, a.data(), b.data());
  device_.download(found.data(), reports_.data() + kReports * sizeof(Report), sizeof found);
  return found;
}

}  // namespace tilebook

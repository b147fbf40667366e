#include "runner/measure/verifier.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

using Use = Buffer::Use;

// The byte that fills a buffer's guards, and its inside if the kernel is to write that. Any one value is
// neutral to some operation, as NaN is to a maximum, so launches take turns: NaN or -1, a huge value, and the
// least.
std::uint8_t poison(DType type, std::size_t turn) {
  constexpr std::uint8_t kFloat[] = {0xFF, 0x7B, 0xFB};
  constexpr std::uint8_t kSigned[] = {0xFF, 0x7F, 0x80};
  constexpr std::uint8_t kUnsigned[] = {0xFF, 0x7F, 0x00};
  if (dtype_name(type).starts_with('i')) return kSigned[turn % 3];
  return is_integer(type) || type == DType::e8m0 ? kUnsigned[turn % 3] : kFloat[turn % 3];
}

// Launches of one variant in one set of buffers.
class Verifier {
 public:
  Verifier(TestVectors& vectors, const Program& program, const Trial& trial, std::size_t skew)
      : vectors_(vectors),
        device_(vectors.device()),
        support_(vectors.support()),
        program_(program),
        trial_(trial),
        buffers_(program.recipe().buffers),
        shape_(vectors.problem().shape),
        skew_(skew),
        guards_(buffers_.size()) {
    use(vectors.cases().front());
  }

  // A case's strides decide the sizes of the regions. The workspaces stay where they are.
  void use(const TestVectors::Case& inputs) {
    case_ = &inputs;
    results_ = regions_ = vectors_.working_set(program_.recipe(), trial_.layout, inputs, skew_);
  }

  // With no poison, a workspace holds what the last launch left: a kernel must not take that for its own
  // work.
  void set_up(const TestVectors::Case& inputs, std::size_t turn, bool poison_workspaces) {
    use(inputs);
    std::vector<std::span<std::byte>> allowed;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const Region& region = regions_[i];
      allowed.emplace_back(region.data(), region.bytes);
      if (buffers_[i].use == Use::workspace && !poison_workspaces) continue;
      guards_[i] = poison(buffers_[i].dtype, turn);
      buffers_[i].is_read() ? vectors_.copy_with_guards(region, original(inputs, i), guards_[i])
                            : device_.fill(region.start, guards_[i], region.size(), device_.stream());
    }
    device_.begin_check(allowed, (vectors_.problem().method.seed << 8) + turn);
  }

  void launch(Stream stream) const { program_.launch(vectors_.call(*case_, pointers_to(regions_)), stream); }

  // What is wrong after a launch; empty if nothing.
  std::string inspect(const TestVectors::Case& inputs, Outcome& outcome) {
    if (std::string fault = gather_results(); !fault.empty()) {
      outcome.tainted = true;
      return fault;
    }
    std::vector<std::function<std::string(const SupportKernel::Report&)>> explanations;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      support_.guards(regions_[i], guards_[i]);
      explanations.emplace_back([this, i](const auto& report) { return trespass(i, report.first); });
      if (buffers_[i].use != Use::input) continue;
      support_.differ(regions_[i], original(inputs, i));
      explanations.emplace_back([this, i](const auto& report) {
        return fmt::format("changed the input {}, near byte {}", buffers_[i].name, report.first);
      });
    }
    const std::size_t stray_writes = explanations.size();
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (!trial_.verified || !inputs.expected.contains(buffers_[i].name)) continue;
      support_.compare(results_[i], inputs.expected.at(buffers_[i].name), buffers_[i].dtype, tolerance_of(i));
      explanations.emplace_back(
          [this, i, &inputs](const auto& report) { return mismatch(inputs, i, report); });
    }
    const std::vector<SupportKernel::Report> reports = support_.collect();
    for (std::size_t check = 0; check < reports.size(); ++check) {
      if (reports[check].count == 0) continue;
      outcome.tainted = check < stray_writes;
      return explanations[check](reports[check]);
    }
    return {};
  }

  void keep_results() {
    for_each_result([&](const Region& result, const Region& spare) {
      device_.copy(spare.data(), result.data(), result.bytes, device_.stream());
    });
  }

  bool results_repeat() {
    for_each_result([&](const Region& result, const Region& spare) { support_.differ(result, spare); });
    return std::ranges::all_of(support_.collect(),
                               [](const SupportKernel::Report& report) { return report.count == 0; });
  }

  std::vector<std::string> results() {
    std::vector<std::string> all;
    for_each_result(
        [&](const Region& result, const Region& /*spare*/) { all.push_back(vectors_.download(result)); });
    return all;
  }

 private:
  Tolerance tolerance_of(std::size_t i) const {
    const Tolerance own = vectors_.tolerance_of(buffers_[i].name).value_or(trial_.tolerance);
    if (!trial_.baseline) return own;
    return {std::max(own.rtol, trial_.tolerance.rtol), std::max(own.atol, trial_.tolerance.atol)};
  }

  // Makes a dense copy of each result that is not dense. The bytes between its rows are someone else's.
  std::string gather_results() {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const auto found = case_->spreads.find(buffers_[i].name);
      if (found == case_->spreads.end() || !buffers_[i].is_result()) continue;
      const auto& [name, spread] = *found;
      const std::string rows = vectors_.download(regions_[i]);
      const std::string dense = spread.gather(rows);
      const std::string clean =
          spread.scatter(dense, buffers_[i].is_read() ? TestVectors::kBetweenRows : guards_[i]);
      if (rows != clean)
        return fmt::format("wrote between the rows of {}, at byte {}", name,
                           std::ranges::mismatch(rows, clean).in1 - rows.begin());
      results_[i] = vectors_.spare("dense " + name, dense.size());
      device_.upload(results_[i].data(), dense.data(), dense.size());
    }
    return {};
  }

  const Region& original(const TestVectors::Case& inputs, std::size_t i) const {
    return TestVectors::original(inputs, trial_.layout, buffers_[i].name);
  }

  void for_each_result(const std::function<void(const Region&, const Region&)>& action) {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].is_result()) action(results_[i], vectors_.spare(buffers_[i].name, results_[i].bytes));
    }
  }

  std::string trespass(std::size_t i, std::uint64_t first) const {
    const auto at = static_cast<std::int64_t>(first - Region::kGuard);
    return at < 0 ? fmt::format("wrote {} bytes before the start of {}", -at, buffers_[i].name)
                  : fmt::format("wrote past the end of {}, at byte {} of {}", buffers_[i].name, at,
                                regions_[i].bytes);
  }

  std::string mismatch(const TestVectors::Case& inputs, std::size_t i, const SupportKernel::Report& report) {
    const Buffer& buffer = buffers_[i];
    std::vector<std::string> index(buffer.shape.size());
    std::uint64_t rest = report.first;
    for (std::size_t dim = index.size(); dim-- > 0;) {
      const auto extent = static_cast<std::uint64_t>(buffer.shape[dim].evaluate(shape_));
      index[dim] = std::to_string(rest % extent);
      rest /= extent;
    }
    const auto [got, want] =
        support_.values(results_[i], inputs.expected.at(buffer.name), buffer.dtype, report.first);
    return fmt::format("{}[{}] is {:.9g}, not {:.9g}; {} of {} elements are out of tolerance", buffer.name,
                       join(index, ", "), got, want, report.count, buffer.elements(shape_));
  }

  TestVectors& vectors_;
  Device& device_;
  SupportKernel& support_;
  const Program& program_;
  const Trial& trial_;
  const std::vector<Buffer>& buffers_;
  const Shape& shape_;
  std::size_t skew_;
  const TestVectors::Case* case_ = nullptr;
  std::vector<Region> regions_;
  std::vector<Region> results_;  // the same, with a dense copy in place of a result that is not dense
  std::vector<std::uint8_t> guards_;
};

}  // namespace

Outcome verify(TestVectors& vectors, const Program& program, const Trial& trial,
               const std::function<void()>& before_launch) {
  Outcome outcome{.resources = program.resources(vectors.problem().shape)};
  const std::span all(vectors.cases());
  const std::span cases = all.first(std::ranges::count(all, false, &TestVectors::Case::final_only));
  std::size_t launches = 0;
  const auto passes = [&](Verifier& verifier, const TestVectors::Case& inputs, const char* manner) {
    ++launches;
    const std::string fault = verifier.inspect(inputs, outcome);
    if (fault.empty()) return true;
    outcome.status = Status::wrong;
    outcome.message =
        fmt::format("{} (launch {}, {} inputs{}{})", fault, launches, inputs.name, inputs.departures, manner);
    return false;
  };

  Verifier plain(vectors, program, trial, 0);
  const bool given = !vectors.problem().given.empty();
  while (launches < (given ? 1 : cases.size() + 1)) {
    const TestVectors::Case& inputs = cases[launches % cases.size()];
    before_launch();
    plain.set_up(inputs, launches, launches < cases.size());
    plain.launch(vectors.device().stream());
    if (!passes(plain, inputs, "")) return outcome;
    if (launches == 1) plain.keep_results();
  }
  outcome.message = vectors.device().remarks();
  outcome.reproducible = plain.results_repeat();
  if (given) outcome.tensors = plain.results();
  if (!trial.thorough) return outcome;

  for (const TestVectors::Case& inputs : all.subspan(cases.size())) {
    before_launch();
    plain.set_up(inputs, launches, true);
    plain.launch(vectors.device().stream());
    if (!passes(plain, inputs, "")) return outcome;
  }

  // As a program may launch it. A graph keeps its scalars and strides. The workspaces have not had the third
  // poison yet.
  Verifier skewed(vectors, program, trial, kTensorAlignment);
  const std::unique_ptr<Batch> graph = vectors.device().record([&](Stream stream) { skewed.launch(stream); });
  const char* manner = vectors.device().info().target.backend == "cpu"
                           ? ", tensors aligned to only 16 bytes"
                           : ", in a graph, tensors aligned to only 16 bytes";
  for (const bool first : {true, false}) {
    const TestVectors::Case& inputs = first && cases.back().departures.empty() ? cases.back() : cases.front();
    before_launch();
    skewed.set_up(inputs, first ? 2 : 0, first);
    graph->run_us();
    if (!passes(skewed, inputs, manner)) break;
  }
  return outcome;
}

}  // namespace tilebook

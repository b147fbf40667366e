#include "runner/measure/verifier.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

using Use = Buffer::Use;

class Verifier {
 public:
  Verifier(Workbench& bench, const Program& program, const Trial& trial)
      : bench_(bench),
        device_(bench.device()),
        support_(bench.support()),
        program_(program),
        trial_(trial),
        buffers_(program.recipe().buffers),
        shape_(bench.problem().shape),
        regions_(bench.working_set(program.recipe(), trial.layout)) {}

  // With no poison, a workspace holds what the last launch left: a kernel must not take that for its own
  // work.
  void launch(const Workbench::Case& inputs, std::uint8_t poison, bool poison_workspaces) {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const Region& region = regions_[i];
      if (buffers_[i].is_read()) {
        device_.copy(region.start, original(inputs, i).start, region.size(), device_.stream());
      } else if (region.bytes > 0 && (poison_workspaces || buffers_[i].use != Use::workspace)) {
        device_.fill(region.data(), poison, region.bytes, device_.stream());
      }
    }
    std::vector<std::span<std::byte>> allowed;
    allowed.reserve(regions_.size());
    for (const Region& region : regions_) allowed.emplace_back(region.data(), region.bytes);
    device_.begin_check(allowed, (bench_.problem().method.seed << 8) + launches_++);
    program_.launch(shape_, pointers_to(regions_), device_.stream());
  }

  // What is wrong after that launch; empty if nothing.
  std::string inspect(const Workbench::Case& inputs, Outcome& outcome) {
    std::vector<std::size_t> compared;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      buffers_[i].use == Use::input ? support_.differ(regions_[i], original(inputs, i))
                                    : support_.guards(regions_[i]);
      if (trial_.verified && inputs.expected.contains(buffers_[i].name)) compared.push_back(i);
    }
    for (const std::size_t i : compared)
      support_.compare(regions_[i], inputs.expected.at(buffers_[i].name), buffers_[i].dtype,
                       trial_.tolerance);
    const std::vector<Support::Report> reports = support_.collect();

    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (reports[i].count == 0) continue;
      outcome.tainted = true;
      return trespass(i, reports[i].first);
    }
    for (std::size_t j = 0; j < compared.size(); ++j) {
      if (const Support::Report& report = reports[buffers_.size() + j]; report.count != 0)
        return mismatch(inputs, compared[j], report);
    }
    return {};
  }

  void keep_results() {
    for_each_result([&](const Region& result, const Region& spare) {
      device_.copy(spare.start, result.start, result.size(), device_.stream());
    });
  }

  bool results_repeat() {
    for_each_result([&](const Region& result, const Region& spare) { support_.differ(result, spare); });
    return std::ranges::all_of(support_.collect(),
                               [](const Support::Report& report) { return report.count == 0; });
  }

  std::vector<std::string> results() {
    std::vector<std::string> all;
    for_each_result([&](const Region& result, const Region& /*spare*/) {
      device_.download(all.emplace_back(result.bytes, '\0').data(), result.data(), result.bytes);
    });
    return all;
  }

 private:
  const Region& original(const Workbench::Case& inputs, std::size_t i) const {
    return Workbench::original(inputs, trial_.layout, buffers_[i].name);
  }

  void for_each_result(const std::function<void(const Region&, const Region&)>& action) {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].is_result()) action(regions_[i], bench_.spare(buffers_[i].name, regions_[i].bytes));
    }
  }

  std::string trespass(std::size_t i, std::uint64_t first) const {
    const std::int64_t at =
        static_cast<std::int64_t>(buffers_[i].use == Use::input ? first * 16 : first) - Region::kGuard;
    const auto size = static_cast<std::int64_t>(regions_[i].bytes);
    if (at < 0) return fmt::format("wrote {} bytes before the start of {}", -at, buffers_[i].name);
    if (at >= size)
      return fmt::format("wrote past the end of {}, at byte {} of {}", buffers_[i].name, at, size);
    return fmt::format("changed the input {}, near byte {}", buffers_[i].name, at);
  }

  std::string mismatch(const Workbench::Case& inputs, std::size_t i, const Support::Report& report) {
    const Buffer& buffer = buffers_[i];
    std::vector<std::string> index(buffer.shape.size());
    std::uint64_t rest = report.first;
    for (std::size_t dim = index.size(); dim-- > 0;) {
      const auto extent = static_cast<std::uint64_t>(buffer.shape[dim].evaluate(shape_));
      index[dim] = std::to_string(rest % extent);
      rest /= extent;
    }
    const auto [got, want] =
        support_.values(regions_[i], inputs.expected.at(buffer.name), buffer.dtype, report.first);
    return fmt::format("{}[{}] is {:.9g}, not {:.9g}; {} of {} elements are out of tolerance", buffer.name,
                       join(index, ", "), got, want, report.count, buffer.elements(shape_));
  }

  Workbench& bench_;
  Device& device_;
  Support& support_;
  const Program& program_;
  const Trial& trial_;
  const std::vector<Buffer>& buffers_;
  const Shape& shape_;
  std::vector<Region> regions_;
  std::uint64_t launches_ = 0;
};

}  // namespace

Outcome verify(Workbench& bench, const Program& program, const Trial& trial,
               const std::function<void()>& before_launch) {
  Verifier verifier(bench, program, trial);
  Outcome outcome{.resources = program.resources(bench.problem().shape)};
  const std::vector<Workbench::Case>& cases = bench.cases();
  const bool given = !bench.problem().given.empty();
  const std::size_t launches = given ? 1 : cases.size() + 1;
  for (std::size_t launch = 0; launch < launches; ++launch) {
    const Workbench::Case& inputs = cases[launch % cases.size()];
    before_launch();
    // All ones are NaN in every float type. The second pattern is for integers, whose right answer that could
    // be.
    verifier.launch(inputs, launch % 2 == 0 ? 0xFF : 0x7F, launch < cases.size());
    if (const std::string fault = verifier.inspect(inputs, outcome); !fault.empty()) {
      outcome.status = Status::wrong;
      outcome.message = fmt::format("{} (launch {}, {} inputs)", fault, launch + 1, inputs.name);
      return outcome;
    }
    if (launch == 0) verifier.keep_results();
  }
  outcome.message = bench.device().remarks();
  outcome.reproducible = verifier.results_repeat();
  if (given) outcome.tensors = verifier.results();
  return outcome;
}

}  // namespace tilebook

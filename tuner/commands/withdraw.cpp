#include <fmt/core.h>

#include <algorithm>

#include "db/store/store.hpp"
#include "tuner/commands/command.hpp"
#include "variants/core/text.hpp"
#include "variants/core/traits.hpp"

namespace tilebook {
namespace {

// The axes may be given in any order, and the source that would put them in order may be gone.
VariantName in_any_order(const VariantName& name) {
  std::vector<std::string_view> settings = split(name.params, ',');
  std::ranges::transform(settings, settings.begin(), trim);
  std::ranges::sort(settings);
  return {name.family, join(settings, ",")};
}

int run(const Arguments& arguments) {
  const std::vector<std::string> families = arguments.all("family");
  std::vector<VariantName> variants;
  for (const std::string& text : arguments.all("variant"))
    variants.push_back(in_any_order(VariantName::parse(text)));
  if (families.empty() && variants.empty()) throw Error("say what to withdraw, with --family or --variant");
  const auto is_named = [&](const Measurement& result) {
    return std::ranges::count(families, result.variant.family) +
               std::ranges::count(variants, in_any_order(result.variant)) >
           0;
  };

  // The book is only read until it is known to have something to withdraw.
  std::vector<std::pair<Workload, std::vector<Measurement>>> found;
  {
    Store book(book_path(arguments), Store::Mode::read);
    for (const Workload& workload : book.workloads(Store::Having::anything)) {
      if (workload.op != arguments.text("op", workload.op) ||
          workload.device != arguments.text("device", workload.device))
        continue;
      // Every program that was ever a finalist, so that no merge can bring an older one back.
      std::vector<Measurement> results = book.programs(workload);
      std::ranges::copy(book.latest(workload), std::back_inserter(results));
      std::erase_if(results, [&](const Measurement& result) {
        return !is_named(result) || result.layout != arguments.text("layout", result.layout) ||
               result.status != Status::ok;
      });
      for (Measurement& result : results) result = withdrawal_of(result, kWithdrawnByUser);
      if (!results.empty()) found.emplace_back(workload, std::move(results));
    }
  }
  if (found.empty()) throw Error(book_path(arguments) + " has no right result of such a family or variant");
  Store book(book_path(arguments), Store::Mode::write);
  for (const auto& [workload, results] : found) {
    book.append(workload, results);
    const std::vector<Finalist> left = book.shortlists(workload);
    const auto winner = std::ranges::find_if(left, &Finalist::winner);
    fmt::print("{} {} on {}, {}: {}\n", OpName{workload.op, workload.traits, workload.inputs}.text(),
               workload.shape, workload.device, workload.method(),
               winner == left.end() ? "no winner is left" : "the winner is " + winner->measurement.name());
  }
  return kDone;
}

const Registration kCommand(
    {"withdraw", "stop a family or a variant in a book from being launched",
     "(--family FAMILY... | --variant VARIANT...) [OPTIONS]", "--family my_old_gemm",
     common_options({"db"}, {{"family", "FAMILY...", "every variant of this family"},
                             {"variant", "VARIANT...", "this variant, as family:AXIS=1,OTHER=2"},
                             {"op", "OP", "only for this op"},
                             {"layout", "LAYOUT", "only in this layout"},
                             {"device", "NAME", "only on this device, by its name in the book"}}),
     run});

}  // namespace
}  // namespace tilebook

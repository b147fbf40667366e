#include "reports/render/diff_text.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "reports/render/numbers.hpp"
#include "reports/render/paths.hpp"
#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

std::string why_lost(const Change& change) {
  if (change.failure) {
    const std::string& message = change.failure->message;
    return fmt::format("the old winner now fails: {}{}", status_name(change.failure->status),
                       message.empty() ? "" : ", " + quote(without_folders(message)));
  }
  if (change.measured) return "no variant passes";
  return change.has_unlike ? "the new book has this shape only with other traits, inputs or timing"
                           : "the new book has no result for it";
}

}  // namespace

std::vector<std::string> notes_on(const Change& change) {
  const std::optional<Winner>& before = change.before;
  const std::optional<Winner>& after = change.after;
  std::vector<std::string> notes;
  if (change.verdict == Verdict::lost) notes.push_back(why_lost(change));
  if (before && after) {
    if (before->driver != after->driver)
      notes.push_back(fmt::format("driver {} to {}", quote(before->driver), quote(after->driver)));
    if (before->compiler != after->compiler)
      notes.push_back(fmt::format("compiler {} to {}", quote(without_folders(before->compiler)),
                                  quote(without_folders(after->compiler))));
    if (before->variant.family == after->variant.family && before->source_hash != after->source_hash)
      notes.emplace_back("the source changed");
  }
  for (const auto& [side, winner] : {std::pair("old", &before), std::pair("new", &after)}) {
    if (!*winner) continue;
    if ((*winner)->provisional) notes.push_back(fmt::format("{} is provisional", side));
    if ((*winner)->stale) notes.push_back(fmt::format("{} is stale", side));
    if ((*winner)->origin != "local") notes.push_back(fmt::format("{} is {}", side, (*winner)->origin));
  }
  return notes;
}

std::string summary_of(const Diff& diff) {
  const std::vector<Change>& changes = diff.changes;
  const std::string phrases[] = {"lost",
                                 fmt::format("slower by more than {}%", diff.threshold),
                                 fmt::format("slower by up to {}%", diff.threshold),
                                 "faster",
                                 "within noise",
                                 "added",
                                 "not measured again"};
  std::vector<std::string> parts;
  for (int verdict = 0; verdict < std::ssize(phrases); ++verdict) {
    const auto count = std::ranges::count(changes, static_cast<Verdict>(verdict), &Change::verdict);
    if (count > 0) parts.push_back(fmt::format("{} {}", count, phrases[verdict]));
  }
  if (parts.empty()) return "Neither book has a winner.";
  const auto replaced = std::ranges::count_if(changes, &Change::changes_winner);
  return fmt::format("Of {}: {}. {} changed.", count_of(std::ssize(changes), "key"), join(parts, ", "),
                     count_of(replaced, "winner"));
}

}  // namespace tilebook::reports

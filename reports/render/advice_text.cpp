#include "reports/render/advice_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "reports/render/numbers.hpp"

namespace tilebook::reports {
namespace {

// A finding in the words of its own shape, and in those of the overview if they differ.
struct Wording {
  std::string kind;
  Text here;
  Text overall;
};

Wording word(const finding::WrongAnswers& found) {
  const std::string rest = " gave a wrong answer. Fix the kernel, or exclude those settings in its manifest.";
  return {"wrong",
          {count_of(found.variants, "variant") + " of ", found.family, rest},
          {"Some variants of ", found.family, rest}};
}

Wording word(const finding::Withdrawn& found) {
  return {
      "withdrawn",
      {"The library no longer launches " + count_of(found.variants, "variant") + " of ", found.family, "."},
      {"The library no longer launches some variants of ", found.family, "."}};
}

Wording word(finding::StaleWinner) {
  return {"unsettled", {"The winner is stale: it was timed before its last edit. Sweep again."}};
}

Wording word(finding::ProvisionalWinner) {
  return {"unsettled", {"The winner is provisional: no final covers the contenders. A sweep runs one."}};
}

Wording word(const finding::DependsOnData& found) {
  const std::string remedy = ". If your data are like those, sweep with ";
  const std::string option = "--inputs " + found.inputs;
  return {"data",
          {fmt::format("The winner is {} slower on the input set ", format_excess(found.ratio)), found.inputs,
           remedy, option, "."},
          {"The winner is much slower on the input set ", found.inputs, remedy, option, "."}};
}

Wording word(const finding::BaselineWins& found) {
  return {"baseline",
          {fmt::format("The winner is {} slower than the baseline ", format_excess(found.ratio)),
           found.family, "."},
          {"The baseline ", found.family,
           found.over_all ? " beats every candidate." : " beats the candidates that were measured."}};
}

Wording word(const finding::PartlyMeasured& found) {
  if (found.shipped) {
    return {"partial",
            {"These are only the shipped short lists, which say nothing of the other variants. A sweep "
             "measures those."}};
  }
  if (!found.extent.is_known()) {
    return {"partial",
            {"The book does not say how many variants there are, so a faster one may be missing. A sweep "
             "counts them."}};
  }
  const std::string rest =
      ", so a faster one may be missing. A sweep with no filter or limit measures the rest.";
  return {"partial",
          {fmt::format("Only {} of {} {} a result from today's source{}", found.extent.measured,
                       count_of(found.extent.offered, "variant"), found.extent.measured == 1 ? "has" : "have",
                       rest)},
          {"Only some variants have a result from today's source" + rest}};
}

Wording word(const finding::AtEdge& found) {
  const bool largest = found.value > found.neighbour;
  const std::string setting = fmt::format("{}={}", found.axis, found.value);
  const std::string extreme = fmt::format(", the {} value measured", largest ? "largest" : "smallest");
  const std::string remedy = fmt::format(". Try a {} one.", largest ? "larger" : "smaller");
  return {"edge",
          {"The winner has ", setting,
           fmt::format("{}, and the best with {} is {} slower{}", extreme, found.neighbour,
                       format_excess(found.ratio), remedy)},
          {"", found.family, " wins with ", setting, extreme + remedy}};
}

Wording word(const finding::Spills& found) {
  const std::string remedy = ". Try a smaller tile for each thread.";
  return {"spill",
          {fmt::format("The winner spills {} bytes{}", found.bytes, remedy)},
          {"The winner spills registers" + remedy}};
}

Wording word(const finding::FamilyNeverNear& found) {
  return {"unused",
          {"", found.family,
           fmt::format(" never comes near winning: at best it is {} slower.", format_excess(found.ratio))}};
}

Wording word(const finding::ValuesNeverNear& found) {
  constexpr std::size_t kMostListed = 12;
  const std::size_t listed = std::min(found.values.size(), kMostListed);
  Text text = {"These values of ", found.family, " never come near winning: "};
  for (std::size_t i = 0; i < listed; ++i) {
    const auto& [axis, value, ratio] = found.values[i];
    if (i > 0) text.back() += ", ";
    text.insert(text.end(), {fmt::format("{}={}", axis, value),
                             fmt::format(" ({}{} slower)", i == 0 ? "at best " : "", format_excess(ratio))});
  }
  if (listed < found.values.size()) text.back() += fmt::format(" and {} more", found.values.size() - listed);
  text.back() += ". Dropping them shortens a sweep of these shapes.";
  return {"unused", text};
}

Wording word(const finding::Ties& found) {
  Text here = {fmt::format("{} {} within noise of the winner", count_of(found.variants, "other variant"),
                           found.variants == 1 ? "is" : "are")};
  for (const std::string& axis : found.axes) {
    here.back() += here.size() == 1 ? ", differing in " : ", ";
    here.insert(here.end(), {axis, ""});
  }
  here.back() += ". Read nothing into the choice among them.";
  return {"tie",
          here,
          {"Other variants are within noise of the winner, so read nothing into the choice among them."}};
}

Wording word(finding::AtFloor) {
  return {"floor",
          {fmt::format("The winner reaches {:.0f}% of the floor or more, so little is left to gain.",
                       finding::AtFloor::kShare * 100)}};
}

Wording word_any(const Finding& finding) {
  Wording wording = std::visit([](const auto& found) { return word(found); }, finding);
  if (wording.overall.empty()) wording.overall = wording.here;
  return wording;
}

}  // namespace

GroupAdvice word_advice(const Findings& findings) {
  GroupAdvice advice;
  std::vector<std::pair<std::size_t, Advice>> overall;  // each with its urgency
  std::map<Text, std::size_t> places;
  for (int shape = 0; shape < std::ssize(findings.by_shape); ++shape) {
    std::vector<Advice>& own = advice.by_shape.emplace_back();
    for (const Finding& finding : findings.by_shape[shape]) {
      const Wording wording = word_any(finding);
      const auto [place, added] = places.try_emplace(wording.overall, overall.size());
      if (added) overall.emplace_back(finding.index(), Advice{wording.kind, wording.overall});
      overall[place->second].second.shapes.push_back(shape);
      own.push_back({wording.kind, wording.here});
    }
  }
  for (const Finding& finding : findings.across_shapes) {
    const Wording wording = word_any(finding);
    overall.emplace_back(finding.index(), Advice{wording.kind, wording.overall});
  }
  std::ranges::stable_sort(
      overall, {}, [](const auto& item) { return std::pair(item.first, -std::ssize(item.second.shapes)); });
  for (auto& item : overall) advice.overall.push_back(std::move(item.second));
  return advice;
}

std::string model_notes(const Model& model) {
  std::string notes =
      "The times add up each tuned layer's own, so they leave out attention, norms and the gaps between "
      "launches. "
      "A size that is not tuned takes the time of the next that is, if that is less than twice as large. A "
      "floor only bounds the gain, and may be far out of reach at large sizes.";
  if (model.experts > 0) {
    notes += fmt::format(
        " Each token goes to {} of {} experts; they are taken to share the tokens evenly, and to run one at "
        "a time.",
        model.experts_per_token, model.experts);
  }
  return model.unlisted.empty() ? notes
                                : fmt::format("{} The model's {} are not listed.", notes, model.unlisted);
}

Text word_advice(const ModelStep& step) {
  const ModelStep::Gain gain = step.most_to_gain();
  if (gain.line == nullptr) return {};
  return {step.has_stale_times() ? "By these times, of which some are stale, tuning would repay most in "
                                 : "Tuning would repay most in ",
          gain.line->layer->name,
          fmt::format(", which takes {} µs{}. That is {:.0f}% of the tuned layers' time.",
                      format_time(gain.time_us), gain.is_above_floor ? " more than its floor" : "",
                      100 * gain.share)};
}

}  // namespace tilebook::reports

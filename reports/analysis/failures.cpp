#include "reports/analysis/failures.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

constexpr std::size_t kMostCauses = 4000;

std::string_view telling_line(std::string_view message) {
  message = trim(message);
  std::size_t at = message.find("error:");
  if (at == std::string_view::npos) at = message.find("error");
  const std::size_t start = at == std::string_view::npos ? 0 : message.rfind('\n', at) + 1;
  return trim(message.substr(start, message.find('\n', start) - start));
}

// Digits within a name, as in `mma16`, are no number.
std::string without_numbers(std::string_view line) {
  const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::string pattern;
  for (std::size_t at = 0; at < line.size();) {
    const std::size_t digit = line[at] == '-' ? at + 1 : at;
    if (digit == line.size() || !is_digit(line[digit]) || (at > 0 && is_word(line[at - 1]))) {
      pattern += line[at++];
      continue;
    }
    const auto goes_on = [&] {
      const bool joins = line[at] == '.' || (line[at - 1] == 'e' && (line[at] == '-' || line[at] == '+'));
      return is_word(line[at]) || (joins && at + 1 < line.size() && is_digit(line[at + 1]));
    };
    for (at = digit + 1; at < line.size() && goes_on();) ++at;
    pattern += '#';
  }
  return pattern;
}

class Sorter {
 public:
  explicit Sorter(std::size_t room) : room_(room) {}

  // Once there are many causes, a shape takes those of earlier ones, and then one for all that are new.
  void start_shape() {
    if (failures.causes.size() < kMostCauses / 2) causes_.clear();
  }

  int cause_of(const Result& result) {
    std::string_view line = telling_line(result.message);
    std::string pattern = without_numbers(line);
    if (failures.causes.size() >= kMostCauses && !causes_.contains(pattern)) pattern = line = "other causes";
    const auto [place, added] = causes_.try_emplace(pattern, static_cast<int>(failures.causes.size()));
    if (added) failures.causes.push_back({line});
    Failures::Cause& cause = failures.causes[place->second];
    cause.numbers_vary = cause.numbers_vary || cause.line != line;
    return place->second;
  }

  int message_of(const Result& result) {
    if (const auto found = messages_.find(result.message); found != messages_.end()) return found->second;
    const std::size_t size = std::min(result.message.size(), Failures::kLongestMessage);
    if (size > room_) return -1;
    room_ -= size;
    failures.messages.emplace_back(result.message);
    return messages_[result.message] = static_cast<int>(failures.messages.size()) - 1;
  }

  Failures failures;

 private:
  std::size_t room_;
  std::unordered_map<std::string, int> causes_;
  std::unordered_map<std::string_view, int> messages_;
};

}  // namespace

Failures sort_failures(const Group& group, std::size_t room) {
  Sorter sorter(room);
  std::vector<const Result*> repeats;
  for (const ShapeResults& shape : group.shapes) {
    sorter.start_shape();
    std::set<std::pair<Status, int>> met;
    for (const Result& result : shape.results) {
      if (result.ok()) continue;
      const int cause = sorter.cause_of(result);
      const bool first = met.emplace(result.status, cause).second;
      sorter.failures.entries[&result] = {cause, first ? sorter.message_of(result) : -1};
      if (!first) repeats.push_back(&result);
    }
  }
  for (const Result* result : repeats) sorter.failures.entries[result].message = sorter.message_of(*result);
  return std::move(sorter.failures);
}

}  // namespace tilebook::reports

// Findings as sentences.
#pragma once

#include <string>
#include <vector>

#include "reports/analysis/advice.hpp"
#include "reports/analysis/model.hpp"

namespace tilebook::reports {

/// Prose and names from the book in turn, so that each format can set the names apart.
using Text = std::vector<std::string>;

struct Advice {
  std::string kind;  // page/parts.js has a label for each
  Text text;
  std::vector<int> shapes;  // in a group's advice, the shapes that it is about
};

struct GroupAdvice {
  std::vector<Advice> overall;  // what several shapes have in common is listed once
  std::vector<std::vector<Advice>> by_shape;
};

GroupAdvice word_advice(const Findings& findings);

/// Which layer would repay tuning most; empty if none would.
Text word_advice(const ModelStep& step);

/// What a model's times leave out and assume.
std::string model_notes(const Model& model);

}  // namespace tilebook::reports

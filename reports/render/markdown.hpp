// Reports in GitHub's Markdown, short enough for a pull request.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reports/analysis/diff.hpp"
#include "reports/analysis/model.hpp"
#include "reports/analysis/results.hpp"

namespace tilebook::reports {

/// For each device and op: the fastest winner of each shape, the advice, and where the figures came from.
std::string markdown_report(const std::vector<Group>& groups, const std::optional<Model>& model = {});

std::string markdown_diff(const Diff& diff);

}  // namespace tilebook::reports

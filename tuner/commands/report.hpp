// What `report` and `diff` share.
#pragma once

#include <string>
#include <vector>

#include "reports/analysis/scope.hpp"
#include "tuner/commands/command.hpp"

namespace tilebook {

/// `options`, then the filters that `read_scope` reads.
std::vector<Option> with_scope_options(std::vector<Option> options);

reports::Scope read_scope(const Arguments& arguments);

/// The files that the given ones of these options name, once it is clear that they may be written.
std::vector<std::string> read_destinations(const Arguments& arguments,
                                           const std::vector<std::string>& options);

/// Writes an HTML page, and says so if this build gives it no charts.
void deliver_page(const std::string& path, std::string_view html);

}  // namespace tilebook

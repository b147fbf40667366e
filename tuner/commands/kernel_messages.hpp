// What compilers and kernels print, passed on to standard error.
#pragma once

#include <set>
#include <string>

#include "runner/compile/builder.hpp"
#include "runner/measure/worker.hpp"

namespace tilebook {

/// Shows each distinct text once, because the variants of a family mostly have the same warnings.
class WarningPrinter {
 public:
  void show(const std::string& variant, const Built& built);

 private:
  std::set<std::string> shown_;
};

/// While it lives, what the worker's kernels print is shown as it comes, under the variant's name.
class PrintRelay {
 public:
  PrintRelay(Worker& worker, std::string variant);
  PrintRelay(const PrintRelay&) = delete;
  PrintRelay& operator=(const PrintRelay&) = delete;
  ~PrintRelay();

 private:
  void pass_on(std::string_view printed);

  Worker& worker_;
  std::string variant_;
  std::size_t bytes_ = 0;
  bool line_open_ = false;
};

}  // namespace tilebook

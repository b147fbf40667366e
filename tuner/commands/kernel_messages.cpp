#include "tuner/commands/kernel_messages.hpp"

#include <fmt/core.h>

#include <cstdio>

namespace tilebook {
namespace {

// A kernel that prints in an endless loop must not fill a disk before its timeout.
constexpr std::size_t kMostPrinted = 1 << 20;

}  // namespace

void WarningPrinter::show(const std::string& variant, const Built& built) {
  if (built.warnings.empty() || !shown_.insert(built.warnings).second) return;
  std::fflush(stdout);
  fmt::print(stderr, "{}: the compiler said:\n{}", variant, built.warnings);
}

PrintRelay::PrintRelay(Worker& worker, std::string variant) : worker_(worker), variant_(std::move(variant)) {
  worker_.listen([this](std::string_view printed) { pass_on(printed); });
}

PrintRelay::~PrintRelay() {
  worker_.listen({});
  if (line_open_) std::fputc('\n', stderr);
  if (bytes_ > kMostPrinted) std::fprintf(stderr, "(%zu more bytes are left out)\n", bytes_ - kMostPrinted);
}

void PrintRelay::pass_on(std::string_view printed) {
  if (bytes_ == 0) std::fprintf(stderr, "%s printed:\n", variant_.c_str());
  if (bytes_ < kMostPrinted) {
    const std::string_view shown = printed.substr(0, kMostPrinted - bytes_);
    std::fwrite(shown.data(), 1, shown.size(), stderr);
    line_open_ = !shown.ends_with('\n');
  }
  bytes_ += printed.size();
}

}  // namespace tilebook

// A source of small kernels that take `data`, and make one mistake each when `wrong` is 1.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>

#include "raw_kernels.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {

/// The kernel's name is also the comment on the line that its report must name.
struct Mistake {
  std::string kernel, report;
};

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

class Mistakes : public RawKernels {
 public:
  Mistakes(const std::string& id, const std::string& file, const std::vector<Mistake>& mistakes,
           std::vector<std::string> others)
      : RawKernels(id, test_kernel(file), with_names_of(mistakes, std::move(others))),
        file_(file),
        mistakes_(mistakes) {}

  /// 1024 words of zeros, which are all that the next launches may touch.
  Memory fresh_data(std::uint64_t seed = 0) {
    Memory data = upload(std::vector<std::uint32_t>(1024));
    const std::span<std::byte> all(data.data(), data.size());
    device().begin_check({&all, 1}, seed);
    return data;
  }

  std::string report_of(const std::string& kernel, int wrong, const KernelCall& call = sizes(1, 128, 4096),
                        std::uint64_t seed = 0) {
    return error_of([&] { launch(kernel, call, fresh_data(seed).data(), wrong); });
  }

  void expect_each_reported(std::uint64_t seed = 0) {
    const std::string source = read_file(test_kernel(file_));
    for (const auto& [kernel, report] : mistakes_) {
      const auto line = std::ranges::count(source.substr(0, source.find("// " + kernel + "\n")), '\n') + 1;
      EXPECT_THAT(report_of(kernel, 1, sizes(1, 128, 4096), seed),
                  testing::AllOf(testing::HasSubstr(report),
                                 testing::HasSubstr("at " + file_ + ":" + std::to_string(line))))
          << kernel;
      EXPECT_EQ(report_of(kernel, 0, sizes(1, 128, 4096), seed), "") << kernel;
    }
  }

 private:
  static std::vector<std::string> with_names_of(const std::vector<Mistake>& mistakes,
                                                std::vector<std::string> names) {
    for (const Mistake& mistake : mistakes) names.push_back(mistake.kernel);
    return names;
  }

  std::string file_;
  std::vector<Mistake> mistakes_;
};

}  // namespace tilebook::test

#include <gtest/gtest.h>

#include <set>

#include "runner/process/system.hpp"
#include "variants/core/text.hpp"
#include "variants/space/registry.hpp"

namespace tilebook {
namespace {

// Verifies a sample of a family on each shape, and expects it to have covered every axis value that can run
// here.
void check_every_axis_value(const std::string& name, const std::vector<std::string>& shapes) {
  const Registry registry({builtin_kernels()});
  const Family& family = registry.family(name);
  const auto tuner = std::filesystem::canonical("/proc/self/exe").replace_filename("tuner");
  std::set<std::string> seen;
  for (const std::string& shape : shapes) {
    // A large pool, whatever the machine, brings in every value of THREADS and SPLIT_K.
    const CommandResult result =
        run_command({"env", "TILEBOOK_THREADS=17", tuner, "check", "--device", "cpu", "--op", family.op->name,
                     "--family", name, "--shape", shape, "--sample", "16"});
    ASSERT_EQ(result.status, 0) << result.output;
    EXPECT_EQ(result.output.find("the compiler said"), std::string::npos) << result.output;
    for (const std::string_view line : split(result.output, '\n')) {
      if (!line.starts_with("ok ")) continue;
      for (const std::string_view setting : split(line.substr(line.find(':') + 1), ','))
        seen.emplace(setting);
    }
  }

  const Target target = target_for_arch("cpu");
  const std::map<std::string, Limit> needs = {
      {"avx2", Limit::avx2}, {"avx512", Limit::avx512}, {"vnni", Limit::vnni}};
  for (const Axis& axis : family.axes) {
    for (const std::string& value : axis.texts) {
      const bool runs = !needs.contains(value) || target[needs.at(value)] != 0;
      EXPECT_EQ(seen.contains(axis.name + "=" + value), runs) << axis.name << "=" << value;
    }
  }
}

// Ragged tiles, half a last panel, and a K that no split divides; then a single row.
TEST(CpuFamilies, Mxfp4IsRightForEveryAxisValue) {
  check_every_axis_value("cpu_mxfp4_int8", {"35x272x2112", "1x272x64"});
}

TEST(CpuFamilies, Nvfp4IsRightForEveryAxisValue) {
  check_every_axis_value("cpu_nvfp4_int8", {"35x128x2304", "1x128x256"});
}

class CpuLinear : public testing::TestWithParam<std::string> {};

TEST_P(CpuLinear, IsRightForEveryAxisValue) {
  check_every_axis_value(GetParam(), {"35x272x2112", "1x272x64"});
}

// Up to 12 rows have code of their own.
TEST_P(CpuLinear, IsRightForEveryNumberOfRows) {
  const Registry registry({builtin_kernels()});
  const auto tuner = std::filesystem::canonical("/proc/self/exe").replace_filename("tuner");
  for (int m = 1; m <= 13; ++m) {
    const CommandResult result =
        run_command({tuner, "check", "--device", "cpu", "--op", registry.family(GetParam()).op->name,
                     "--family", GetParam(), "--shape", std::to_string(m) + "x48x128"});
    EXPECT_EQ(result.status, 0) << result.output;
  }
}

INSTANTIATE_TEST_SUITE_P(Families, CpuLinear, testing::Values("cpu_mxfp4_linear", "cpu_nvfp4_linear"),
                         [](const auto& family) { return family.param; });

}  // namespace
}  // namespace tilebook

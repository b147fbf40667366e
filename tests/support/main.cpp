#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "runner/measure/worker_process.hpp"

int main(int argc, char** argv) {
  tilebook::serve_if_child(argc, argv);
  // The tests share a compile cache beside the programs, and never touch the user's.
  const auto build = std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
  setenv("TILEBOOK_CACHE", (build / "test-cache").c_str(), 1);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}

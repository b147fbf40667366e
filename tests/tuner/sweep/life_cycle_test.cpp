// Whatever is done to a book, a launch is refused or computes what its table's op is defined to.
#include <csignal>
#include <random>
#include <thread>

#include "db/store/store.hpp"
#include "support/dot.hpp"

namespace tilebook::test {
namespace {

class LifeCycle : public Dot, public testing::WithParamInterface<int> {
 protected:
  struct Expected {
    std::string path;
    bool mean = false;
    int swept = 0;  // the step of the newest sweep
  };

  int draw(int count) { return static_cast<int>(random_() % count); }

  void write_sources() {
    // Right; wrong; wrong at a ragged M; wrong at an odd K; crashing; not compiling.
    const char* const faults[] = {kRight,
                                  "sum += 1;",
                                  "if (row % 64 == 2 && m % 2) sum += 1;",
                                  "sum += k % 2;",
                                  "*(volatile int*)0 = 0;",
                                  "what?"};
    set_reference(op_mean_);
    set_packer(packer_reversed_);
    set_kernel(faults[fault_], kernel_mean_, kernel_reversed_);
  }

  std::string edit_something() {
    switch (draw(6)) {
      case 0:
        fault_ = 1 + draw(5);
        return "break the kernel";
      case 1:
        op_mean_ = !op_mean_;
        if (draw(2) == 0) kernel_mean_ = op_mean_;
        return "change the op";
      case 2:
        packer_reversed_ = !packer_reversed_;
        if (draw(2) == 0) kernel_reversed_ = packer_reversed_;
        return "change the packer";
      default:
        std::tie(fault_, kernel_mean_, kernel_reversed_) = std::tuple(0, op_mean_, packer_reversed_);
        return "mend the kernel";
    }
  }

  std::string sweep_some(Expected& book, int step, bool killed) {
    const std::int64_t m = 4 << draw(3);
    const std::int64_t k = 8 << draw(2);
    const std::string defined = "SELECT updated FROM definitions";
    const Words before = rows(defined, book.path);
    const pid_t pid =
        start(Words{tuner_path()} + sweep_command({fmt::format("{}x{}", m, k), "--db", book.path}));
    if (killed) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50 + draw(400)));
      kill(pid, SIGKILL);
    }
    const Ran ran = finish(pid);
    if (!killed || rows(defined, book.path) != before) book = {book.path, op_mean_, step};
    EXPECT_THAT(ran.status, testing::AnyOf(0, 1, 128 + SIGKILL)) << ran;
    if (!killed && fault_ == 0 && kernel_mean_ == op_mean_ && kernel_reversed_ == packer_reversed_) {
      EXPECT_THAT(ran, Exits(0));
    }
    if (ran.status == 0) {
      EXPECT_NE(launched(m, k, book.path), "refused") << ran;
      EXPECT_NE(launched(m + 1, k, book.path), "refused") << ran;
    }
    return fmt::format("{} {}x{}", killed ? "kill a sweep of" : "sweep", m, k);
  }

  std::string act(int step) {
    const int which = draw(2);
    Expected& book = books_[which];
    const Expected& other = books_[1 - which];
    const int action = draw(10);
    if (action < 6) {
      const std::string edit = action < 4 ? edit_something() + ", " : "";
      write_sources();
      return book.path + ": " + edit + sweep_some(book, step, draw(5) == 0);
    }
    if (action == 6) {
      EXPECT_THAT(recheck(book.path).status, testing::AnyOf(0, 1));
      return "recheck " + book.path;
    }
    if (action == 7) {
      write("other.csv", "A,time_us\n1,0.001\n");
      EXPECT_THAT(
          tuner({"import", "other.csv", "--op", "dot", "--family", "f", "--layout", "packed", "--cache",
                 "warm", "--shape", "5x8", "--device", local_devices().back().name, "--db", book.path}),
          Exits(0));
      return "import into " + book.path;
    }
    EXPECT_THAT(tuner({"merge", book.path, other.path}), Exits(0));
    if (other.swept > book.swept) book = {book.path, other.mean, other.swept};
    return "merge into " + book.path;
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  std::array<Expected, 2> books_{{{"a.db"}, {"b.db"}}};
  bool op_mean_ = false, kernel_mean_ = false, packer_reversed_ = false, kernel_reversed_ = false;
  int fault_ = 0;
};

TEST_P(LifeCycle, ALaunchIsRefusedOrRight) {
  for (const Expected& book : books_) const Store made(book.path, Store::Mode::write);
  std::string story;
  for (int step = 1; step <= 30 && !HasFailure(); ++step) {
    story += act(step) + "\n";
    for (const Expected& book : books_) {
      for (const std::int64_t m : {3, 4, 5, 8, 16, 67}) {
        for (const std::int64_t k : {7, 8, 16, 24})
          EXPECT_THAT(launched(m, k, book.path), testing::AnyOf("refused", book.mean ? "mean" : "sum"))
              << m << "x" << k << " in " << book.path;
      }
    }
  }
  EXPECT_FALSE(HasFailure()) << story;
}

INSTANTIATE_TEST_SUITE_P(Seeds, LifeCycle, testing::Range(0, 3));

}  // namespace
}  // namespace tilebook::test

// The library inside someone else's process: its floating-point mode, its descriptors and its forks.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cfenv>
#include <limits>
#include <thread>

#include "runner/launch/program.hpp"
#include "support/books.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

using testing::Each;

constexpr float kSubnormal = std::numeric_limits<float>::min() / 4;

bool keeps_subnormals() {
  const volatile float least = std::numeric_limits<float>::min();
  return std::bit_cast<std::uint32_t>(least / 4) != 0;
}

// Its exit status, which is not 0 if it hangs.
int in_child(const std::function<bool()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(action() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

class Caller : public Sandbox {
 protected:
  Caller() {
    setenv("TILEBOOK_THREADS", "2", 1);
    device_ = open_device("cpu");
  }
  ~Caller() override { unsetenv("TILEBOOK_THREADS"); }

  /// A binary with these entry points. Its step takes the buffer y and the real number 0.1.
  static ProgramImage build(const std::string& source, Step::Kind kind = Step::Kind::kernel) {
    write("kernel.cpp", "#include <fenv.h>\n#include <unistd.h>\nextern \"C\" {\n" + source + "\n}\n");
    EXPECT_THAT(run({"env", "c++", "-shared", "-fPIC", "-ffast-math", "kernel.cpp", "-o", "kernel.so"}),
                Exits(0));
    const Step step{.kind = kind,
                    .symbol = "entry",
                    .grid = {Expr::slot(0), 1, 1},
                    .args = {{.kind = Arg::Kind::buffer},
                             {Arg::Kind::real, DType::f32, std::bit_cast<std::int64_t>(0.1)}}};
    const std::string binary = read_file("kernel.so");
    return {{.dims = {"N"}, .buffers = {{.name = "y"}}, .steps = {step}}, binary, binary};
  }

  /// A kernel whose every point stores this value. `after` runs then.
  static ProgramImage storing(const std::string& value, const std::string& after = "") {
    return build("void entry(const unsigned* point, void** args) { (*(float**)args[0])[point[0]] = " + value +
                 ";" + after + "}");
  }

  static ProgramImage host_step(const std::string& body) {
    return build(
        "void* entry_create(void**, char* any) { return any; }\nvoid entry_destroy(void*) {}\n"
        "bool entry_run(void*, void*, void** args, char*) { float* y = *(float**)args[0];" +
            body + " return true; }",
        Step::Kind::host);
  }

  static std::vector<float> launch(const Program& program, std::int64_t points) {
    std::vector<float> y(points);
    program.launch(Shape{points}, std::array<void*, 1>{y.data()}, nullptr);
    return y;
  }

  Program load(const ProgramImage& image) { return {*device_, image}; }

 private:
  std::unique_ptr<Device> device_;
};

TEST_F(Caller, KeepsItsFloatingPointModeAndKernelsKeepTheirs) {
  const std::string quarter = "({ volatile float least = __FLT_MIN__; least / 4; })";
  const Program tiny = load(storing(quarter));
  EXPECT_TRUE(keeps_subnormals());

  // The sleep brings the pool's threads in, and each is left with another mode.
  launch(load(storing("0", "fesetround(FE_UPWARD); usleep(2000);")), 16);
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
  const Program rounding =
      load(storing("fegetround() == FE_TONEAREST ? *(float*)args[1] : 0", "usleep(2000);"));
  const Program host = load(host_step("y[0] = fegetround() == FE_TONEAREST; fesetround(FE_UPWARD);"));

  std::fesetround(FE_DOWNWARD);
  const std::vector<float> alone = launch(rounding, 1);
  const std::vector<float> pooled = launch(rounding, 16);
  const std::vector<float> hosted = launch(host, 1);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(mode, FE_DOWNWARD);
  EXPECT_THAT(alone, Each(0.1F));
  EXPECT_THAT(pooled, Each(0.1F));
  EXPECT_THAT(hosted, Each(1));
  EXPECT_THAT(launch(tiny, 16), Each(kSubnormal));
}

TEST_F(Caller, MayCloseItsDescriptors) {
  const ProgramImage ones = storing("1");
  const ProgramImage twos = storing("2");
  const auto daemonise = [&] {
    closefrom(3);
    std::optional<Program> first = load(ones);
    closefrom(3);
    const bool right = launch(load(twos), 1)[0] == 2 && launch(*first, 1)[0] == 1;
    const int own = open("kernel.cpp", O_RDONLY | O_CLOEXEC);
    first.reset();
    return right && fcntl(own, F_GETFD) >= 0;
  };
  EXPECT_EQ(in_child(daemonise), 0);
}

TEST_F(Caller, MayForkWhileOtherThreadsWork) {
  add_scale_rows();
  const Program kernel = load(storing("gettid()", "usleep(1000);"));
  const Program host = load(host_step("static int busy; y[0] = ++busy; usleep(1000); --busy;"));
  const std::vector<std::function<bool()>> jobs = {
      [&] { return launch(kernel, 4)[3] != 0; }, [&] { return launch(host, 1)[0] == 1; },
      [] { return Launcher(Book::open("tilebook.db"), "scale_rows", "cpu").prepare({4, 16}) > 0; }};
  std::vector<std::jthread> threads;
  threads.reserve(jobs.size());
  for (const auto& job : jobs) {
    threads.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) job();
    });
  }
  for (int round = 0; round < 20; ++round) {
    usleep(1500);
    ASSERT_EQ(in_child([&] { return std::ranges::all_of(jobs, [](const auto& job) { return job(); }); }), 0);
  }
  const auto has_threads = [&] {
    const std::vector<float> ids = launch(kernel, 200);
    return std::ranges::min(ids) != std::ranges::max(ids);
  };
  if (list_devices().devices.back().target[Limit::threads] > 1) {
    EXPECT_EQ(in_child(has_threads), 0);
  }
}

TEST_F(Caller, AHostStepMayFork) {
  const Program host = load(host_step("if ((y[0] = fork()) == 0) _exit(0);"));
  EXPECT_EQ(in_child([&] { return launch(host, 1)[0] > 0; }), 0);
}

}  // namespace
}  // namespace tilebook::test

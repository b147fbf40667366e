// What the library and the source export ask of the CUDA driver, with a mock in its place.
#include "support/books.hpp"

#ifdef TILEBOOK_WITH_CUDA
#include <dlfcn.h>

#include <thread>

#include "runner/launch/cuda/mock/mock.hpp"
#include "runner/launch/device.hpp"
#include "support/programs.hpp"
#include "variants/space/selection.hpp"

namespace tilebook::test {
namespace {

using mock::Work;
using testing::Each;
using testing::Field;

constexpr std::int64_t kN = 2112;
constexpr std::int64_t kK = 4096;
constexpr std::int64_t kMost = 200;

// No kernel runs, so a tensor is only an address.
void* place(std::uintptr_t number) { return reinterpret_cast<void*>(number << 32); }

CUcontext context_of(int gpu) {
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, gpu);
  return context;
}

// NVRTC crashes on the mock if it turns to the driver, so compiling here also shows that it does not.
// Sizes for which the winners of nvfp4_linear have a second step, and a cluster with tensor maps.
class MockCuda : public Sandbox {
 protected:
  void SetUp() override {
    if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
    add_winners({first_with(4, [](const Recipe& recipe) { return recipe.steps.size() > 1; }),
                 first_with(128,
                            [](const Recipe& recipe) {
                              return !recipe.maps.empty() && recipe.steps[0].cluster[0].constant() > 1;
                            })},
                "sm_90a", mock::kBookName);
    cuCtxSetCurrent(nullptr);
    mock::take_work();
  }

  template <class Condition>
  static std::pair<Shape, std::string> first_with(std::int64_t m, const Condition& wanted) {
    const Registry registry({builtin_kernels()});
    const Shape shape = {m, kN, kK};
    const Target target = target_for_arch("sm_90a");
    for (const Variant& variant :
         list_variants(Selection(registry, registry.op("nvfp4_linear"), target).chosen(shape), 0, 0)) {
      if (wanted(variant.resolve(target, shape))) return {shape, variant.name()};
    }
    throw Error("no such variant is offered for " + format_shape(shape));
  }

  static Launcher open(int gpu) {
    return {Book::open("tilebook.db"), "nvfp4_linear", "cuda:" + std::to_string(gpu)};
  }

  static CUstream stream_on(int gpu) {
    CUstream stream = nullptr;
    CUcontext context = context_of(gpu);
    cuCtxPushCurrent(context);
    cuStreamCreate(&stream, 0);
    cuCtxPopCurrent(&context);
    return stream;
  }

  static Weights pack(const Launcher& launcher, CUstream stream) {
    const Tensor row_scale("row_scale", place(3), DType::f32, {kN});
    const Tensor bias("bias", place(4), DType::f32, {kN});
    const std::vector<TensorSpec> specs = launcher.tensors({1, kN, kK});
    const TensorSpec& units = *std::ranges::find(specs, "units", &TensorSpec::name);
    return launcher.pack({1, kN, kK},
                         {{"b", place(1), DType::u8, {kN, kK / 2}},
                          {"b_scale", place(2), DType::u8, {kN, kK / 16}},
                          row_scale,
                          bias},
                         {{"units", place(5), units.dtype, units.shape}, row_scale, bias}, stream);
  }

  static void launch(const Launcher& launcher, const Weights& weights, std::int64_t m, CUstream stream) {
    launcher.launch({m, kN, kK}, weights,
                    {{"a", place(6), DType::bf16, {m, kK}}, {"c", place(7), DType::bf16, {m, kN}}},
                    {place(8), launcher.workspace_bytes({m, kN, kK})}, stream);
  }
};

TEST_F(MockCuda, PreparedLaunchesCanBeCapturedOnTheCallersStream) {
  const Launcher launcher = open(0);
  CUstream stream = stream_on(0);
  const Weights weights = pack(launcher, stream);
  const std::vector<Work> packing = mock::take_work();
  EXPECT_THAT(packing, testing::AllOf(testing::SizeIs(2), Each(Field(&Work::stream, stream))));
  EXPECT_EQ(packing.at(0).args.at(1), std::string(1, '\0')) << "a packer's results start as zeros";
  launcher.prepare({kMost, kN, kK});
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  std::vector<Work> last_steps;
  for (std::int64_t m = 1; m <= kMost; ++m) {
    launch(launcher, weights, m, stream);
    const std::vector<Work> work = mock::take_work();
    EXPECT_THAT(work, Each(Field(&Work::stream, stream)));
    EXPECT_FALSE(work.at(0).overlap) << "it may not start before the caller's work ends";
    last_steps.push_back(work.back());
  }
  launch(launcher, weights, 0, stream);
  EXPECT_THAT(mock::take_work(), testing::IsEmpty());
  CUgraph graph = nullptr;
  cuStreamEndCapture(stream, &graph);

  EXPECT_TRUE(last_steps[4 - 1].overlap);
  EXPECT_GT(last_steps[128 - 1].cluster[0], 1);
  EXPECT_GT(last_steps[128 - 1].smem, 48 << 10);
  EXPECT_THAT(last_steps[128 - 1].args, testing::Contains(testing::SizeIs(sizeof(CUtensorMap))));
}

TEST_F(MockCuda, ALaunchKeepsNothingOfTheOneBeforeThatHasChanged) {
  const Launcher launcher = open(0);
  CUstream stream = stream_on(0);
  const Weights weights = pack(launcher, stream);
  const auto arguments = [&](std::int64_t m, std::uintptr_t a) {
    launcher.launch({m, kN, kK}, weights,
                    {{"a", place(a), DType::bf16, {m, kK}}, {"c", place(7), DType::bf16, {m, kN}}},
                    {place(8), launcher.workspace_bytes({m, kN, kK})}, stream);
    return mock::take_work().back().args;
  };
  const auto maps_of = [](std::vector<std::string> args) {
    std::erase_if(args, [](const std::string& arg) { return arg.size() != sizeof(CUtensorMap); });
    return args;
  };
  const auto first = arguments(128, 6);
  EXPECT_EQ(arguments(128, 6), first);
  const auto moved = arguments(128, 9);
  EXPECT_NE(moved.front(), first.front());
  EXPECT_NE(maps_of(moved), maps_of(first));
  for (std::int64_t m = 100; m < 128; ++m) {
    EXPECT_NE(maps_of(arguments(m, 6)), maps_of(first)) << m;
    EXPECT_EQ(arguments(128, 6), first) << m;
  }
}

TEST_F(MockCuda, AThreadKeepsItsOwnGpu) {
  for (const int own : {-1, 0}) {
    cuCtxSetCurrent(own < 0 ? nullptr : context_of(own));
    const Launcher launcher = open(1);
    CUstream stream = stream_on(1);
    const Weights weights = pack(launcher, stream);
    for (const std::int64_t m : {4, 128}) launch(launcher, weights, m, stream);
    EXPECT_THAT(error_of([&] { launch(launcher, weights, 4, stream_on(0)); }),
                testing::HasSubstr("launching"));
    const std::unique_ptr<Device> device = open_device("cuda:1");
    device->synchronize();
    EXPECT_EQ(mock::current_gpu(), own);
    device->make_current();
    device->record([&](Stream on) { launch(launcher, weights, 4, static_cast<CUstream>(on)); })->run_us();
    EXPECT_EQ(mock::current_gpu(), 1);
  }
  EXPECT_THAT(error_of([&] { launch(open(0), pack(open(1), nullptr), 4, nullptr); }),
              testing::HasSubstr("the weights are on cuda:1"));
}

TEST_F(MockCuda, AHostStepRunsOnTheLaunchersGpu) {
  add_winners({{{1, 4}, "scale_host"}}, "sm_90a", mock::kBookName);
  cuCtxSetCurrent(context_of(0));
  const Launcher launcher(Book::open("tilebook.db"), "scale_rows", "cuda:1");
  launcher.prepare({1, 4});
  alignas(16) std::array<CUcontext, 2> seen{};
  launcher.launch({1, 4}, launcher.adopt("plain", {1, 4}, {{"w", place(1), DType::f32, {4}}}),
                  {{"x", place(2), DType::f32, {1, 4}}, {"y", seen.data(), DType::f32, {1, 4}}}, {});
  EXPECT_THAT(seen, Each(context_of(1)));
  EXPECT_EQ(mock::current_gpu(), 0);
}

TEST_F(MockCuda, TheSourceExportAsksWhatTheLibraryAsks) {
  if (run({"env", "nvcc", "--version"}).status != 0) GTEST_SKIP() << "there is no nvcc on the PATH";
  ASSERT_THAT(tuner({"export", "--format", "source", "--device", mock::kBookName, "--out", "layer.cu"}),
              Exits(0));
  write("use.cu", fmt::format(R"(#include "layer.cu"
    namespace op = tilebook_nvfp4_linear;
    static void* place(unsigned long number) {{ return reinterpret_cast<void*>(number << 32); }}
    extern "C" void pack(void* stream) {{ op::pack(place(1), place(2), place(5), 1, {0}, {1}, stream); }}
    extern "C" void run(long m, void* stream) {{
      op::run(place(6), place(3), place(4), place(7), place(5), place(8), m, {0}, {1}, stream);
    }})",
                              kN, kK));
  ASSERT_THAT(run(compiler_of("layer.cu") + Words{"--no-compress", "-cudart", "none", "-shared", "-Xcompiler",
                                                  "-fPIC", "use.cu", "-o", "use.so"}),
              Exits(0));
  void* const exported = dlopen("./use.so", RTLD_LAZY);  // the mock lacks what `<<<>>>` would call
  ASSERT_NE(exported, nullptr) << dlerror();

  for (const int gpu : {0, 1}) {
    // A new thread has no context, and the runtime then gives it GPU 0.
    std::jthread([&] {
      CUstream stream = stream_on(gpu);
      mock::take_work();
      const auto work_of = [&](const auto& action) {
        cuCtxSetCurrent(gpu == 0 ? nullptr : context_of(gpu));
        action();
        return mock::take_work();
      };
      const Launcher launcher = open(gpu);
      Weights weights;
      EXPECT_EQ(work_of([&] { weights = pack(launcher, stream); }),
                work_of([&] { reinterpret_cast<void (*)(void*)>(dlsym(exported, "pack"))(stream); }));
      for (std::int64_t m = 0; m <= 128; ++m) {
        EXPECT_EQ(work_of([&] { launch(launcher, weights, m, stream); }), work_of([&] {
                    reinterpret_cast<void (*)(long, void*)>(dlsym(exported, "run"))(m, stream);
                  }))
            << "M=" << m;
      }
    });
  }
}

TEST_F(MockCuda, ManyThreadsAreCleanUnderThreadSanitizer) {
  if (!has_race_finder()) GTEST_SKIP() << "the compiler has no ThreadSanitizer";
  EXPECT_THAT(run(Words{"env", "LD_LIBRARY_PATH=" TILEBOOK_BUILD_DIR "/mock-cuda"} +
                  race_finder({"nvfp4_linear", format_shape(Shape{kMost, kN, kK}), "cuda:0", "cuda:1"})),
              Exits(0));
}

}  // namespace
}  // namespace tilebook::test
#else
TEST(MockCuda, IsLeftOut) { GTEST_SKIP() << "this build has no CUDA headers"; }
#endif

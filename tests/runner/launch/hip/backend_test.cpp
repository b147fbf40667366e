// The HIP back end's own code: against the stand-in runtime, and on whatever GPU HIP finds.
#include <bit>
#include <cstdlib>
#include <tilebook/launch.hpp>

#include "runner/launch/memory.hpp"
#include "runner/launch/program.hpp"
#include "runner/launch/rocm.hpp"
#include "runner/model/model.hpp"
#include "support/sandbox.hpp"

namespace tilebook::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Hip : public Sandbox {
 protected:
  // Multiplies ones from tilebook.db, directly and in a graph, so each element is K.
  static void launch_from_book(const std::string& id, std::int64_t m, std::int64_t n, std::int64_t k,
                               const TableOptions& options = {}) {
    const std::unique_ptr<Device> device = open_device(id);
    const auto upload = [&](const auto& values) {
      Memory memory(*device, values.size() * sizeof values[0]);
      device->upload(memory.data(), values.data(), memory.size());
      return memory;
    };
    const Memory a = upload(std::vector<std::uint16_t>(m * k, 0x3F80));
    const Memory b = upload(std::vector<std::uint8_t>(n * k / 2, 0x22));
    const Memory scales = upload(std::vector<std::uint8_t>(n * k / 32, 127));
    const Memory c(*device, 2 * m * n);

    const Launcher gemm(Book::open("tilebook.db"), "mxfp4_gemm", id, options);
    const Memory workspace(*device, gemm.prepare({m, n, k}, m));
    const Weights weights = gemm.pack(
        {m, n, k},
        {{"b", b.data(), DType::e2m1x2, {n, k / 2}}, {"b_scale", scales.data(), DType::e8m0, {n, k / 32}}},
        device->stream());
    const auto launch = [&](Stream stream) {
      gemm.launch({m, n, k}, weights,
                  {{"a", a.data(), DType::bf16, {m, k}}, {"c", c.data(), DType::bf16, {m, n}}},
                  {workspace.data(), workspace.size()}, stream);
    };
    const auto take_result = [&] {
      std::vector<std::uint16_t> got(m * n);
      device->download(got.data(), c.data(), c.size());
      device->fill(c.data(), 0, c.size(), device->stream());
      return got;
    };
    const auto right = testing::Each(std::bit_cast<std::uint32_t>(static_cast<float>(k)) >> 16);
    launch(device->stream());
    EXPECT_THAT(take_result(), right);
    const std::unique_ptr<Batch> graph = device->record(launch);
    EXPECT_THAT(take_result(), testing::Each(0));
    graph->run_us();
    EXPECT_THAT(take_result(), right);
  }

  // Sizes on both sides of the block of zeros that a clear starts from.
  static void clear_in_a_graph() {
    const std::unique_ptr<Device> device = open_device("hip:0");
    const Step step{.kind = Step::Kind::clear, .args = {{.kind = Arg::Kind::buffer, .value = 0}}};
    const Buffer buffer{.name = "y", .shape = {Expr::slot(0)}, .use = Buffer::Use::output};
    const Program program(*device, {.recipe = {.dims = {"N"}, .buffers = {buffer}, .steps = {step}}});
    for (const std::int64_t bytes : {1, 4099, (20 << 20) + 3}) {
      const Memory memory(*device, bytes + 2);
      const std::array<void*, 1> buffers{memory.data() + 1};
      const auto graph =
          device->record([&](Stream stream) { program.launch(Shape{bytes}, buffers, stream); });
      for (int replay = 0; replay < 2; ++replay) {
        std::string got(memory.size(), 0);
        device->fill(memory.data(), '#', memory.size(), device->stream());
        graph->run_us();
        device->download(got.data(), memory.data(), got.size());
        EXPECT_TRUE(got == "#" + std::string(bytes, 0) + "#") << bytes;
      }
    }
  }

  // A write far out of bounds in half of the variants.
  static void sweep_past_faults() {
    write("k/op.toml", R"(name = "twice"
dims = ["N"]
tensor = [{ name = "x", dtype = "f32", shape = ["N"], fill = "normal" }, { name = "y", dtype = "f32", shape = ["N"], output = true }])");
    const std::string common = R"(op = "twice"
source = "../kernel.cpp"
step = [{ kernel = "twice", items = "N", args = ["x", "y", "N"] }]
)";
    write("k/plain/family.toml",
          common + "name = 'plain'\nbackend = 'cpu'\nrole = 'reference'\naxes = { FAULT = [false] }");
    write("k/faulty/family.toml",
          common + "name = 'faulty'\nbackend = 'hip'\naxes = { FAULT = [true, false] }");
    write("k/kernel.cpp", R"(TB_KERNEL(twice, const float* x, float* y, int n) {
  TB_FOR_EACH(i, n) y[i + (FAULT ? 1LL << 42 : 0)] = 2 * x[i];
})");
    ASSERT_THAT(
        tuner({"sweep", "--device", "hip:0", "--op", "twice", "--kernels", "k", "--shape", "100", "300"}),
        Exits(0));
    EXPECT_THAT(rows("SELECT params, status, count(*) FROM results WHERE latest GROUP BY 1, 2"),
                ElementsAre("FAULT=false|ok|2", "FAULT=true|crash|2"));
  }
};

class StandIn : public Hip {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(kFolder)) GTEST_SKIP() << "built without HIP's headers, or for NVIDIA";
    setenv("ROCM_PATH", kFolder, 1);
    model::register_backend();
  }

  void TearDown() override {
    for (const char* name : {"ROCM_PATH", "STAND_IN_ARCH"}) unsetenv(name);
  }

  static Ran check_with(const std::string& setting, const std::string& device = "hip:0") {
    return run({"env", setting, tuner_path(), "check", "--device", device, "--op", "mxfp4_gemm", "--shape",
                "1x16x64"});
  }

  static constexpr const char* kFolder = TILEBOOK_BUILD_DIR "/stand-in-rocm";
};

TEST_F(StandIn, SweepsAndLaunchesFromTheBook) {
  EXPECT_THAT(tuner({"devices"}).out,
              AllOf(HasSubstr("hip:1"), HasSubstr("Stand-in gfx90a (2 CUs)"), HasSubstr("HIP 7.0")));
  ASSERT_THAT(tuner({"sweep", "--device", "hip:1", "--op", "mxfp4_gemm", "--shape", "3x32x128", "--where",
                     "COLUMNS == 1 and LANES_K == 4"}),
              Exits(0));
  EXPECT_THAT(rows("SELECT DISTINCT family, status, cache, substr(compiler, 1, 6) FROM results ORDER BY 1"),
              ElementsAre("hip_mxfp4_floor|ok|cold|hipRTC", "hip_mxfp4_portable|ok|cold|hipRTC"));
  launch_from_book("hip:0", 3, 32, 128);
  launch_from_book("hip:1", 21, 32, 128);
}

// Its cache is too large for the model to evict by reading.
TEST_F(StandIn, SweepsTheGfx950Families) {
  setenv("STAND_IN_ARCH", "gfx950", 1);
  ASSERT_THAT(tuner({"sweep", "--device", "hip:0", "--op", "mxfp4_gemm", "--shape", "4x32x512", "--layout",
                     "aiter", "--budget", "2", "--cache", "flush"}),
              Exits(0));
  EXPECT_THAT(rows("SELECT substr(family, 1, 7), layout FROM winners"), ElementsAre("gfx950_|aiter"));
}

TEST_F(StandIn, AFaultCostsOnlyItsVariant) {
  sweep_past_faults();
  EXPECT_THAT(rows("SELECT message FROM results WHERE status = 'crash'"),
              testing::Each(HasSubstr("hipErrorIllegalAddress")));
}

TEST_F(StandIn, ClearsInAGraphWhereAMemsetDoesNot) {
  const std::unique_ptr<Device> device = open_device("hip:0");
  const Memory memory(*device, 1);
  device->record([&](Stream stream) { device->fill(memory.data(), 0, 1, stream); })->run_us();
  char after_memset = 0;
  device->download(&after_memset, memory.data(), 1);
  ASSERT_NE(after_memset, 0);
  clear_in_a_graph();
}

TEST_F(StandIn, SaysWhatIsMissing) {
  EXPECT_THAT(check_with("ROCM_PATH=nowhere"), Refuses("no HIP runtime; install ROCm"));
  EXPECT_THAT(check_with("STAND_IN_GPUS=0"), Refuses("/dev/kfd: hipErrorNoDevice"));
  EXPECT_THAT(check_with("STAND_IN_VERSION=50221153"), Refuses("ROCm 5.2; install 5.7 or later"));
  EXPECT_THAT(check_with("STAND_IN_GPUS=1", "hip:1"), Refuses("hip:1"));
  EXPECT_THAT(tuner({"sweep", "--device", "hip:0", "--op", "mxfp4_gemm", "--shape", "1x65536x65536"}),
              Refuses("memory"));
}

TEST_F(StandIn, ErrorsNameTheActionAndLeaveTheDeviceUsable) {
  const std::unique_ptr<Device> device = open_device("hip:0");
  EXPECT_THAT([&] { device->allocate(1ULL << 40); },
              ThrowsMessage<Error>(HasSubstr("bytes: hipErrorOutOfMemory")));
  EXPECT_THAT([&] { device->load("no code object"); },
              ThrowsMessage<Error>(HasSubstr("loading a binary: hipErrorInvalidImage")));
  EXPECT_THAT([&] { device->launch({}, nullptr); },
              ThrowsMessage<Error>(HasSubstr("launching: hipErrorInvalidHandle")));
  const KernelCall huge{.grid = {1U << 24, 1, 1}, .block = {256, 1, 1}};
  EXPECT_THAT([&] { device->launch(huge, nullptr); }, ThrowsMessage<Error>(HasSubstr("2^32")));
  EXPECT_THAT([&] { device->record([&](Stream) { device->synchronize(); }); },
              ThrowsMessage<Error>(HasSubstr("hipErrorStreamCaptureUnsupported")));
  EXPECT_NO_THROW(device->synchronize());
}

TEST_F(StandIn, ClangTakesOverFromAHiprtcThatCrashes) {
  const Ran ran =
      tuner({"compile", "--arch", "gfx1100", "--op", "mxfp4_gemm", "--shape", "1x16x64", "--sample", "1"});
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, HasSubstr("vgprs="));
}

TEST_F(Hip, ReadsTheClockAndOtherUsersFromTheKernelDriver) {
  write("bus/pci/devices/0000:c1:00.0/hwmon/hwmon3/freq1_input", "2100000000\n");
  write("class/kfd/kfd/topology/nodes/2/properties", "simd_count 1024\nlocation_id 49408\ndomain 0\n");
  write("class/kfd/kfd/topology/nodes/2/gpu_id", "4321\n");
  for (const auto& [process, gpu] : {std::pair("10", "4321"), {"11", "4321"}, {"12", "7"}})
    write(std::string("class/kfd/kfd/proc/") + process + "/queues/0/gpuid", gpu);
  EXPECT_EQ(amd_health("0000:c1:00.0", ".").clock_mhz, 2100);
  EXPECT_EQ(amd_health("0000:c1:00.0", ".").other_processes, 1);
  EXPECT_EQ(amd_health("0000:c2:00.0", ".").other_processes, 0);
}

class GpuHip : public Hip {
 protected:
  void SetUp() override {
    if (tuner({"devices"}).out.find("hip:0") == std::string::npos) GTEST_SKIP() << "no HIP device";
  }
};

TEST_F(GpuHip, SweepsAndLaunchesFromTheBook) {
  ASSERT_THAT(tuner({"sweep", "--device", "hip:0", "--op", "mxfp4_gemm", "--shape", "4x2880x512"}), Exits(0));
  EXPECT_THAT(rows("SELECT DISTINCT status FROM results"), ElementsAre("ok"));
  for (const int m : {4, 21}) launch_from_book("hip:0", m, 2880, 512);
}

TEST_F(GpuHip, ClearsInAGraph) { clear_in_a_graph(); }

TEST_F(GpuHip, AFaultCostsOnlyItsVariant) { sweep_past_faults(); }

}  // namespace
}  // namespace tilebook::test

// The model replaces the wrappers, so it cannot show a mistake inside one. This reads the PTX that they give.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <regex>

#include "raw_kernels.hpp"

namespace tilebook::test {
namespace {

// A cubin with line information holds its PTX, with zeros for line ends. Registers that are set to a constant
// are replaced by it, and blanks are dropped.
std::string ptx_of(std::string cubin) {
  std::ranges::replace(cubin, '\0', '\n');
  const std::size_t start = cubin.find(".version ");
  const std::string text = cubin.substr(start, cubin.find("\n}\n", cubin.rfind("ret;")) - start);
  const std::regex piece(R"(mov\.[bsu]\d+\s+(%\w+), (\d+);|%\w+|\S)");
  std::map<std::string, std::string> constants;
  std::string ptx;
  for (std::sregex_iterator match(text.begin(), text.end(), piece); match != std::sregex_iterator();
       ++match) {
    if ((*match)[1].matched) {
      constants[match->str(1)] = match->str(2);
    } else {
      ptx += constants.contains(match->str()) ? constants[match->str()] : match->str();
    }
  }
  return ptx;
}

class Wrappers : public testing::Test {
 protected:
  void SetUp() override {
    CompileJob job = job_for(test_kernel("wrappers.cu"), "sm_100a");
    job.flags = {"-lineinfo"};
    Binary binary;
    try {
      binary = nvrtc_compiler().compile(job);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    ASSERT_TRUE(binary.ok) << binary.log;
    ptx = ptx_of(binary.bytes);
  }

  void expect(const std::string& instruction) const {
    std::string bare = instruction;
    std::erase(bare, ' ');
    EXPECT_NE(ptx.find(bare + ";"), std::string::npos) << instruction;
  }

  std::string ptx;
};

TEST_F(Wrappers, TensorCoreOperandsAreInTheManualsOrder) {
  for (const std::string group : {".cta_group::1", ".cta_group::2"}) {
    const auto mma = [&](const std::string& kind, int accumulate) {
      expect(fmt::format("setp.ne.u32 p, {}, 0; tcgen05.mma{}.kind::{} [11], 12, 13, 14, [15], [16], p",
                         accumulate, group, kind));
    };
    expect("tcgen05.alloc" + group + ".sync.aligned.shared::cta.b32 [8], 64");
    expect("tcgen05.relinquish_alloc_permit" + group + ".sync.aligned");
    expect("tcgen05.dealloc" + group + ".sync.aligned.b32 128, 64");
    expect("tcgen05.cp" + group + ".32x128b.warpx4 [4], 22");
    expect("tcgen05.commit" + group + ".mbarrier::arrive::one.shared::cluster.b64 [24]");
    expect("tcgen05.commit" + group +
           ".mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [24], 3");
    const bool cuda_12_8 = ptx.starts_with(".version8.7");
    const std::string nvfp4 =
        cuda_12_8 ? "mxf4nvf4.block_scale.scale_vec::4X" : "mxf4nvf4.block_scale.block16";
    const std::string mxfp4 = cuda_12_8 ? "mxf4.block_scale.scale_vec::2X" : "mxf4.block_scale.block32";
    mma(nvfp4, 1);
    mma(nvfp4 + ".collector::a::fill", 0);
    mma(nvfp4 + ".collector::a::use", 1);
    mma(mxfp4 + ".collector::a::lastuse", 1);
  }
  expect("tcgen05.wait::ld.sync.aligned");
  expect("tcgen05.fence::before_thread_sync");
  expect("tcgen05.fence::after_thread_sync");
}

// The kernel stores a load's values in order, so the stores must name its registers in order.
TEST_F(Wrappers, LoadsFillTheirArraysInOrder) {
  for (const std::string shape : {"32x32b.x8", "32x32b.x16", "32x32b.x32", "16x256b.x4"}) {
    std::smatch load;
    ASSERT_TRUE(std::regex_search(
        ptx, load, std::regex("tcgen05.ld.sync.aligned." + shape + R"(.b32\{([^}]*)\},\[40\];)")))
        << shape;
    const std::string registers = load.str(1) + ",";
    const std::string rest = load.suffix();
    const std::regex store(R"(st\.volatile[^;]*,(%\w+);)");
    std::string stored;
    for (std::sregex_iterator match(rest.begin(), rest.end(), store); match != std::sregex_iterator();
         ++match)
      stored += match->str(1) + ",";
    EXPECT_THAT(stored, testing::StartsWith(registers)) << shape;
  }
}

TEST_F(Wrappers, CopyAndBarrierOperandsAreInTheManualsOrder) {
  const std::string bulk = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes";
  const std::string tensor = "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes";
  expect(tensor + ".L2::cache_hint [128], [640, {1, 2, 3}], [24], 99");
  expect(tensor + ".cta_group::2.L2::cache_hint [128], [640, {1, 2, 3}], [24], 99");
  expect(tensor + ".multicast::cluster.L2::cache_hint [128], [640, {1, 2, 3}], [24], 5, 99");
  expect(bulk + ".L2::cache_hint [128], [640], 48, [24], 99");
  expect(bulk + ".multicast::cluster.L2::cache_hint [128], [640], 48, [24], 5, 99");
  expect("cp.async.cg.shared.global [128], [640], 16, 0");
  expect("mbarrier.init.shared::cta.b64 [24], 7");
  expect("mbarrier.arrive.shared::cta.b64 _, [24]");
  expect("mbarrier.arrive.expect_tx.shared::cta.b64 _, [24], 48");
  expect("mbarrier.try_wait.parity.shared::cta.b64 p, [24], 1");
  expect("mbarrier.try_wait.parity.shared::cta.b64 p, [24], 0, 500");
  expect("bar.sync 3, 96");
  EXPECT_THAT(ptx, testing::ContainsRegex("mapa.shared::cluster.u32%r[0-9]+,24,2;"));
}

}  // namespace
}  // namespace tilebook::test

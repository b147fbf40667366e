// The schedules of the sm_90a families that a small shape does not reach, on the model.
#include "support/sandbox.hpp"

namespace tilebook::test {
namespace {

class Hopper : public Sandbox {
 protected:
  static Ran check(const std::string& op, const std::string& shape, const Words& variants) {
    return tuner(Words{"check", "--device", "model:sm_90a", "--op", op, "--shape", shape, "--variant"} +
                 variants);
  }
};

// 134 tiles on 132 multiprocessors: two are shared out, or all are.
TEST_F(Hopper, StreamKIsRightAfterAWholeWave) {
  const std::string variant = "sm90_mxfp4_stream_k:TILE_M=64,TILE_N=128,STREAMED_WAVES=";
  EXPECT_THAT(check("mxfp4_gemm", "65x8528x192", {variant + "1", variant + "2"}), Exits(0));
}

// 36 tiles of 5 steps on 132 multiprocessors, so that some runs cross a tile's end and some lie inside one.
TEST_F(Hopper, StreamKAddsSeveralPartsOfATile) {
  EXPECT_THAT(check("nvfp4_linear", "75x3344x576",
                    {"sm90_nvfp4_linear_stream_k:TILE_M=72,TILE_N=192,STREAMED_WAVES=1"}),
              Exits(0));
}

// At 13x208x3264 the last strip is moved back, the rings go round, and a stage of two units ends past K. At
// 27x80x64 there are several tiles of tokens, and most warps have no work.
TEST_F(Hopper, StripsAreRightAtRaggedSizes) {
  for (const std::string op : {"mxfp4_linear", "nvfp4_linear"}) {
    const std::string family = "sm90_" + op + "_strip:";
    for (const char* shape : {"13x208x3264", "27x80x64"}) {
      EXPECT_THAT(check(op, shape,
                        {family + "TILE_M=8,TILE_N=48,WARPS=4,SPLIT_K=2,STAGES=2,UNITS=2",
                         family + "TILE_M=16,TILE_N=80,WARPS=8,SPLIT_K=1,STAGES=3,UNITS=1"}),
                  Exits(0))
          << op << " at " << shape;
    }
  }
}

TEST_F(Hopper, TeamsAndClustersShareOutAnOddNumberOfTokenTiles) {
  const std::string family =
      "sm90_nvfp4_linear_wgmma:TILE_N=64,WARPGROUPS=1,TILE_K=256,GROUP=2,IN_CLUSTER=true,MULTICAST=1,STAGES="
      "3,"
      "EVICT_FIRST=false,";
  EXPECT_THAT(check("nvfp4_linear", "110x80x832",
                    {family + "TILE_M=104,TEAMS=2,SPLIT_K=3", family + "TILE_M=40,TEAMS=4,SPLIT_K=1"}),
              Exits(0));
}

}  // namespace
}  // namespace tilebook::test

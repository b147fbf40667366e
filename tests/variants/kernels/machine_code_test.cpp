// What the assembler makes of the CUDA families, which the instruction model does not see.
#include <map>
#include <set>

#include "support/disassembly.hpp"
#include "support/sandbox.hpp"
#include "variants/core/text.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

int number_after(std::string_view text, std::string_view mark, int base = 10) {
  return std::stoi(std::string(text.substr(text.find(mark) + mark.size())), nullptr, base);
}

// A wgmma reads its registers of A until a wait has covered its group, and nothing protects them until then.
// This follows every path through a listing, with the groups that are in flight.
class OperandWatch {
 public:
  explicit OperandWatch(std::string_view listing) {
    for (std::string_view line : split(listing, '\n')) {
      if (line.starts_with(".L_")) labels_[line.substr(0, line.find(':'))] = code_.size();
      if (has(line, "*/") && line.ends_with(';')) code_.push_back(trim(line.substr(line.find("*/") + 2)));
    }
  }

  /// The first instruction that overwrites one of them; empty if none does.
  std::string first_hazard() const {
    std::set<std::pair<std::size_t, Groups>> seen;
    std::vector<std::pair<std::size_t, Groups>> open;
    for (std::size_t at = 0; at < code_.size(); ++at) {
      if (has(code_[at], "GMMA.")) open.emplace_back(at, Groups(1));
    }
    while (!open.empty()) {
      auto [at, groups] = open.back();
      open.pop_back();
      if (at == code_.size() || !seen.emplace(at, groups).second) continue;
      const bool guarded = code_[at].starts_with('@');
      const std::string_view text = code_[at].substr(guarded ? code_[at].find(' ') + 1 : 0);
      if (overwrites(text, groups)) return std::string(text);
      advance(text, groups);
      if (groups == Groups(1)) continue;
      const bool branches = text.starts_with("BRA");
      if (branches)
        open.emplace_back(labels_.at(text.substr(text.find(".L_"), text.find(')') - text.find(".L_"))),
                          groups);
      if (guarded || (branches ? has(text, ",") : !text.starts_with("EXIT")))
        open.emplace_back(at + 1, groups);
    }
    return "";
  }

 private:
  using Groups =
      std::vector<std::set<int>>;  // each instruction's first register; the last group is still open

  static bool overwrites(std::string_view text, const Groups& groups) {
    const std::string_view name = text.substr(0, text.find(' '));
    if (!text.substr(name.size()).starts_with(" R") || text[name.size() + 2] == 'Z') return false;
    const int first = number_after(text, " R");
    const int count = has(name, ".128") ? 4 : has(name, ".64") || has(name, ".WIDE") ? 2 : 1;
    return !has(name, "GMMA.") && std::ranges::any_of(groups, [&](const std::set<int>& group) {
      return group.lower_bound(first - 3) != group.lower_bound(first + count);
    });
  }

  static void advance(std::string_view text, Groups& groups) {
    if (has(text, "GMMA.")) {
      if (const std::string_view a = text.substr(text.find(',')); a.starts_with(", R"))
        groups.back().insert(number_after(a, "R"));
      if (has(text, "gsb0")) groups.emplace_back();
    } else if (text.starts_with("WARPGROUP.DEPBAR")) {
      const std::ptrdiff_t left = number_after(text, "0x", 16) + 1;
      if (std::ssize(groups) > left) groups.erase(groups.begin(), groups.end() - left);
    }
  }

  std::vector<std::string_view> code_;
  std::map<std::string_view, std::size_t> labels_;
};

TEST(OperandWatch, FindsAWriteThatALoopBringsRound) {
  const auto listing = [](const std::string& left) {
    return ".L_x_1:\n/*0*/ HMUL2.BF16_V2 R6, R1, R2 ;\n/*1*/ HGMMA.64x8x16.F32.BF16 R24, R4, gdesc[UR4], "
           "R24, gsb0 ;\n"
           "/*2*/ WARPGROUP.DEPBAR.LE gsb0, " +
           left + " ;\n/*3*/ @P0 BRA `(.L_x_1) ;\n/*4*/ EXIT ;\n";
  };
  EXPECT_EQ(OperandWatch(listing("0x0")).first_hazard(), "");
  EXPECT_THAT(OperandWatch(listing("0x1")).first_hazard(), HasSubstr("HMUL2"));
}

class MachineCode : public Sandbox {
 protected:
  void SetUp() override {
    if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
    if (const std::string why = missing_disassembler("cuda"); !why.empty()) GTEST_SKIP() << why;
  }

  static void compile(const std::string& arch, const std::string& op, const std::string& shape,
                      const Words& more) {
    const Ran ran =
        tuner(Words{"compile", "--arch", arch, "--op", op, "--shape", shape, "--out", "out"} + more);
    ASSERT_THAT(ran, Exits(0));
    EXPECT_THAT(ran.err, testing::Not(testing::HasSubstr("the compiler said")));
  }
};

TEST_F(MachineCode, BlackwellPresetsUseTheScaledMmaAndTmaAndSpillNothing) {
  for (const std::string shape : {"256x4096x7168", "512x4096x7168", "256x3072x4096", "512x3072x7168"})
    compile("sm_100a", "nvfp4_dual_gemm", shape, {"--variant", "sm100_dual:entry_" + shape});
  for (const fs::directory_entry& cubin : fs::directory_iterator("out")) {
    const std::string listing = disassemble(cubin);
    ASSERT_THAT(listing, testing::AllOf(HasSubstr("UTCOMMA.4X"), HasSubstr("UTCCP"), HasSubstr("UTMALDG")));
    EXPECT_THAT(cubin_resources(cubin), testing::ContainsRegex("STACK:0 .*LOCAL:0 "));

    // As in the entry: no fence of the whole GPU, waits that sleep, and at most 91 instructions from a
    // stage's wait to its first MMA.
    EXPECT_FALSE(has(listing, "MEMBAR.ALL.GPU")) << cubin;
    EXPECT_TRUE(has(listing, "NANOSLEEP.SYNCS")) << cubin;
    const std::string before = listing.substr(0, listing.find("UTCOMMA"));
    EXPECT_LE(std::ranges::count(before.substr(before.rfind("TRYWAIT")), ';'), 91) << cubin;
  }
}

TEST_F(MachineCode, AB300GetsEveryBlackwellFamily) {
  for (const char* family : {"sm100_dual", "sm100_dual_pair", "sm100_dual_split_k"})
    compile("sm_103a", "nvfp4_dual_gemm", "256x3072x4096", {"--family", family, "--sample", "1"});
  compile("sm_103a", "mxfp4_gemm", "16x2112x7168", {"--family", "sm100_mxfp4", "--sample", "1"});
  for (const fs::directory_entry& cubin : fs::directory_iterator("out"))
    EXPECT_THAT(disassemble(cubin), testing::AllOf(HasSubstr("sm_103a"), HasSubstr("UTCOMMA")));
}

TEST_F(MachineCode, WgmmaOverlapsItsGroupsAndKeepsTheirOperands) {
  for (const auto& [op, family] : {std::pair("mxfp4_gemm", "sm90_mxfp4_wgmma"),
                                   {"nvfp4_dual_gemm", "sm90_dual_wgmma"},
                                   {"nvfp4_linear", "sm90_nvfp4_linear_wgmma"}}) {
    for (const char* shape : {"16x7168x4096", "256x3072x1536"})
      compile("sm_90a", op, shape, {"--family", family, "--sample", "2"});
  }
  // These tiles almost fit in an even share of the registers.
  for (const std::string tile : {"TILE_M=144,TILE_N=192,WARPGROUPS=3", "TILE_M=80,TILE_N=256,WARPGROUPS=4"}) {
    compile("sm_90a", "nvfp4_linear", "720x4096x4096",
            {"--variant", "sm90_nvfp4_linear_wgmma:" + tile + ",TEAMS=1,TILE_K=128,GROUP=2,SPLIT_K=1," +
                              "IN_CLUSTER=true,MULTICAST=1,STAGES=4,EVICT_FIRST=false"});
  }
  compile("sm_90a", "nvfp4_linear", "777x5120x8192",
          {"--family", "sm90_nvfp4_linear_stream_k", "--sample", "2"});
  for (const char* shape : {"256x3072x1536", "4096x8192x8192"})
    compile("sm_90a", "mxfp4_gemm", shape, {"--family", "sm90_mxfp4_int8", "--sample", "2"});
  compile("sm_90a", "mxfp4_experts", "2048x32x4x2880x2880",
          {"--variant", "sm90_mxfp4_experts_wgmma:TILE_M=160,TILE_K=128,UP_N=192,DOWN_N=128"});
  compile("sm_90a", "nvfp4_experts", "16x32x4x2880x2880",
          {"--variant", "sm90_nvfp4_experts_wgmma:TILE_M=16,TILE_K=128,UP_N=64,DOWN_N=128"});
  for (const fs::directory_entry& cubin : fs::directory_iterator("out")) {
    const std::string listing = disassemble(cubin);
    EXPECT_THAT(listing, testing::ContainsRegex("DEPBAR.LE gsb0, 0x[12]")) << cubin;
    EXPECT_EQ(OperandWatch(listing).first_hazard(), "") << cubin;
  }
}

}  // namespace
}  // namespace tilebook::test

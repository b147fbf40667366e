// What clang makes of gfx950 kernels, which the instruction model does not see.
#include <map>
#include <set>
#include <utility>

#include "runner/compile/compiler.hpp"
#include "support/disassembly.hpp"
#include "support/sandbox.hpp"
#include "variants/core/text.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

// An MFMA reads all 64 lanes, and what prepares its operands writes only those in `exec`. This follows every
// path through a listing, with whether lanes are masked, and with the registers that would bring them all
// back.
class LaneMaskWatch {
 public:
  explicit LaneMaskWatch(std::string_view listing) {
    bool starts = false;
    for (const std::string_view line : split(listing, '\n')) {
      starts = starts || line.ends_with(">:");
      const std::size_t comment = line.find("// ");
      if (comment == std::string_view::npos) continue;
      const std::int64_t address = std::stoll(std::string(line.substr(comment + 3)), nullptr, 16);
      const std::string_view text = trim(line.substr(0, comment));
      const std::string_view name = text.substr(0, text.find(' '));
      Instruction& instruction = code_[address] = {name, split(text.substr(name.size()), ',')};
      std::ranges::transform(instruction.operands, instruction.operands.begin(), trim);
      if (std::exchange(starts, false)) entries_.push_back(address);
    }
  }

  std::size_t masked_mfmas() const {
    std::set<std::int64_t> masked;
    std::set<std::pair<std::int64_t, Mask>> seen;
    std::vector<std::pair<std::int64_t, Mask>> open;
    open.reserve(entries_.size());
    for (const std::int64_t entry : entries_) open.emplace_back(entry, Mask());
    while (!open.empty()) {
      auto [address, mask] = open.back();
      open.pop_back();
      const auto at = code_.lower_bound(address);
      if (at == code_.end() || !seen.emplace(at->first, mask).second) continue;
      const auto& [name, operands] = at->second;
      if (name.starts_with("v_mfma") && mask.partial) masked.insert(at->first);
      if (name.starts_with("s_") && !operands.empty()) advance(at->second, mask);
      if (name.starts_with("s_cbranch") || name == "s_branch")
        open.emplace_back(
            at->first + 4 +
                (std::int64_t{4} * static_cast<std::int16_t>(std::stoi(std::string(operands[0])))),
            mask);
      if (name != "s_branch" && name != "s_endpgm") open.emplace_back(at->first + 1, mask);
    }
    return masked.size();
  }

 private:
  struct Instruction {
    std::string_view name;
    std::vector<std::string_view> operands;
  };
  struct Mask {
    bool partial = false;
    std::set<std::string_view> restoring;

    auto operator<=>(const Mask&) const = default;
  };

  static void advance(const Instruction& instruction, Mask& mask) {
    const auto& [name, operands] = instruction;
    const bool from_restoring =
        std::any_of(operands.begin() + 1, operands.end(), [&](std::string_view source) {
          return mask.restoring.contains(source) || (source == "exec" && !mask.partial);
        });
    const bool saves = name.find("saveexec") != std::string_view::npos;
    if (operands[0] == "exec") {
      if (from_restoring && (name == "s_or_b64" || name == "s_mov_b64")) {
        mask = {};
        return;
      }
      // A loop gathers the lanes that have left it in the register that it takes out of `exec`.
      if (!mask.partial && name == "s_andn2_b64") mask.restoring.insert(operands[2]);
      mask.partial = true;
    } else if ((saves && !mask.partial) || (from_restoring && (saves || name == "s_mov_b64" ||
                                                               name == "s_xor_b64" || name == "s_or_b64"))) {
      mask.restoring.insert(operands[0]);
    } else if (!name.starts_with("s_cmp")) {
      mask.restoring.erase(operands[0]);
    }
    mask.partial = mask.partial || saves;
  }

  std::map<std::int64_t, Instruction> code_;
  std::vector<std::int64_t> entries_;
};

TEST(LaneMaskWatch, FollowsNestedGuardsAndBranches) {
  const auto masked_with_mfma_at = [](std::size_t place) {
    Words lines = {"s_and_saveexec_b64 s[0:1], vcc", "s_and_saveexec_b64 s[2:3], vcc",
                   "s_or_b64 exec, exec, s[2:3]", "s_or_b64 exec, exec, s[0:1]", "s_endpgm"};
    lines.insert(lines.begin() + static_cast<std::ptrdiff_t>(place), "v_mfma_scale v[0:3], v[4:7]");
    std::string listing = "0 <kernel>:\n";
    for (std::size_t i = 0; i < lines.size(); ++i) listing += lines[i] + " // " + std::to_string(i) + "0:\n";
    return LaneMaskWatch(listing).masked_mfmas();
  };
  for (const std::size_t place : {0, 4}) EXPECT_EQ(masked_with_mfma_at(place), 0) << place;
  for (const std::size_t place : {1, 2, 3}) EXPECT_EQ(masked_with_mfma_at(place), 1) << place;
  EXPECT_EQ(LaneMaskWatch("0 <kernel>:\ns_and_saveexec_b64 s[0:1], vcc // 0:\ns_cbranch_vccz 1 // 4:\n"
                          "s_or_b64 exec, exec, s[0:1] // 8:\nv_mfma_scale v[0:3] // C:\n")
                .masked_mfmas(),
            1);
}

// The parameter is `oldest`, for clang 20, or `newest`.
class Gfx950MachineCode : public Sandbox, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (const std::string why = missing_disassembler("hip"); !why.empty()) GTEST_SKIP() << why;
    clang_ =
        GetParam() == "newest" ? find_clang() : TILEBOOK_SOURCE_DIR "/.tools/clang-oldest/bin/clang++-20";
    if (GetParam() == "oldest" && !fs::exists(clang_))
      GTEST_SKIP() << "needs clang 20, which `scripts/setup test` installs";
  }

  // Gives what the command printed.
  std::string compile(const Words& arguments) const {
    const Ran ran = run(Words{"env", "ROCM_PATH=nowhere", "TILEBOOK_CLANG=" + clang_, tuner_path(), "compile",
                              "--arch", "gfx950", "--out", "out"} +
                        arguments);
    EXPECT_THAT(ran, Exits(0));
    return ran.out;
  }

  // Of all the binaries since the last call.
  static std::size_t masked_mfmas() {
    std::size_t count = 0;
    for (const fs::directory_entry& binary : fs::directory_iterator("out")) {
      const std::string listing = disassemble(binary);
      EXPECT_THAT(listing, HasSubstr("v_mfma_scale")) << binary;
      count += LaneMaskWatch(listing).masked_mfmas();
    }
    fs::remove_all("out");
    return count;
  }

 private:
  std::string clang_;
};

TEST_P(Gfx950MachineCode, ASampleHasNoMaskedMfmaAndNoScratch) {
  for (const auto& [shape, count] :
       {std::pair("4x2880x512", "6"), {"16x2112x7168", "4"}, {"256x3072x1536", "2"}}) {
    const std::string printed =
        compile({"--op", "mxfp4_gemm", "--shape", shape, "--layout", "aiter", "--sample", count});
    EXPECT_THAT(printed, Not(testing::ContainsRegex("(scratch_bytes|spills)=[1-9]")));
    EXPECT_EQ(masked_mfmas(), 0) << printed;
  }
}

// With their MFMAs sunk into the epilogue, these kept every slab's operands until then.
TEST_P(Gfx950MachineCode, ThePipelinedPresetsKeepTheirRegisters) {
  for (const auto& [entry, most] : {std::pair("entry2", 140), {"entry4", 134}}) {
    const std::string printed = compile({"--op", "mxfp4_gemm", "--shape", "64x7168x2048", "--variant",
                                         std::string("gfx950_staged:") + entry + "_64x7168x2048"});
    EXPECT_LE(std::stoi(printed.substr(printed.find("vgprs=") + 6)), most) << entry;
  }
  EXPECT_EQ(masked_mfmas(), 0);
}

TEST_P(Gfx950MachineCode, AUsersKernelGetsTheSameCure) {
  ASSERT_THAT(tuner({"new", "mine"}), Exits(0));
  const std::string family = R"(name = "mine_hip"
    op = "mine"
    backend = "hip"
    source = "kernel.hip"
    step = [{ kernel = "product", block = [64], args = ["x", "y", "M"] }]
  )";
  write("mine/hip/family.toml", family);
  write("mine/hip/kernel.hip", R"(using Codes = int __attribute__((ext_vector_type(8)));
    using Sums = float __attribute__((ext_vector_type(4)));
    extern "C" __global__ void product(const Codes* x, Sums* y, int m) {
      const Codes a = x[threadIdx.x];
      const Sums sums = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a, a, Sums{}, 4, 4, 0, a[4], 0, a[5]);
      if (threadIdx.x % 16 < m) y[threadIdx.x] = sums;
    })");
  const Words mine = {"--kernels", "mine", "--op", "mine", "--shape", "4x64"};
  compile(mine);
  EXPECT_EQ(masked_mfmas(), 0);

  // A later clang may be mended, but this one shows that the watch sees the fault.
  if (GetParam() != "oldest") return;
  write("mine/hip/family.toml", family + "options = ['-mllvm', '-disable-machine-sink=false']");
  compile(mine);
  EXPECT_EQ(masked_mfmas(), 1);
}

INSTANTIATE_TEST_SUITE_P(Clang, Gfx950MachineCode, testing::Values("oldest", "newest"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace tilebook::test

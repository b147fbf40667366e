// The gfx950 families: as real code objects, on the model, and with faults planted in them.
#include <random>
#include <regex>
#include <set>

#include "layouts/aiter.hpp"
#include "support/disassembly.hpp"
#include "support/sandbox.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"
#include "variants/space/selection.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

const Registry& registry() {
  static const Registry builtin({builtin_kernels()});
  return builtin;
}

class Gfx950 : public Sandbox {
 protected:
  void SetUp() override {
    const Ran ran = compile("4x16x64", {"--family", "hip_mxfp4_floor", "--sample", "1"});
    if (ran.err.find("TILEBOOK_CLANG") != std::string::npos) GTEST_SKIP() << ran.err;
    ASSERT_THAT(ran, Exits(0));
  }

  static Ran compile(const std::string& shape, const Words& more) {
    return tuner(Words{"compile", "--arch", "gfx950", "--op", "mxfp4_gemm", "--shape", shape} + more);
  }

  static Ran check(const std::string& shape, const Words& more) {
    return tuner(Words{"check", "--device", "model:gfx950", "--op", "mxfp4_gemm", "--shape", shape} + more);
  }

  // Copies a folder of the built-in kernels to `mine`. In its families' names, `word` becomes "faulty".
  static void copy_folder(const std::string& folder, const std::string& word) {
    fs::create_directories("mine/" + folder);
    fs::copy(builtin_kernels() / folder, "mine/" + folder, fs::copy_options::recursive);
    for (const fs::path& file :
         std::vector<fs::path>(fs::recursive_directory_iterator("mine/" + folder), {})) {
      if (file.filename() == "family.toml")
        write(file, std::regex_replace(read_file(file), std::regex(word), "faulty"));
    }
  }

  static void copy_families() {
    for (const char* folder : {"layouts", "parts", "families/gfx950"}) copy_folder(folder, "gfx950");
  }

  static void expect_right_for_any_m(const std::string& n_and_k, const Words& variants) {
    for (const char* m : {"1x", "4x", "17x", "64x"})
      EXPECT_THAT(check(m + n_and_k, Words{"--variant"} + variants), Exits(0)) << m;
  }
};

struct Preset {
  std::string family;
  int entry;
  std::string shape;
  std::vector<std::int64_t> workgroups;  // of each step
  std::string load_b;                    // the end of the instructions that load weights
  bool prefetches;

  std::string label() const { return "entry" + std::to_string(entry) + "_" + shape; }
  std::string name() const { return "gfx950_" + family + ":" + label(); }
};

void PrintTo(const Preset& preset, std::ostream* out) { *out << preset.family; }

const Preset kPresets[] = {{"registers", 1, "4x2880x512", {180}, "offen nt", false},
                           {"registers", 1, "16x2112x7168", {462, 132}, "offen nt", true},
                           {"registers", 1, "32x4096x512", {256}, "offen nt", false},
                           {"registers", 1, "32x2880x512", {180}, "offen nt", false},
                           {"registers", 1, "64x7168x2048", {448}, "offen nt", true},
                           {"registers", 1, "256x3072x1536", {512}, "offen nt", true},
                           {"staged", 2, "4x2880x512", {90}, "offen nt", false},
                           {"staged", 2, "16x2112x7168", {462, 132}, "offen nt", false},
                           {"staged", 2, "32x4096x512", {256}, "offen nt", false},
                           {"staged", 2, "32x2880x512", {180}, "offen nt", false},
                           {"staged", 2, "64x7168x2048", {48, 224}, "offen nt", true},
                           {"staged", 2, "256x3072x1536", {96, 384}, "offen nt", true},
                           {"staged_rowmajor", 3, "4x2880x512", {180}, "offen", false},
                           {"handoff_rowmajor", 3, "16x2112x7168", {132, 198}, "offen", true},
                           {"staged_rowmajor", 3, "32x4096x512", {512}, "offen", false},
                           {"staged_rowmajor", 3, "32x2880x512", {360}, "offen", false},
                           {"registers_rowmajor", 3, "64x7168x2048", {224}, "offen", true},
                           {"registers_rowmajor", 3, "256x3072x1536", {256}, "offen", true},
                           {"staged", 4, "4x2880x512", {23}, "offen sc0 nt", true},
                           {"staged", 4, "16x2112x7168", {238, 33}, "offen sc0 nt", true},
                           {"staged", 4, "32x4096x512", {128}, "offen sc0 nt", true},
                           {"staged", 4, "32x2880x512", {92}, "offen", true},
                           {"staged", 4, "64x7168x2048", {224}, "offen sc0 nt", true},
                           {"registers", 4, "256x3072x1536", {192, 192}, "offen", true}};

// Whether the first MFMA runs beside loads that no wait has covered. Loads return in order.
bool multiplies_while_loading(std::string_view code) {
  std::int64_t in_flight = 0;
  for (const std::string_view line : split(code.substr(0, code.find("v_mfma")), '\n')) {
    if (line.ends_with(">:") && line.find("<L") == std::string_view::npos) in_flight = 0;
    if (line.find("buffer_load") != std::string_view::npos) ++in_flight;
    if (const std::size_t at = line.find("vmcnt("); at != std::string_view::npos)
      in_flight = std::min<std::int64_t>(in_flight, std::stoi(std::string(line.substr(at + 6))));
  }
  return in_flight > 0;
}

class EachPreset : public Gfx950, public testing::WithParamInterface<Preset> {};

TEST_P(EachPreset, LaunchesAndCompilesAsTheEntryDoes) {
  const Preset& preset = GetParam();
  const Shape shape = parse_shape(preset.shape);
  std::vector<std::int64_t> workgroups;
  for (const Step& step : registry().variant(preset.name()).resolve(target_for_arch("gfx950"), shape).steps) {
    if (step.when.evaluate(shape) != 0) workgroups.push_back(step.grid[0].evaluate(shape));
  }
  EXPECT_EQ(workgroups, preset.workgroups);

  const Ran ran = compile(preset.shape, {"--variant", preset.name(), "--out", "out"});
  ASSERT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, testing::ContainsRegex("vgprs=[1-9].* lds_bytes=[1-9].* scratch_bytes=0 spills=0"));
  EXPECT_EQ(ran.err, "1 of 1 compiled for gfx950\n");  // with no warning

  if (const std::string why = missing_disassembler("hip"); !why.empty()) GTEST_SKIP() << why;
  const std::string code = disassemble(fs::directory_iterator("out")->path());
  const bool wide_tile = preset.family == "registers_rowmajor";
  EXPECT_THAT(
      code, HasSubstr(wide_tile ? "v_mfma_scale_f32_32x32x64_f8f6f4" : "v_mfma_scale_f32_16x16x128_f8f6f4"));
  EXPECT_THAT(
      code, testing::ContainsRegex("buffer_load_dwordx4 [^\n]*" + preset.load_b + " *(offset:[0-9]+ *)?//"));
  EXPECT_EQ(code.find("v_cvt_scalef32_pk_fp4_bf16") == std::string::npos, preset.entry == 2);
  EXPECT_EQ(code.find("s_setprio") != std::string::npos, preset.entry == 1);
  if (preset.prefetches) {
    EXPECT_TRUE(multiplies_while_loading(code));
  }
}

// N leaves the last tile ragged.
TEST_P(EachPreset, IsRightForAnyM) {
  expect_right_for_any_m("144x" + std::to_string(parse_shape(GetParam().shape)[2]), {GetParam().name()});
}

INSTANTIATE_TEST_SUITE_P(Gfx950, EachPreset, testing::ValuesIn(kPresets),
                         [](const auto& each) { return each.param.label(); });

class EachDesign : public Gfx950, public testing::WithParamInterface<std::string> {};

// Drawn from all that is valid, and not only what is offered, so that a few variants hold every value.
TEST_P(EachDesign, CompilesAndIsRightForEveryAxisValue) {
  const std::array families = {&registry().family("gfx950_" + GetParam()),
                               &registry().family("gfx950_" + GetParam() + "_rowmajor")};
  const std::vector<Axis>& axes = families[0]->axes;
  std::set<std::pair<std::size_t, std::size_t>> missing;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    for (std::size_t value = 0; value < axes[axis].texts.size(); ++value) missing.emplace(axis, value);
  }
  const Target target = target_for_arch("gfx950");
  const Shape shape = {64, 80, 1856};
  std::mt19937 random(1);
  Words variants;
  for (int draw = 0; !missing.empty(); ++draw) {
    ASSERT_LT(draw, 1'000'000) << axes[missing.begin()->first].name;
    Variant variant{.family = families[variants.size() % 2]};
    std::size_t news = 0;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const std::size_t value = random() % (random() % 3 == 0 ? 1 : axes[axis].texts.size());
      variant.point.push_back(value);
      news += missing.count({axis, value});
    }
    // The bar for how much a variant must bring falls with time.
    if (news == 0 || news + draw / 2000 < 8 || !variant.why_invalid(target, shape).empty()) continue;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) missing.erase({axis, variant.point[axis]});
    variants.push_back(variant.name());
  }
  EXPECT_THAT(compile(format_shape(shape), Words{"--variant"} + variants), Exits(0));
  expect_right_for_any_m("80x1856", variants);
}

INSTANTIATE_TEST_SUITE_P(Gfx950, EachDesign, testing::Values("registers", "staged", "handoff"),
                         [](const auto& each) { return each.param; });

// Preloaded arguments are the default, so every other detail is tried together with them.
TEST(Gfx950Space, OffersOtherDetailsWithPreloadedArguments) {
  for (const char* family : {"gfx950_registers", "gfx950_staged", "gfx950_handoff"}) {
    const Selection selection(registry(), registry().op("mxfp4_gemm"), target_for_arch("gfx950"),
                              {.families = {family}, .where = "OPTIONS == 'preload' and LOAD_B == 'cg'"});
    EXPECT_THAT(list_variants(selection.chosen(Shape{16, 2112, 7168}), 1), testing::SizeIs(1)) << family;
  }
}

TEST(Gfx950Space, PresetsLoadInTheEntriesOrder) {
  const auto params = [](const std::string& name) { return registry().variant("gfx950_" + name).params(); };
  EXPECT_THAT(params("registers:entry1_16x2112x7168"), HasSubstr("PREFETCH_A=true,PREFETCH_B=ahead"));
  EXPECT_THAT(params("staged:entry2_16x2112x7168"), HasSubstr("FIRST=a,PAD=true,ROTATE=true"));
  for (const char* shape : {"64x7168x2048", "256x3072x1536"})
    EXPECT_THAT(params(std::string("staged:entry2_") + shape), HasSubstr("FIRST=b"));
}

TEST_F(Gfx950, AHandOffNeedsAllWorkgroupsResident) {
  EXPECT_THAT(check("64x2112x7168", {"--variant", "gfx950_handoff_rowmajor:entry3_16x2112x7168"}),
              Refuses("device.sms"));
}

TEST(AiterLayout, HasAitersOffsets) {
  constexpr int kRows = 64, kGroups = 18, kPadded = 24;
  for (int row = 0; row < kRows; ++row) {
    for (int group = 0; group < kGroups; ++group) {
      // Codes are viewed as [rows / 16][16][groups][16 bytes], and the two middle dimensions change places.
      EXPECT_EQ(gfx950::shuffled_codes_offset(row, group, kGroups),
                ((row / 16 * kGroups + group) * 16 + row % 16) * 16);
      // Scales are viewed as [rows / 32][2][16][groups / 8][2][4], and put in the order 0, 3, 5, 2, 4, 1.
      EXPECT_EQ(
          gfx950::shuffled_scale_offset(row, group, kGroups),
          ((((row / 32 * (kPadded / 8) + group / 8) * 4 + group % 4) * 16 + row % 16) * 2 + group / 4 % 2) *
                  2 +
              row / 16 % 2);
    }
  }
}

// AITER leaves it uninitialized. This copy of the op packs NaNs there.
TEST_F(Gfx950, TheScalesPaddingMayHoldAnything) {
  copy_families();
  copy_folder("ops/mxfp4_gemm", "mxfp4(?=_reference)");
  for (const std::string file : {"ops/normal_inputs.hpp", "ops/outlier_inputs.hpp", "ops/reference.hpp"})
    fs::copy(builtin_kernels() / file, "mine/" + file);
  for (const char* file :
       {"ops/mxfp4_gemm/op.toml", "ops/mxfp4_gemm/family.toml", "families/gfx950/base.toml"})
    edit(fs::path("mine") / file, "\"mxfp4_gemm\"", "\"padded\"");
  edit("mine/layouts/pack_aiter.cpp", "kPadding = 127", "kPadding = 255");
  EXPECT_THAT(tuner({"check", "--device", "model:gfx950", "--kernels", "mine", "--op", "padded", "--shape",
                     "5x80x1856", "--variant", "faulty_registers:entry1_64x7168x2048",
                     "faulty_registers:entry4_256x3072x1536"}),
              Exits(0));
}

// `from` becomes `to` in a file below the kernels, and the preset's check must fail with `report`.
struct PlantedFault {
  std::string name, file, from, to, report, variant;
};

void PrintTo(const PlantedFault& fault, std::ostream* out) { *out << fault.variant; }

class Planted : public Gfx950, public testing::WithParamInterface<PlantedFault> {};

TEST_P(Planted, IsCaught) {
  const PlantedFault& fault = GetParam();
  copy_families();
  edit("mine/" + fault.file, fault.from, fault.to);
  const Ran ran = check("17x144x2048", {"--kernels", "mine", "--variant", "faulty_" + fault.variant});
  EXPECT_THAT(ran, Exits(1));
  EXPECT_THAT(ran.out, testing::ContainsRegex(fault.report));
}

const std::string kWrong = "^wrong .*out of tolerance";
const std::string kRace = "race: .*kernel.hip:[0-9]+";
const std::string kRegisters = "registers:entry1_64x7168x2048";
const std::string kDiagonal = "staged_rowmajor:entry3_4x2880x512";
const std::string kHandOff = "handoff_rowmajor:entry3_16x2112x7168";
const std::string kStaged = "families/gfx950/staged/kernel.hip";

const PlantedFault kFaults[] = {
    {"NoBarrierBeforeSums", "parts/gfx950/epilogue.hpp", "__syncthreads();", "", kRace, kRegisters},
    {"NoBarrierAfterFilling", kStaged, "__syncthreads();\n  };", "};", kRace, "staged:entry2_256x3072x1536"},
    {"NoBarrierBeforeRefilling", kStaged, "__syncthreads();  // all have read the slab", "", kRace,
     "staged:entry2_4x2880x512"},
    {"WrongScaleLane", "parts/gfx950/operands.hpp", "shuffled_scale_offset(own_row,",
     "shuffled_scale_offset(own_row ^ 1,", kWrong, kRegisters},
    {"WrongScaleByte", "parts/gfx950/mfma.hpp", "return tile % kTilesInWord +", "return", kWrong, kRegisters},
    {"WrongFormat", "parts/gfx950/mfma.hpp", "kE2m1 = 4", "kE2m1 = 0", kWrong + "|^launch_error", kRegisters},
    {"WrongShuffleIndex", "parts/gfx950/mfma.hpp", "lane() + 20", "lane() + 16", kWrong, kDiagonal},
    {"WrongNeighbour", "parts/gfx950/quantize.hpp", "from_neighbour<0xB1>", "from_neighbour<0xE4>", kWrong,
     "registers:entry4_256x3072x1536"},
    {"NoRowGuard", "parts/gfx950/tile.hpp", "smaller<u32>(M_ - row, Config::kTileM)", "Config::kTileM",
     "out of bounds: a write", kRegisters},
    {"MailboxNotEmptied", "families/gfx950/handoff/kernel.hip", "mailbox[thread] = kEmpty",
     "mailbox[thread] = 0", kWrong, kHandOff},
    {"NothingPosted", "families/gfx950/handoff/kernel.hip", "post(mailbox + index, floats);", "", "deadlock",
     kHandOff}};

INSTANTIATE_TEST_SUITE_P(Gfx950, Planted, testing::ValuesIn(kFaults),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace tilebook::test

// Lookup, launch and the loop back.
#include <tilebook/tilebook.h>

#include <numeric>
#include <random>
#include <thread>

#include "db/lookup/misses.hpp"
#include "support/allocations.hpp"
#include "support/books.hpp"
#include "support/programs.hpp"

void* operator new(std::size_t bytes) {
  ++tilebook::test::allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Lookup : public Sandbox {
 protected:
  static Table table(const TableOptions& options = {}, const std::string& device = kGpu) {
    return Book::open("tilebook.db").table("gemm", device, options);
  }

  // 0 if there is no choice.
  static std::int64_t tile_for(const Table& from, const Shape& shape) {
    const auto choice = from.best(shape);
    return choice ? choice->param("TILE") : 0;
  }

  static Ran best(const Words& more) { return tuner(Words{"best", "--op", "gemm"} + more); }
};

TEST_F(Lookup, GivesTheWinnerOfATunedShapeAfterTheFileIsGone) {
  add_gemm("16x640x64", {tiled(16, 5), tiled(32, 6)});
  const Table gemm = table();
  write("tilebook.db", "something else");
  const Choice choice = gemm.best({16, 640, 64}).value();
  EXPECT_EQ(choice.family(), "tiled");
  EXPECT_EQ(choice.param("TILE"), 16);
  EXPECT_EQ(choice.param("FUSED"), 1);
  EXPECT_EQ(choice.param_text("MODE"), "fast");
  EXPECT_THAT(error_of([&] { choice.param("MODE"); }), HasSubstr("not a number"));
  EXPECT_THAT(error_of([&] { choice.param("TIL"); }), HasSubstr("no axis"));
  EXPECT_EQ(choice.time_us(), 5);
  EXPECT_TRUE(choice.exact());
  for (const Shape& shape : std::vector<Shape>{
           {}, {16, 640}, {0, 640, 64}, {-1, 640, 64}, {1LL << 31, 640, 64}, {INT64_MAX, INT64_MAX, 1}}) {
    EXPECT_FALSE(gemm.best(shape)) << format_shape(shape);
  }
}

TEST_F(Lookup, GuessesFromRunnersUp) {
  add_gemm("64x640x64", {tiled(16, 10), tiled(32, 10.2)});
  add_gemm("128x640x64", {tiled(128, 12), tiled(32, 12.2)});
  EXPECT_EQ(tile_for(table(), {90, 640, 64}), 32);
  EXPECT_FALSE(table().best({90, 640, 64})->exact());
  EXPECT_FALSE(table({.exact_only = true}).best({90, 640, 64}));
}

TEST_F(Lookup, GuessesKnowOfWaves) {
  // A wave is 10 tiles along M: 640 rows of the one variant, and 480 of the other.
  const auto time_us = [](int tile, int m) {
    const int waves = (m - 1) / (10 * tile) + 1;
    return 2 + waves * tile * (tile == 64 ? 1.0 : 1.05);
  };
  add_gemm("512x640x64", {tiled(64, time_us(64, 512)), tiled(48, time_us(48, 512))});
  add_gemm("1024x640x64", {tiled(64, time_us(64, 1024)), tiled(48, time_us(48, 1024))});
  const Table gemm = table();
  for (int m = 513; m < 1024; ++m)
    EXPECT_EQ(tile_for(gemm, {m, 640, 64}), time_us(64, m) < time_us(48, m) ? 64 : 48) << m;
}

TEST_F(Lookup, GuessesKnowThatLargeClustersLeaveMultiprocessorsOver) {
  for (const int cluster : {2, 3, 5}) {
    Finalist clustered = tiled(64, 10);
    clustered.program.image.recipe.steps.at(0).cluster[0] = cluster;
    add_gemm(fmt::format("512x640x{}", cluster), {clustered, tiled(16, 11)});
  }
  // 90 tiles and 100, on 100 multiprocessors.
  EXPECT_EQ(tile_for(table(), {576, 640, 5}), 64);
  EXPECT_EQ(tile_for(table(), {640, 640, 5}), 16);
  EXPECT_EQ(tile_for(table(), {576, 640, 3}), 16);  // clusters of three leave more over
  EXPECT_EQ(tile_for(table(), {640, 640, 2}), 64);
}

TEST_F(Lookup, GivesNoneRatherThanAnInvalidVariant) {
  add_gemm("64x640x64", {tiled(64, 5, "M % 64 == 0 and K == 64"), tiled(8, 9, "M <= 100 and K == 64")});
  add_gemm("64x640x4096", {tiled(16, 50, "K % 128 == 0")});
  const Table gemm = table();
  EXPECT_EQ(tile_for(gemm, {128, 640, 64}), 64);
  EXPECT_EQ(tile_for(gemm, {65, 640, 64}), 8);
  EXPECT_EQ(tile_for(gemm, {101, 640, 64}), 0);
  EXPECT_EQ(tile_for(gemm, {64, 1280, 64}), 64);
  EXPECT_EQ(tile_for(gemm, {64, 640, 128}), 16);
}

TEST_F(Lookup, KeepsToReproducibleVariants) {
  Finalist atomic = tiled(64, 5);
  atomic.measurement.reproducible = false;
  add_gemm("64x640x64", {atomic, tiled(8, 9)});
  EXPECT_EQ(tile_for(table(), {64, 640, 64}), 64);
  for (const int m : {64, 63}) EXPECT_EQ(tile_for(table({.reproducible = true}), {m, 640, 64}), 8);
}

TEST_F(Lookup, AnotherDeviceAnswersOnlyOnRequest) {
  add_gemm("64x640x64", {tiled(64, 5)});
  EXPECT_THAT(Book::open("tilebook.db").devices(), ElementsAre(kGpu));
  EXPECT_THAT(error_of([] { table({}, "Other"); }), HasSubstr("it has " + kGpu));
  EXPECT_THROW(table({.fallback_arch = "sm_80"}, "Other"), NotInBook);
  EXPECT_THROW(table({.cache = "warm"}), NotInBook);
  const Table other = table({.fallback_arch = "sm_90a"}, "Other");
  EXPECT_EQ(other.device(), kGpu);
  EXPECT_FALSE(other.best({64, 640, 64}).value().exact());
}

TEST_F(Lookup, TakesTheLayoutThatCoversMostThenTheFastest) {
  Finalist packed = tiled(8, 1);
  packed.measurement.layout = "packed";
  add_gemm("1x64x64", {tiled(64, 5), packed});
  EXPECT_EQ(table().layout(), "packed");
  add_gemm("2x64x64", {tiled(64, 5)});
  EXPECT_EQ(table().layout(), "plain");
  EXPECT_EQ(tile_for(table({.layout = "packed"}), {2, 64, 64}), 8);
}

TEST_F(Lookup, BestPrintsAndExits) {
  EXPECT_THAT(best({"--shape", "1x64x64", "--db", "none.db"}), Refuses("none.db"));
  add_gemm("64x640x64", {tiled(64, 5, "K == 64")});
  const Ran only = best({"--shape", "64x640x64", "--json"});
  EXPECT_THAT(
      only.out,
      HasSubstr(
          R"("params":{"TILE":64,"FUSED":true,"MODE":"fast"},"status":"ok","time_us":5.0,"exact":true)"));
  EXPECT_THAT(only.err, HasSubstr("its only device"));
  EXPECT_THAT(best({"--shape", "9x640x64", "--device", kGpu}).out, HasSubstr("not exact"));
  EXPECT_THAT(best({"--shape", "9x640x64", "--exact"}), Exits(1));
  EXPECT_THAT(best({"--shape", "9x640x128"}), Exits(1));
  EXPECT_THAT(best({"--shape", "64x640x64", "--device", "cpu"}), Exits(1));
  EXPECT_THAT(best({"--shape", "9x640"}), Refuses("MxNxK"));
  EXPECT_THAT(tuner({"best", "--op", "mxfp4_gemm", "--shape", "4x64x65"}), Refuses("K % 64"));
  EXPECT_THAT(tuner({"best", "--op", "nothing", "--shape", "4"}), Refuses("unknown op"));
}

TEST_F(Lookup, BestFallsBackOnTheShippedBook) {
  std::filesystem::create_directories("prefix/bin");
  std::filesystem::create_directories("prefix/share/tilebook");
  std::filesystem::copy_file(tuner_path(), "prefix/bin/tuner");
  Finalist shipped = tiled(32, 7);
  shipped.measurement.origin = "shipped";
  add_gemm("64x640x128", {shipped}, kGpu, "prefix/share/tilebook/shipped.db");
  const Words command = {"prefix/bin/tuner", "best", "--op", "gemm", "--device", kGpu, "--shape"};
  EXPECT_THAT(run(command + Words{"64x640x128"}).out, HasSubstr("origin  shipped"));
  add_gemm("64x640x64", {tiled(64, 5, "K == 64")});
  EXPECT_THAT(run(command + Words{"64x640x64"}).out, HasSubstr("TILE=64"));
  EXPECT_THAT(run(command + Words{"64x640x128"}).out, HasSubstr("TILE=32"));
  EXPECT_THAT(run(command + Words{"64x640x128", "--db", "tilebook.db"}), Exits(1));
}

// NOLINTBEGIN(bugprone-random-generator-seed): a failure must come again
TEST(Misses, ReadAsTheyWereSavedOrAreRefused) {
  const std::string file =
      "count\top\tshape\tdevice\tlayout\tcache\n2\tgemm\t1x2\tA GPU\tplain\tcold\n3\tgemm\t4x2\tA "
      "GPU\tplain\tcold\n";
  const std::vector<detail::Miss> twice = detail::parse_misses("\xEF\xBB\xBF" + file + " \r\n" + file, "m");
  ASSERT_EQ(twice.size(), 2);
  EXPECT_EQ(twice[0].count, 6);
  EXPECT_THAT(twice[0].shape, ElementsAre(4, 2));
  std::mt19937 random(1);
  for (int i = 0; i < 500; ++i) {
    std::string text = file;
    text[random() % text.size()] = "\t\nx-0 "[random() % 6];
    const std::string error = error_of([&] { EXPECT_LE(detail::parse_misses(text, "misses").size(), 2); });
    EXPECT_TRUE(error.empty() || error.starts_with("misses")) << error;
  }
}

constexpr std::int64_t kN = 16;
constexpr std::int64_t kMost = 70;

// The tensors of scale_rows, with y past the last row as a guard.
struct Rows {
  std::vector<float> x = counting(kMost * kN), w = counting(kN), y = std::vector<float>((kMost + 1) * kN);
  std::vector<std::byte> scratch = std::vector<std::byte>(8192);

  static std::vector<float> counting(std::size_t count) {
    std::vector<float> values(count);
    std::iota(values.begin(), values.end(), 1.0F);
    return values;
  }

  Weights pack(const Launcher& launcher) {
    return launcher.pack({1, kN}, {{"w", w.data(), DType::f32, {kN}}});
  }

  bool right(const Launcher& launcher, const Weights& weights, std::int64_t m) {
    std::ranges::fill(y, -1.0F);
    launcher.launch({m, kN}, weights,
                    {{"y", y.data(), DType::f32, {m, kN}}, {"x", x.data(), DType::f32, {m, kN}, {kN, 1}}},
                    {scratch.data() + 1, launcher.workspace_bytes({m, kN})});
    bool same = y[m * kN] == -1;
    for (std::int64_t i = 0; i < m * kN; ++i) same = same && y[i] == x[i] * w[i % kN];
    return same;
  }
};

class Launch : public Sandbox, public Rows {
 protected:
  Launch() { add_scale_rows(); }
  ~Launch() override { unsetenv("TILEBOOK_MISSES"); }

  static Launcher open(const std::string& book = "tilebook.db", const TableOptions& options = {}) {
    return {Book::open(book), "scale_rows", "cpu", options};
  }
};

TEST_F(Launch, IsRightForEverySizeAndAllocatesNothing) {
  setenv("TILEBOOK_MISSES", "misses.tsv", 1);
  const Launcher launcher = open();
  const Weights weights = pack(launcher);
  EXPECT_EQ(weights.layout(), "reversed");
  EXPECT_EQ(launcher.prepare({kMost, kN}), launcher.workspace_bytes({kMost, kN}));
  const std::size_t before = allocations;
  int wrong = 0;
  for (std::int64_t m = 0; m <= kMost; ++m) wrong += right(launcher, weights, m) ? 0 : 1;
  const bool guessed = launcher.table().best({12345, kN}).has_value();
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(wrong, 0);
  EXPECT_TRUE(guessed);
}

TEST_F(Launch, AdoptsPackedWeightsAndKeepsThemForANewerBook) {
  std::vector<float> turned(w.rbegin(), w.rend());
  const Tensor packed("turned", turned.data(), DType::f32, {kN});
  const Weights weights = open().adopt("reversed", {1, kN}, {packed});
  EXPECT_EQ(weights.tensors()[0].data, turned.data());
  EXPECT_THAT(error_of([&] { open().adopt("plain", {1, kN}, {packed}); }), HasSubstr("layout 'plain'"));
  add_winners({{{9, kN}, "scale_cpu:ROWS=8,MODE=ragged"}});
  EXPECT_TRUE(right(open(), weights, 9));
}

TEST_F(Launch, RefusesWrongTensors) {
  const Launcher launcher = open();
  const Weights weights = pack(launcher);
  const Tensor out("y", y.data(), DType::f32, {2, kN});
  const Tensor in("x", x.data(), DType::f32, {2, kN});
  const Workspace room{scratch.data(), scratch.size()};
  const auto with = [&](const Tensor& tensor) {
    return error_of([&] { launcher.launch({2, kN}, weights, {out, tensor}, room); });
  };
  EXPECT_THAT(with({"x", x.data(), DType::f16, {2, kN}}), HasSubstr("is f16, not f32"));
  EXPECT_THAT(with({"x", x.data(), DType::f32, {3, kN}}), HasSubstr("needs 2x16"));
  EXPECT_THAT(with({"x", x.data(), DType::f32, {2, kN}, {2 * kN, 1}}), HasSubstr("strides"));
  EXPECT_THAT(with({"x", x.data() + 1, DType::f32, {2, kN}}), HasSubstr("aligned"));
  EXPECT_THAT(with({"x", nullptr, DType::f32, {2, kN}}), HasSubstr("null"));
  EXPECT_THAT(with({"w", w.data(), DType::f32, {kN}}), HasSubstr("takes: x, y"));
  EXPECT_THAT(with(out), HasSubstr("twice"));
  EXPECT_THAT(error_of([&] { launcher.launch({2, kN}, weights, {out}, room); }), HasSubstr("missing: x"));
  EXPECT_THAT(error_of([&] { launcher.launch({2, kN}, weights, {in, out}, {room.data, 8}); }),
              HasSubstr("workspace has 8"));
  EXPECT_THAT(error_of([&] { launcher.launch({2, kN}, {}, {in, out}, room); }), HasSubstr("needs weights"));
  EXPECT_THAT(error_of([&] { launcher.launch({1, 2 * kN}, weights, {in, out}, room); }),
              HasSubstr("another shape"));
  EXPECT_THAT(error_of([&] { launcher.launch({-1, kN}, weights, {in, out}, room); }),
              HasSubstr("cannot take"));
  EXPECT_THAT(error_of([&] { launcher.pack({1, 6}, {{"w", w.data(), DType::f32, {6}}}); }),
              HasSubstr("no variant"));
  EXPECT_THAT(y, testing::Each(0));
}

TEST_F(Launch, NeedsItsOwnDeviceOrAFallbackAndNeverRunsImportedResults) {
  add_scale_rows("Another CPU (1 thread)", "other.db");
  EXPECT_THROW(open("other.db"), NotInBook);
  const Launcher launcher = open("other.db", {.fallback_arch = local_devices().back().arch});
  EXPECT_TRUE(right(launcher, pack(launcher), 64));
  sql::Database("tilebook.db", true).execute("UPDATE shortlist SET origin = 'imported'");
  EXPECT_THAT(error_of([] { open(); }), HasSubstr("no binary"));
}

TEST_F(Launch, ManyThreadsShareALauncherAndCountTheirMisses) {
  setenv("TILEBOOK_MISSES", "misses.tsv", 1);
  std::atomic<int> wrong = 0;
  {
    const Launcher launcher = open();
    const Weights weights = pack(launcher);
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        Rows own;
        for (std::int64_t m = 1; m <= kMost; ++m) wrong += own.right(launcher, weights, m) ? 0 : 1;
      });
    }
  }
  EXPECT_EQ(wrong, 0);
  const std::vector<detail::Miss> misses = detail::parse_misses(read_file("misses.tsv"), "");
  EXPECT_EQ(misses.size(), kMost - 2);
  EXPECT_THAT(misses, testing::Each(testing::Field(&detail::Miss::count, 4)));
}

TEST_F(Launch, ManyThreadsAreCleanUnderThreadSanitizer) {
  if (!has_race_finder()) GTEST_SKIP() << "the compiler has no ThreadSanitizer";
  const std::string cpu = local_devices().back().name;
  add_scale_rows(cpu.substr(0, cpu.rfind('(')) + "(4 threads)");
  EXPECT_THAT(run(race_finder({"scale_rows", "200x16", "cpu"})), Exits(0));
}

TEST_F(Launch, MissedShapesAreTunedTheMostFrequentFirst) {
  setenv("TILEBOOK_MISSES", "misses.tsv", 1);
  for (const Shape& shape : std::vector<Shape>{{3, kN}, {5, kN}, {2, kN}, {5, kN}, {5, 3}})
    open().table().best(shape);
  unsetenv("TILEBOOK_MISSES");
  const Ran swept =
      tuner({"sweep", "--missed", "misses.tsv", "--kernels", kKernels, "--device", "cpu", "--cache", "warm"});
  EXPECT_THAT(swept, Exits(0));
  EXPECT_THAT(swept.err, HasSubstr("left out 5x3"));
  EXPECT_THAT(rows("SELECT shape FROM keys WHERE cache = 'warm' AND layout = 'reversed' ORDER BY id"),
              ElementsAre("5x16", "3x16"));
  const Launcher newer = open("tilebook.db", {.cache = "warm"});
  EXPECT_TRUE(newer.table().best({5, kN}).value().exact());
  EXPECT_TRUE(right(newer, pack(newer), 5));
  EXPECT_THAT(tuner({"sweep", "--missed", kKernels + "/op.toml"}), Refuses("not a file of missed shapes"));
}

TEST_F(Launch, ADamagedBookGivesAnErrorOrARightResult) {
  const std::string sound = read_file("tilebook.db");
  std::mt19937 random(7);
  int refused = 0;
  for (int i = 0; i < 300; ++i) {
    std::string bytes = sound;
    if (i % 4 == 0) bytes.resize(random() % bytes.size());
    for (int flips = i % 4 * 4; flips > 0; --flips) {
      // A page's header and its cells are at its two ends.
      const std::size_t at =
          ((random() % (bytes.size() / 4096)) * 4096) + ((4096 - 400 + (random() % 420)) % 4096);
      bytes[at] = static_cast<char>(bytes[at] ^ (1 << (random() % 8)));
    }
    write("damaged.db", bytes);
    const std::string error = error_of([&] {
      const Launcher launcher = open("damaged.db");
      for (const std::int64_t m : {2, 9, 64}) EXPECT_TRUE(right(launcher, pack(launcher), m)) << i;
    });
    refused += error.empty() ? 0 : 1;
  }
  EXPECT_GT(refused, 75);
  sql::Database("tilebook.db", true).execute("UPDATE blobs SET bytes = substr(bytes, 1, length(bytes) - 1)");
  EXPECT_THAT(error_of([&] { pack(open()); }), HasSubstr("does not match its hash"));
  sql::Database("tilebook.db", true).execute("PRAGMA user_version = 99");
  EXPECT_THAT(error_of([] { open(); }), HasSubstr("newer Tilebook"));
}
// NOLINTEND(bugprone-random-generator-seed)

TEST_F(Launch, TheCInterfaceChecksItsArguments) {
  tilebook_book* book = nullptr;
  tilebook_table* table = nullptr;
  EXPECT_EQ(tilebook_book_open(nullptr, &book), TILEBOOK_ERROR);
  ASSERT_EQ(tilebook_book_open("tilebook.db", &book), TILEBOOK_OK);
  EXPECT_EQ(tilebook_table_open(book, "scale_rows", "Other", nullptr, &table), TILEBOOK_NOT_FOUND);
  EXPECT_THAT(tilebook_last_error(), HasSubstr("'Other'"));
  ASSERT_EQ(tilebook_table_open(book, "scale_rows", local_devices().back().name.c_str(), nullptr, &table),
            TILEBOOK_OK);
  tilebook_book_free(book);
  const Shape shape = {64, kN};
  tilebook_choice choice{};
  EXPECT_EQ(tilebook_table_best(table, shape.data(), 2, &choice), TILEBOOK_ERROR);
  choice.size = sizeof choice;
  EXPECT_EQ(tilebook_table_best(table, shape.data(), 1, &choice), TILEBOOK_NOT_FOUND);
  ASSERT_EQ(tilebook_table_best(table, shape.data(), 2, &choice), TILEBOOK_OK);
  std::int64_t value = 0;
  EXPECT_EQ(tilebook_choice_param(&choice, "ROWS", &value), TILEBOOK_OK);
  EXPECT_EQ(value, 8);
  tilebook_table_free(table);
}

}  // namespace
}  // namespace tilebook::test

#include <tilebook/error.hpp>
#include <tilebook/lookup.hpp>

#include "runner/compile/builder.hpp"
#include "support/sandbox.hpp"
#include "tuner/search/hints.hpp"
#include "tuner/shipped/short_lists.hpp"
#include "variants/space/selection.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kShippedBook = TILEBOOK_BUILD_DIR "/share/tilebook/shipped.db";
constexpr const char* kH100 = "NVIDIA H100 80GB HBM3 (132 SMs)";

Table shipped_table(const char* op) { return Book::open(kShippedBook).table(op, kH100); }

class Shipped : public Sandbox {
 protected:
  // A list for a made-up card, whose one row names a variant that exists.
  Shipped() {
    const Selection selection(registry_, registry_.op("mxfp4_gemm"), target_for_arch("sm_90a"),
                              {{"sm90_mxfp4_stream"}});
    variant_ = list_variants(selection.chosen(Shape{4, 2880, 512}), 1).at(0).name();
    write("list.tsv",
          "device\tCard (132 SMs)\narch\tsm_90a\ndriver\t1\nmeasured\t1700000000\n# a comment\n"
          "mxfp4_gemm\t4x2880x512\t" +
              variant_ + "\t2.5\t2.4\t2.6\t1\t1\tM\t-\n");
  }

  void make_book(const std::string& path) const {
    Store store(path, Store::Mode::write);
    ship(read_short_lists("list.tsv"), registry_, store);
  }

  const Registry registry_{{builtin_kernels()}};
  std::string variant_;
};

TEST_F(Shipped, NamesOnlyVariantsThatExist) {
  std::vector<ShippedEntry> entries = read_short_lists("list.tsv");
  for (const auto& file : std::filesystem::directory_iterator(TILEBOOK_SOURCE_DIR "/tuner/shipped")) {
    if (file.path().extension() == ".tsv")
      std::ranges::copy(read_short_lists(file), std::back_inserter(entries));
  }
  std::map<std::string, Registry> registries;
  for (const ShippedEntry& entry : entries) {
    const Key& key = entry.workload;
    const auto own = registries.try_emplace(key.op + key.traits, registry_, registry_.op(key.op), key.traits);
    EXPECT_NO_THROW(variant_of(entry, own.first->second));
  }
}

TEST_F(Shipped, ARowIsBuiltForItsTraitsAndServesOnlyThem) {
  if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  const Shape shape{4, 8, 2, 256, 128};
  const Registry own(registry_, registry_.op("mxfp4_experts"), "activation=relu2");
  const Op& op = own.op("mxfp4_experts");
  const Selection selection(own, op, target_for_arch("sm_90a"), {{"sm80_mxfp4_experts_mma"}});
  const Variant variant = list_variants(selection.chosen(shape), 1).at(0);
  edit("list.tsv", "mxfp4_gemm\t4x2880x512\t" + variant_,
       "mxfp4_experts:" + op.chosen_traits() + "\t4x8x2x256x128\t" + variant.name());
  edit("list.tsv", "\t-", "\t" + Builder().plan(variant, target_for_arch("sm_90a"), shape).code_hash);
  make_book("shipped.db");
  const auto book = Book::open("shipped.db");
  const auto table = book.table("mxfp4_experts", "Card (132 SMs)", {.traits = "activation=relu2"});
  EXPECT_FALSE(table.best(shape).value().stale());
  EXPECT_THROW(book.table("mxfp4_experts", "Card (132 SMs)"), NotInBook);

  Store store("shipped.db", Store::Mode::read);
  write("again.tsv", format_short_lists(store, registry_));
  EXPECT_EQ(read_short_lists("again.tsv").at(0).workload.traits, op.chosen_traits());
}

TEST_F(Shipped, RowsWithNoTraitsServeTheDefaultsAndStartASearchForOthers) {
  const auto book = Book::open(kShippedBook);
  const auto table = book.table("nvfp4_linear", kH100, {.traits = "T=bf16"});
  EXPECT_THROW(book.table("nvfp4_linear", kH100, {.traits = "T=f16"}), NotInBook);

  Store shipped(kShippedBook, Store::Mode::read);
  Store empty("tilebook.db", Store::Mode::write);
  std::string first;
  const auto note_first = [&](const Measurement& result) {
    if (first.empty() && result.role == Role::candidate) first = result.variant.family;
    return std::nullopt;
  };
  hints_from_book(empty,
                  {{.op = "nvfp4_linear", .shape = "16x4096x4096", .device = kH100, .traits = "T=f16"}},
                  note_first, &shipped);
  EXPECT_EQ(first, table.best({16, 4096, 4096}).value().family());
}

TEST_F(Shipped, AnswersAnUntunedShapeWithATileThatSuitsIt) {
  for (const char* op : {"mxfp4_gemm", "nvfp4_dual_gemm", "mxfp4_linear", "nvfp4_linear"}) {
    const auto table = shipped_table(op);
    const int lowest = std::string_view(op) == "nvfp4_linear" ? 120 : 128;  // 3000 is 25 tiles of 120
    EXPECT_GE(table.best({3000, 5120, 3328}).value().param("TILE_M"), lowest) << op;
    EXPECT_LE(table.best({3, 5120, 3328}).value().param("TILE_M"), 16) << op;
  }
}

// Each further tile of tokens reads the weights again, which the rows of a short list hardly ever show.
TEST_F(Shipped, DoesNotCutAFewTokensIntoSeveralTiles) {
  const auto table = shipped_table("nvfp4_linear");
  for (const Shape& shape : {Shape{16, 14336, 5120}, Shape{16, 9216, 3072}, Shape{16, 3584, 18944}})
    EXPECT_GE(table.best(shape).value().param("TILE_M"), 16) << format_shape(shape);
}

// Its rows are all of long calls, in which the few microseconds for handing sums over do not show.
TEST_F(Shipped, DoesNotGuessStreamKForASmallProduct) {
  for (const auto& [op, shape] : {std::pair("nvfp4_linear", Shape{150, 5120, 5120}),
                                  {"nvfp4_linear", Shape{300, 3072, 8192}},
                                  {"mxfp4_linear", Shape{600, 4608, 3584}}}) {
    const auto table = shipped_table(op);
    EXPECT_THAT(std::string(table.best(shape).value().family()), testing::EndsWith("wgmma"))
        << format_shape(shape);
  }
}

// These 592 blocks run at once if five share a multiprocessor. With groups of two steps, only four have
// registers.
TEST_F(Shipped, CountsTheRegistersOfBlocksThatShareAMultiprocessor) {
  if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  const auto table = shipped_table("nvfp4_linear");
  const Choice guess = table.best({12, 37888, 3584}).value();
  EXPECT_EQ(guess.param("TILE_N"), 64);
  EXPECT_EQ(guess.param("GROUP"), 1);
}

// Small layers are won by blocks that have too few loads in flight to keep up with memory for long.
TEST_F(Shipped, DoesNotGuessASmallLayersWinnerForALongCall) {
  for (const char* op : {"mxfp4_linear", "nvfp4_linear"}) {
    const auto table = shipped_table(op);
    for (const Shape& shape : {Shape{1, 3584, 18944}, Shape{12, 3584, 18944}}) {
      const auto guess = table.best(shape).value();
      EXPECT_GT(guess.param("TILE_N") * guess.param("WARPS"), 256) << op << " " << format_shape(shape);
    }
  }
}

TEST_F(Shipped, ATimeIsStaleUnlessItIsOfTodaysCodeAndAGuessGoesWhereTheCardHasBeen) {
  if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  const auto table = [&](const std::string& path) {
    make_book(path);
    return Book::open(path).table("mxfp4_gemm", "Card (132 SMs)");
  };
  EXPECT_TRUE(table("old.db").best({4, 2880, 512}).value().stale());
  const Shape shape{4, 2880, 512};
  edit("list.tsv", "\t-",
       "\t" + Builder().plan(registry_.variant(variant_), target_for_arch("sm_90a"), shape).code_hash);
  const Table fresh = table("new.db");
  EXPECT_FALSE(fresh.best(shape).value().stale());
  EXPECT_TRUE(fresh.best({3, 2880, 512}));
  EXPECT_FALSE(fresh.best({4, 2816, 512}));

  Store book("new.db", Store::Mode::read);
  write("again.tsv", format_short_lists(book, registry_));
  const ShippedEntry again = read_short_lists("again.tsv").at(0);
  EXPECT_EQ(again.code_hash + again.varied, read_short_lists("list.tsv").at(0).code_hash + "M");
}

TEST_F(Shipped, AMistakeIsReportedByItsLine) {
  edit("list.tsv", "TILE_M=", "GONE=");
  EXPECT_THAT([&] { variant_of(read_short_lists("list.tsv").at(0), registry_); },
              testing::ThrowsMessage<Error>(HasSubstr("list.tsv:6")));
  edit("list.tsv", "\t2.5", "\tfast");
  EXPECT_THAT([] { read_short_lists("list.tsv"); },
              testing::ThrowsMessage<Error>(HasSubstr("list.tsv:6: 'fast'")));
}

TEST_F(Shipped, BestFallsBackOnItWhenNoBookIsNamed) {
  std::filesystem::create_directories("prefix/bin");
  std::filesystem::create_directories("prefix/share/tilebook");
  std::filesystem::copy_file(tuner_path(), "prefix/bin/tuner");
  make_book("prefix/share/tilebook/shipped.db");
  const Ran best = run({"prefix/bin/tuner", "best", "--op", "mxfp4_gemm", "--shape", "4x2880x512", "--device",
                        "Card (132 SMs)"});
  EXPECT_THAT(best, Exits(0));
  EXPECT_THAT(best.out, HasSubstr(variant_));
  EXPECT_THAT(best.out + best.err, HasSubstr("shipped"));
}

TEST_F(Shipped, YieldsToALocalFinalEvenAnOlderAndSlowerOne) {
  make_book("shipped.db");
  {
    Store store("tilebook.db", Store::Mode::write);
    const Measurement own{
        .created = 1, .layout = "fragments", .variant = {"mine"}, .timing = summarize({1000})};
    store.add_final(read_short_lists("list.tsv").at(0).workload, std::vector<Finalist>{{own}});
    store.merge("shipped.db");
  }
  EXPECT_THAT(rows("SELECT family, origin, provisional FROM winners"), ElementsAre("mine|local|0"));
}

}  // namespace
}  // namespace tilebook::test

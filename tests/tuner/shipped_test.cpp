#include <tilebook/error.hpp>

#include "support/sandbox.hpp"
#include "tuner/shipped/short_lists.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Shipped : public Sandbox {
 protected:
  static std::vector<ShippedEntry> entries() {
    std::vector<ShippedEntry> all;
    for (const auto& file : std::filesystem::directory_iterator(TILEBOOK_SOURCE_DIR "/tuner/shipped")) {
      if (file.path().extension() == ".tsv")
        std::ranges::copy(read_short_lists(file), std::back_inserter(all));
    }
    return all;
  }

  const Registry registry_{{builtin_kernels()}};
  const std::string book_ = data_folder() / "shipped.db";
};

TEST_F(Shipped, NamesOnlyVariantsThatExist) {
  ASSERT_FALSE(entries().empty());
  for (const ShippedEntry& entry : entries()) EXPECT_NO_THROW(variant_of(entry, registry_));
}

TEST_F(Shipped, AVariantThatIsGoneIsReportedByItsLine) {
  ShippedEntry entry = entries().front();
  entry.measurement.params += ",GONE=1";
  EXPECT_THAT([&] { variant_of(entry, registry_); }, testing::ThrowsMessage<Error>(HasSubstr(entry.place)));
}

TEST_F(Shipped, BestAnswersEveryLeaderboardShapeBeforeAnySweep) {
  const std::string device = entries().front().subject.device;
  for (const char* op : {"mxfp4_gemm", "nvfp4_dual_gemm"}) {
    for (const Shape& shape : registry_.op(op).suites.at("leaderboard")) {
      const Ran best =
          tuner({"best", "--op", op, "--shape", format_shape(shape), "--device", device, "--json"});
      EXPECT_THAT(best, Exits(0));
      EXPECT_THAT(best.out,
                  testing::AllOf(HasSubstr("\"shipped\""), testing::ContainsRegex("\"exact\": ?true")));
    }
  }
}

TEST_F(Shipped, YieldsToALocalFinalEvenAnOlderAndSlowerOne) {
  const Subject key = entries().front().subject;
  {
    Store store("tilebook.db", Store::Mode::write);
    const Measurement own{.created = 1, .layout = "fragments", .family = "mine", .timing = summarize({1000})};
    store.add_final(key, std::vector<Finalist>{{own}}, "");
    store.merge(book_);
  }
  EXPECT_THAT(rows("SELECT family, origin, provisional FROM winners WHERE shape = '" + key.shape +
                   "' AND op = '" + key.op + "' AND device = '" + key.device + "'"),
              ElementsAre("mine|local|0"));
}

}  // namespace
}  // namespace tilebook::test

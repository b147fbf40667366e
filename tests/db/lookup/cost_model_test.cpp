// Guesses for a layer that was never tuned, on a made-up GPU whose times are known.
#include <cmath>
#include <functional>

#include "support/books.hpp"

namespace tilebook::test {
namespace {

constexpr std::array kTiles = {16, 24, 32, 48, 64, 96, 128};

// A call waits for whole waves of 100 tiles, and a tile costs as much as 20 more rows would.
double true_us(int tile, const Shape& shape) {
  const std::int64_t tiles = ((shape[0] - 1) / tile + 1) * ((shape[1] - 1) / 64 + 1);
  const std::int64_t waves = (tiles - 1) / 100 + 1;
  return 3 + static_cast<double>(waves * (tile + 20) * shape[2]) * 1e-4;
}

class OtherLayers : public Sandbox {
 protected:
  // Each shape's short list is its two fastest, and `distort` changes the times that the book has.
  static Table tuned(const std::function<double(const Shape&)>& distort, const std::string& require = "1") {
    for (const std::int64_t n : {1024, 3072, 6400, 12800}) {
      for (const std::int64_t m : {16, 48, 96, 256, 512, 1024}) {
        const Shape shape = {m, n, n == 3072 ? 8192 : 2048};
        std::array tiles = kTiles;
        std::ranges::stable_sort(tiles, {}, [&](int tile) { return true_us(tile, shape); });
        const auto row = [&](int tile) {
          return tiled(tile, true_us(tile, shape) * distort(shape), tile == 48 ? require : "1");
        };
        add_gemm(format_shape(shape), {row(tiles[0]), row(tiles[1])});
      }
    }
    return Book::open("tilebook.db").table("gemm", kGpu);
  }

  // The worst of the guesses' times over the best.
  static double worst_of(const Table& table) {
    double worst = 1;
    for (const std::int64_t n : {640, 2048, 4480, 9600}) {
      for (const std::int64_t m : {20, 70, 140, 200, 333, 777}) {
        const Shape shape = {m, n, 5120};
        double least = HUGE_VAL;
        for (const int tile : kTiles) least = std::min(least, true_us(tile, shape));
        worst = std::max(worst,
                         true_us(static_cast<int>(table.best(shape).value().param("TILE")), shape) / least);
      }
    }
    return worst;
  }
};

TEST_F(OtherLayers, GetTheVariantOfAnyLayerThatFillsTheChip) {
  const Table table = tuned([](const Shape&) { return 1; });
  EXPECT_LT(worst_of(table), 1.1);
  const Shape shape = {140, 2048, 5120};
  const Choice choice = table.best(shape).value();
  EXPECT_EQ(choice.param("TILE"), 48);
  EXPECT_FALSE(choice.exact());
  EXPECT_NEAR(choice.time_us() / true_us(48, shape), 1, 0.1);
}

TEST_F(OtherLayers, GetOnlyAVariantThatIsValidThere) {
  const Table table = tuned([](const Shape&) { return 1; }, "K != 5120");
  EXPECT_NE(table.best({140, 2048, 5120}).value().param("TILE"), 48);
}

// The nearest layer is 6400x2048, and its time is scaled from there.
TEST_F(OtherLayers, GoByTheNearestLayerWhereTheModelDoesNotFit) {
  const Table table = tuned([](const Shape& shape) { return shape[1] == 6400 ? 10 : 1; });
  const Shape shape = {256, 6336, 2048};
  const Choice choice = table.best(shape).value();
  EXPECT_NEAR(choice.time_us() / true_us(static_cast<int>(choice.param("TILE")), shape), 10, 0.5);
}

}  // namespace
}  // namespace tilebook::test

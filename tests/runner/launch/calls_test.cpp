// Launching with traits, scalars and strides, in C++ and in C.
#include <tilebook/tilebook.h>

#include <tilebook/launch.hpp>

#include "support/allocations.hpp"
#include "support/scale.hpp"
#include "support/variable.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class LaunchCalls : public Scale {
 protected:
  void SetUp() override { ASSERT_THAT(sweep({"--trait", "fused=true"}), Exits(0)); }

  static Launcher open() {
    return {Book::open("tilebook.db"), "scale", "cpu", {.cache = "warm", .traits = "fused=true"}};
  }

  // Two rows of three, four apart in x and eight in y.
  alignas(16) std::array<float, 8> x_{1, 2, 3, 0, 4, 5, 6, 0};
  alignas(16) std::array<float, 8> residual_{10, 10, 10, 20, 20, 20};
  alignas(16) std::array<float, 11> y_{};
  Tensor x_view_{"x", x_.data(), DType::f32, {2, 3}, {4, 1}};
  Tensor residual_view_{"residual", residual_.data(), DType::f32, {2, 3}};
  Tensor y_view_{"y", y_.data(), DType::f32, {2, 3}, {8, 1}};
};

TEST_F(LaunchCalls, ScalarsAndStridesChangeFromCallToCallWithNoAllocation) {
  const Launcher scale = open();
  EXPECT_EQ(scale.table().traits(), "T=f32,fused=true");
  const BoundCall call = scale.bind({2, 3}, {}, {y_view_, x_view_, residual_view_});
  const std::size_t before = allocations;
  scale.launch({2, 3}, {}, {x_view_, residual_view_, y_view_}, {{"eps", 0}, {"alpha", 2.0}}, {});
  const auto first = y_;
  call.launch({y_.data(), x_.data(), residual_.data()}, {-1.0, 0.5}, {});
  const auto second = y_;
  x_view_.strides[0] = 0;
  scale.launch({2, 3}, {}, {x_view_, residual_view_, y_view_}, {{"alpha", 1}, {"eps", 0.0}}, {});
  EXPECT_EQ(allocations, before);
  EXPECT_THAT(first, ElementsAre(12, 14, 16, 0, 0, 0, 0, 0, 28, 30, 32));
  EXPECT_THAT(second, ElementsAre(9.5, 8.5, 7.5, 0, 0, 0, 0, 0, 16.5, 15.5, 14.5));
  EXPECT_THAT(y_, ElementsAre(11, 12, 13, 0, 0, 0, 0, 0, 21, 22, 23));

  const auto refuses = [&](const Tensor& y, Scalars scalars, const char* cause) {
    const auto launch = [&] { scale.launch({2, 3}, {}, {x_view_, residual_view_, y}, scalars, {}); };
    EXPECT_THAT(launch, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  const auto y_with = [&](Sizes strides) { return Tensor("y", y_.data(), DType::f32, {2, 3}, strides); };
  const std::array<Scalar, 2> both = {{{"alpha", 1.0}, {"eps", 0.0}}};
  refuses(y_view_, {{"alpha", 1.0}}, "a scalar is missing: eps");
  refuses(y_view_, {{"beta", 1.0}}, "no scalar 'beta'");
  refuses(y_with({}), both, "multiples of 16 bytes");
  refuses(y_with({8, 2}), both, "the last stride must be 1");
  refuses(y_with({0, 1}), both, "must not overlap");
  refuses(y_with({std::int64_t{1} << 31, 1}), both, "large = true");
  const auto askew = [&] { call.launch({y_.data(), &x_[1], residual_.data()}, {1.0, 0.0}, {}); };
  EXPECT_THAT(askew, ThrowsMessage<Error>(HasSubstr("'x' is not aligned")));
  EXPECT_THROW(Launcher(Book::open("tilebook.db"), "scale", "cpu", {.cache = "warm"}), NotInBook);
}

TEST_F(LaunchCalls, ABoundCallOutlivesItsHandlesInC) {
  tilebook_book* book = nullptr;
  tilebook_launcher* launcher = nullptr;
  tilebook_call* call = nullptr;
  const tilebook_options options{.size = sizeof options, .cache = "warm", .traits = "fused=true"};
  ASSERT_EQ(tilebook_book_open("tilebook.db", &book), TILEBOOK_OK);
  ASSERT_EQ(tilebook_launcher_open(book, "scale", "cpu", &options, &launcher), TILEBOOK_OK);
  tilebook_scalar_spec spec{.size = sizeof spec};
  ASSERT_EQ(tilebook_launcher_scalar(launcher, 1, &spec), TILEBOOK_OK);
  EXPECT_EQ(spec.dtype, TILEBOOK_F64);
  tilebook_table_info older{.size = offsetof(tilebook_table_info, traits)};
  EXPECT_EQ(tilebook_table_describe(tilebook_launcher_table(launcher), &older), TILEBOOK_OK);
  EXPECT_EQ(older.traits, nullptr);

  std::vector<tilebook_tensor> tensors;
  std::vector<const void*> pointers;
  for (const Tensor* view : {&x_view_, &residual_view_, &y_view_}) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
    tensors.push_back({sizeof(tilebook_tensor), view->name.data(), view->data, TILEBOOK_F32, 2,
                       view->shape.data(), view->has_strides ? view->strides.data() : nullptr});
    pointers.push_back(view->data);
  }
  const std::int64_t* const shape = x_view_.shape.data();
  const tilebook_scalar scalars[] = {{sizeof(tilebook_scalar), "alpha", 0, {.integer = 3}},
                                     {sizeof(tilebook_scalar), "eps", 1, {.real = 0.25}}};
  ASSERT_EQ(
      tilebook_launch_with(launcher, shape, 2, nullptr, tensors.data(), 3, scalars, 2, nullptr, 0, nullptr),
      TILEBOOK_OK);
  EXPECT_EQ(y_[10], 38.25);
  ASSERT_EQ(tilebook_bind(launcher, shape, 2, nullptr, tensors.data(), 3, &call), TILEBOOK_OK);
  tilebook_launcher_free(launcher);
  tilebook_book_free(book);
  const tilebook_value values[] = {{.real = 0.5}, {.real = 0}};
  EXPECT_EQ(tilebook_call_launch(call, pointers.data(), values, nullptr, 0, nullptr), TILEBOOK_OK);
  EXPECT_EQ(y_[10], 23);
  EXPECT_EQ(tilebook_call_launch(call, pointers.data(), nullptr, nullptr, 0, nullptr), TILEBOOK_ERROR);
  tilebook_call_free(call);
}

TEST_F(LaunchCalls, AMissIsSweptWithItsTraits) {
  {
    const Variable misses("TILEBOOK_MISSES", "misses.tsv");
    EXPECT_TRUE(open().table().best({8, 32}));
  }
  ASSERT_THAT(command("sweep", {"--device", "cpu", "--missed", "misses.tsv"}), Exits(0));
  EXPECT_THAT(rows("SELECT traits FROM winners WHERE shape = '8x32'"), ElementsAre("T=f32,fused=true"));
}

}  // namespace
}  // namespace tilebook::test

// A layout's buffer that changes from call to call is no weight.
#include "support/books.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Words weights_among(const std::vector<Buffer>& buffers) {
  Words names;
  for (const Buffer& buffer : buffers) {
    if (buffer.weight) names.push_back(buffer.name);
  }
  return names;
}

class PackedActivations : public Sandbox {
 protected:
  PackedActivations() {
    write("k/pack.cpp", "");
    write("k/op.toml", R"(name = "mixed"
dims = ["N", "M"]
dynamic = "M"
tensor = [
  { name = "x", dtype = "f32", shape = ["N"], fill = "normal" },
  { name = "w", dtype = "f32", shape = ["N"], fill = "normal", weight = true },
  { name = "y", dtype = "f32", shape = ["M", "N"], output = true },
]
[layout.all]
source = "pack.cpp"
replaces = ["x", "w"]
buffer = [
  { name = "of_w", dtype = "f32", shape = ["N"] },
  { name = "of_x", dtype = "f32", shape = ["N"] },
  { name = "of_of_x", dtype = "f32", shape = ["N"] },
  { name = "w_for_each_row", dtype = "f32", shape = ["M", "N"] },
]
step = [
  { kernel = "copy", items = "N", args = ["x", "of_x"] },
  { kernel = "copy", items = "N", args = ["of_x", "of_of_x"] },
  { kernel = "copy", items = "N", args = ["w", "w_for_each_row"] },
  { kernel = "copy", items = "N", args = ["w", "of_w"] },
]
)");
  }
};

TEST_F(PackedActivations, AreDerivedFromTheManifest) {
  const Registry registry({builtin_kernels(), "k"});
  EXPECT_THAT(weights_among(registry.op("mixed").layouts.at("all").buffers), ElementsAre("of_w"));
  EXPECT_THAT(weights_among(registry.op("nvfp4_dual_gemm").layouts.at("blocked").buffers),
              ElementsAre("b1", "b2", "b1_blocked", "b2_blocked"));
  edit("k/op.toml", R"(name = "of_x",)", R"(name = "of_x", weight = true,)");
  EXPECT_THAT(error_of([] { Registry({"k"}).op("mixed"); }), HasSubstr("'of_x' cannot be a weight"));
}

TEST_F(PackedActivations, AreDerivedFromAStoredPackerThatCallsThemWeights) {
  const Registry registry({"k"});
  const Layout& layout = registry.op("mixed").layouts.at("all");
  const std::string device = local_devices().back().name;
  for (const bool stored_as_weights : {true, false}) {
    Finalist finalist{.measurement = {.layout = "all",
                                      .variant = {stored_as_weights ? "older" : "newer"},
                                      .timing = summarize({1})}};
    Recipe& recipe = finalist.program.image.recipe;
    recipe = {.dims = {"N", "M"}, .buffers = layout.buffers, .steps = {{.name = "never_loaded"}}};
    for (Buffer& buffer : recipe.buffers) buffer.weight |= stored_as_weights && !buffer.is_result();
    finalist.packer.image.recipe = layout.packer.recipe.bind(2, std::vector<std::int64_t>(32, 1));
    Store("tilebook.db", Store::Mode::write)
        .add_final({{"mixed", stored_as_weights ? "8x2" : "8x4", device}, "N,M", 1, "cpu", "cpu"},
                   {&finalist, 1});

    Words per_call;
    for (const TensorSpec& spec : Launcher(Book::open("tilebook.db"), "mixed", "cpu").tensors({8, 2})) {
      if (spec.role == TensorSpec::Role::input) per_call.emplace_back(spec.name);
    }
    EXPECT_THAT(per_call, ElementsAre("of_x", "of_of_x", "w_for_each_row"));
  }
}

}  // namespace
}  // namespace tilebook::test

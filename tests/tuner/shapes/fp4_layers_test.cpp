// The headers are real, and the values are holes in sparse files. tests/python/model_test.py has whole
// models.
#include "tuner/shapes/fp4_layers.hpp"

#include <fmt/core.h>

#include <random>
#include <tilebook/error.hpp>

#include "support/sandbox.hpp"
#include "variants/core/traits.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string tensor(const std::string& name, const std::string& dtype, const std::string& shape) {
  return fmt::format(R"("{}": {{"dtype": "{}", "shape": [{}], "data_offsets": [0, 4096]}},)", name, dtype,
                     shape);
}

std::string nvfp4(const std::string& name, int n, int k) {
  return tensor(name + ".weight", "U8", fmt::format("{}, {}", n, k / 2)) +
         tensor(name + ".weight_scale", "F8_E4M3", fmt::format("{}, {}", n, k / 16)) +
         tensor(name + ".weight_scale_2", "F32", "");
}

std::string llama_block(const std::string& name) {
  return nvfp4(name + ".attn.q_proj", 4096, 4096) + nvfp4(name + ".attn.k_proj", 1024, 4096) +
         nvfp4(name + ".attn.v_proj", 1024, 4096) + nvfp4(name + ".attn.o_proj", 4096, 4096) +
         nvfp4(name + ".mlp.gate_proj", 14336, 4096) + nvfp4(name + ".mlp.up_proj", 14336, 4096) +
         nvfp4(name + ".mlp.down_proj", 4096, 14336);
}

class Fp4Model : public Sandbox {
 protected:
  static void save(const std::string& tensors, const std::string& file = "m/model.safetensors") {
    const std::string header = "{" + tensors + R"("__metadata__": {"format": "pt"}})";
    const std::uint64_t length = header.size();
    write(file, std::string(reinterpret_cast<const char*>(&length), sizeof length) + header);
    std::filesystem::resize_file(file, sizeof length + length + 4096);
  }

  static Words layers(std::int64_t tp = 1) {
    Words lines;
    for (const Fp4Layer& each : read_fp4_layers("m", tp).layers)
      lines.push_back(
          fmt::format("{} {} {}", each.count, format_shape(each.sizes), OpName{each.op, each.traits}.text()));
    return lines;
  }
};

TEST_F(Fp4Model, GivesOnlyTheFp4LayersMergedAndDivided) {
  save(llama_block("0") + llama_block("1") + tensor("lm_head.weight", "BF16", "128256, 4096"));
  EXPECT_THAT(layers(), ElementsAre("2 4096x4096 nvfp4_linear", "2 4096x14336 nvfp4_linear",
                                    "2 6144x4096 nvfp4_linear", "2 28672x4096 nvfp4_linear"));
  write("m/config.json", R"({"text_config": {"num_attention_heads": 32, "num_key_value_heads": 8}})");
  const auto of_16 = ElementsAre("2 512x4096 nvfp4_linear", "2 1792x4096 nvfp4_linear",
                                 "2 4096x256 nvfp4_linear", "2 4096x896 nvfp4_linear");
  EXPECT_THAT(layers(16), of_16);
  EXPECT_THAT(tuner({"shapes", "m", "--tp", "3"}), Refuses("--tp 3 does not divide"));
  EXPECT_THAT(tuner({"shapes", "m", "--op", "mxfp4_linear"}), Refuses("need nvfp4_linear, and not"));
  EXPECT_EQ(tuner({"shapes", "m/model.safetensors", "--m", "5"}).out,
            "5x4096x4096\n5x4096x14336\n5x6144x4096\n5x28672x4096\n");

  save(nvfp4("qkv_proj", 6144, 4096) + nvfp4("down_proj", 1000, 16 * 1440) + nvfp4("novel", 64, 64));
  EXPECT_THAT(layers(16),
              ElementsAre("1 64x64 nvfp4_linear", "1 512x4096 nvfp4_linear", "1 1008x1472 nvfp4_linear"));
  EXPECT_THAT(tuner({"shapes", "m", "--tp", "16"}).err, HasSubstr("leaves them whole: novel"));
}

TEST_F(Fp4Model, GivesExpertsInEveryForm) {
  write("m/config.json", R"({"model_type": "gpt_oss", "hidden_act": "silu", "num_experts_per_tok": 4})");
  save(tensor("experts.down_proj_blocks", "U8", "32, 2880, 90, 16") +
       tensor("experts.down_proj_scales", "U8", "32, 2880, 90"));
  EXPECT_THAT(layers(), ElementsAre("1 32x4x2880x2880 mxfp4_experts:activation=gpt_oss"));
  EXPECT_THAT(layers(2), ElementsAre("1 32x4x2880x1472 mxfp4_experts:activation=gpt_oss"));

  write("m/config.json", R"({"hidden_act": "silu", "num_experts_per_tok": 1})");
  for (const auto& [codes, scales] : {std::pair("2, 256, 64", "2, 256, 8"), {"2, 64, 256", "2, 8, 256"}}) {
    save(tensor("experts.down_proj", "U8", codes) +
         tensor("experts.down_proj_weight_scale", "F8_E4M3", scales));
    EXPECT_THAT(layers(), ElementsAre("1 2x1x256x128 nvfp4_experts:activation=silu"));
  }
  std::string deepseek =
      tensor("wq_a.weight", "F8_E4M3", "128, 128") + tensor("wq_a.scale", "F8_E8M0", "1, 1");
  for (const std::string name : {"experts.0.w1", "experts.0.w2", "experts.1.w2"})
    deepseek += tensor(name + ".weight", "I8", "256, 64") + tensor(name + ".scale", "F8_E8M0", "256, 4");
  save(deepseek);
  EXPECT_THAT(layers(), ElementsAre("1 2x1x256x128 mxfp4_experts:activation=silu"));
  write("m/config.json", R"({"hidden_act": "silu", "moe_topk": [2, 2]})");
  EXPECT_THAT(layers(), ElementsAre("1 2x2x256x128 mxfp4_experts:activation=silu"));
  write("m/config.json", R"({"hidden_act": "silu", "moe_topk": [2, 1]})");
  EXPECT_THAT(tuner({"shapes", "m"}), Refuses("config.json: a token must have the same number of experts"));
  write("m/config.json", R"({"hidden_act": "mish", "num_experts_per_tok": 1})");
  EXPECT_THAT(tuner({"shapes", "m"}), Refuses("config.json: the experts' activation is 'mish'"));
}

TEST_F(Fp4Model, FollowsTheIndex) {
  save(nvfp4("w", 64, 64), "m/old.safetensors");
  save(nvfp4("w", 128, 64) + nvfp4("unlisted", 256, 64), "m/new.safetensors");
  EXPECT_THAT(tuner({"shapes", "m"}), Refuses("is in both"));
  const std::string index = "m/model.safetensors.index.json";
  write(index, R"({"weight_map": {"w.weight": "new.safetensors", "w.weight_scale": "new.safetensors"}})");
  EXPECT_THAT(layers(), ElementsAre("1 128x64 nvfp4_linear"));
  for (const auto& [map, complaint] : {std::pair(R"({"x": "new.safetensors"})", "new.safetensors lacks 'x'"),
                                       {R"({"x": "gone.safetensors"})", "gone.safetensors: No such file"},
                                       {R"({"x": "../new.safetensors"})", "outside its folder"},
                                       {R"({"x": 1})", "needs a 'weight_map'"}}) {
    write(index, fmt::format(R"({{"weight_map": {}}})", map));
    EXPECT_THAT(tuner({"shapes", "m"}), Refuses(complaint));
  }
}

TEST_F(Fp4Model, ADamagedOrForeignOneIsRefusedByNameAndMakesNoBook) {
  const Words sweep{"sweep", "--shapes", "m/"};
  write("m/config.json", "{}");
  EXPECT_THAT(tuner(sweep), Refuses("has no .safetensors file"));
  save(tensor("w.weight", "BF16", "64, 64"));
  EXPECT_THAT(tuner(sweep), Refuses("has no NVFP4 or MXFP4 layer"));
  save(tensor("w.weight", "U8", "64, 64"));
  EXPECT_THAT(tuner(sweep), Refuses("w.weight_scale is missing"));
  save(nvfp4("w", 64, 64));
  EXPECT_THAT(tuner(sweep + Words{"--shape", "1x64x64"}), Refuses("other shapes do not go with it"));
  std::filesystem::resize_file("m/model.safetensors", std::filesystem::file_size("m/model.safetensors") - 7);
  EXPECT_THAT(tuner(sweep), Refuses("model.safetensors: it is cut short by 7 bytes"));
  write("m/model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(tuner(sweep), Refuses("git lfs pull"));
  EXPECT_FALSE(std::filesystem::exists("tilebook.db"));
}

TEST_F(Fp4Model, AnyChangeToAHeaderGivesSoundShapesOrAnError) {
  write("m/config.json", R"({"hidden_act": "silu", "num_experts_per_tok": 1, "num_attention_heads": 4})");
  save(nvfp4("k_proj", 64, 64) + nvfp4("experts.0.w2", 64, 64));
  const std::string whole = read_text("m/model.safetensors", 1 << 20);
  const std::string_view bytes = "0189-.,[]{}\"e \xff";
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 500; ++round) {
    std::string changed = whole;
    changed[random() % (whole.size() - 4096)] = bytes[random() % bytes.size()];
    write("m/model.safetensors", changed);
    try {
      for (const Fp4Layer& layer : read_fp4_layers("m", 1 + (round % 2)).layers)
        EXPECT_THAT(layer.sizes, testing::Each(testing::Gt(0))) << changed;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_THAT(refused, testing::AllOf(testing::Gt(0), testing::Lt(500)));
}

}  // namespace
}  // namespace tilebook::test

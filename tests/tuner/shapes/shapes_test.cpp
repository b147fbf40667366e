#include "tuner/shapes/shapes.hpp"

#include <gtest/gtest.h>

#include <random>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

std::string listed(const std::vector<Shape>& shapes) {
  std::vector<std::string> texts;
  texts.reserve(shapes.size());
  for (const Shape& shape : shapes) texts.push_back(format_shape(shape));
  return join(texts, " ");
}

/// The shapes, or the complaint.
std::string read(std::string_view text, const ShapeOptions& options = {}) try {
  return listed(read_shapes(TextFile("f", text), options).shapes);
} catch (const Error& error) {
  return error.what();
}

void expect_refusals(std::initializer_list<std::pair<std::string, std::string>> cases,
                     const ShapeOptions& options = {}) {
  for (const auto& [text, complaint] : cases) {
    EXPECT_NE(read(text, options).find(complaint), std::string::npos)
        << text.substr(0, 200) << "\ngave " << read(text, options).substr(0, 200);
  }
}

TEST(ShapeRanges, ContinueTheirProgression) {
  EXPECT_EQ(listed(expand_shapes("1,2,4..16x8")), "1x8 2x8 4x8 8x8 16x8");
  EXPECT_EQ(listed(expand_shapes("8,16,24..48")), "8 16 24 32 40 48");
  EXPECT_EQ(listed(expand_shapes("1..3 X 5,7")), "1x5 1x7 2x5 2x7 3x5 3x7");
  EXPECT_EQ(listed(expand_shapes("1,4,16..100,7")), "1 4 16 64 100 7");
  EXPECT_EQ(listed(expand_shapes("1..2,10,15..25")), "1 2 10 15 20 25");
  EXPECT_EQ(expand_sizes("1,2,4..9223372036854775807").size(), 64);
}

TEST(ShapeRanges, RefuseWhatIsUnclearOrEndless) {
  for (const char* text : {"1,2..8", "1,2,7..20", "8..1", "4,2,1..1", "1..", "..4", "0..4", "1,,2", "4x", "",
                           "1,024x8", "1..1000000000000", "1..999x1..999", "1x1x1x1x1x1x1x1x1"}) {
    EXPECT_THROW(expand_shapes(text), Error) << text;
  }
}

TEST(ShapeFiles, EveryFormatAndRespellingGivesTheSameShapes) {
  for (const char* text :
       {"# decode\n16x2112x7168\n\n 4 X 2880 \u00D7 512  # small\n16x2112x7168",
        "My shapes\n\"16x2112x7168\",,\n4.0x2880x512;\n",
        "M,N,K\n16, 2112, 7168\n\n4, 2880, 512\n",
        "Layers of 2 models;;\n;;\nk;us;\"n\";M (tokens)\n7168,0;1,5;2.112;16\n;;;\n512;2;2880;4.0\n",
        "sep=\t\nname\tm\tn\tk\t\n\"a\t\"\"b\"\"\nc\"\t16\t2,112\t7.168e+"
        "03\t\nname\tm\tn\tk\nd\t4\t2\u00A0880\t512\n",
        "| M | N | K |\n|---|---|---|\n| 16 | 2112 | 7168 |\n| \uFF14 | 2880 | 512 |\n",
        "layer,M,N,K\nq,16,2112,7168\no,4,2880,512\nTotal,20,4992,7680\n",
        "1.6E+01x2112x7168\n4E+00x2880x5.12e2\n",
        "M,N,K\n16,2112,7168\n4e0,2880,512\n",
        "M    N    K\n16  2112 7168\n 4  2880  512\n",
        "op,shape,time_us\ngemm,16x2112x7168,3\ngemm,4x2880x512,2\n",
        "m: 16; n: 2112; k: 7168; seed: 15\n\x1B[32mk: 512; l: 1; M: 4; n: 2880\x1B[0m\n",
        "M=16 N=2112 K=7168\n{\"M\": 4, \"N\": 2880, \"K\": 512}\n",
        "Validator,PT_VERSION,2.4.0\nGemmTunableOp_Half_TN,tn_2112_16_7168,Default,inf\n"
        "GemmStridedBatchedTunableOp_float_NN;nn_2880_4_512_B_8_ld_1_2_3\n",
        "loading 2x2 grid\nhipblaslt-bench --api_method c -m 2112 -n 16 -k 7168 --lda 9\nstep: 1\n"
        "./hipblaslt-bench --sizem 2880 \\\n  -k 512 -n 4\n",
        "hipblaslt-bench -m 2112 -n 16 -k 7168 --transB N\nhipblaslt-bench -m 2880 -n 4 -k 512 --transB N\n",
        "id,M,N,K\n#1,16,2112,7168\n# a comment\n#2,4,2880,512\n",
        "#,M,N,K\n1,16,2112,7168\n2,4,2880,512\n",
        "# M N K\n16 2112 7168\n4 2880 512\n",
        "# K,N,M\nM,N,K\n16,2112,7168\n#8,8,8\n4,2880,512\n",
        "#1 16x2112x7168 #2\n#8x8x8\n#8 x 8 x 8\n#2 is next\n#2: m=4 n=2880 k=512\n",
        "Trans A;Trans B;Batch Count;m;n;k;us\nT;N;1;2112;16;7168;3,5\nN;N;8;2880;4;512;2\n",
        "version: 1\n[0]:transA,transB,lda,m,n,k,us\n  T,N,1,2112,16,7168,3.5\n  --Solution index: "
        "7\nWinner:\n"
        "[1]:transA,transB,lda,m,n,k,us\n  T,N,1,2112,16,7168,3\nhipblaslt-bench -m 2880 -n 4 -k 512\n",
        "up on 2x4 cards\n(worker #0) [aiter] shape is M:16, N:2112, K:7168, found padded_M: 32, N:2112, "
        "K:7168"
        "[aiter] shape is B:2, M:4, N:2880, K:512 dtype='torch.bfloat16'\nstep: m=1\n",
        "- {function: matmul, M: 2112, N: 16,\n   K: 7168, transA: T}\n- function: matmul\n  M: 2880\n  N: "
        "4\n  K: 512\n"}) {
    EXPECT_EQ(read(text), "16x2112x7168 4x2880x512") << text;
  }
}

TEST(ShapeFiles, FollowTheOpsDimensions) {
  EXPECT_EQ(read("cols,rows\n5,3\n", {.dims = {"ROWS", "COLS"}}), "3x5");
  EXPECT_EQ(read("7\n1,2,4..8\n", {.dims = {"COUNT"}}), "7 1 2 4 8");
  const char* batched = "GemmStridedBatchedTunableOp_float_TN,tn_5_3_7_B_18_ld_3_4_5";
  EXPECT_EQ(read(batched, {.dims = {"B", "M", "N", "K"}}), "18x3x5x7");
  expect_refusals({{batched, "no 'ROWS'"}}, {.dims = {"ROWS"}});
}

TEST(ShapeFiles, SayWhatTheyPassedOver) {
  const ShapeList list = read_shapes(TextFile("f", "\nDecode shapes\n1x2x3\n"));
  ASSERT_EQ(list.notes.size(), 1);
  EXPECT_TRUE(list.notes[0].starts_with("f:2: passed over"));
}

TEST(ShapeFiles, ComplaintsNameTheLine) {
  expect_refusals(
      {{"", "f: it holds no shape"},
       {"M,N,K\n", "f: it holds no shape"},
       {"1x2x3\n1x2\n", "f:2: shape 1x2 has 2 sizes"},
       {"1x2x3\nl6x2x3\n", "f:2: "},
       {"l6x2x3\n1x2x3\n", "f:1: "},
       {"16,384x64x64\n", "f:1: '16,384' may be one size or several"},
       {"16x1,152,512x512\n", "f:1: '1,152,512' may be one size or several"},
       {"1,2,4..16,384x8x8\n", "f:1: '16,384' may be"},
       {"8, 16,384x8x8\n", "f:1: '16,384' may be"},
       {"id,M,N,K\n1,1,2,3\n#2,4,5,6\n", "f:3: '#2' may number a row or start a comment"},
       {"M,N,K,transA,transB\n1,2,3,N,T\n", "f:1: with a column transB"},
       {"transB,lda,m,n,k\nN,1,1,2,3\ntransB,lda,n,m,k\n", "f:3: this header has m, n and k in other"},
       {"[aiter] shape is M:4, N:76\n", "f:1: AITER's line needs M, N and K"},
       {R"({"1": {"BLOCK_SIZE_M": 16, "num_warps": 4}})", "a tuned JSON of vLLM"},
       {"token,model_dim,inter_dim\n1,2,3\n", "AITER's fused experts"},
       {"16,64,64\n", "f:1: '16,64,64' is no shape"},
       {"M,N,K\n1,2,3\n1.000,2,3\n", "f:3: '1.000' may mean 1 or 1000"},
       {"M,N,K\n1,4,096,3\n", "f:2: 4 cells under a header of 3"},
       {"M,N,K\n1,1.06E+05,3\n", "f:2: '1.06E+05' is not"},
       {"1x2x3\n1x1E+05x3\n", "'1e+05' is not"},
       {"M,N,K\n1,2,3\n#N/A,2,3\n", "f:3: '#N/A' is not"},
       {"M;N;K\n\"#WERT!\";2;3\n1;2;3\n", "f:2: '#WERT!' is not"},
       {"M,N,K\n1E+00,2,#DIV/0!\n", "f:2: '#DIV/0!' is not"},
       {"#why?\n1x2x3 #N/A yet\n#REF!\n", "f:3: '#ref!'"},
       {"1X2X3\n#REF!X2X3\n", "f:2: "},
       {"1 x 2 x 3\n#N/A x 2 x 3\n", "f:2: "},
       {"M,N,K\n1,2.5,3\n", "f:2: '2.5' is not"},
       {"M,N,K\n1,-2,3\n", "f:2: '-2' is not"},
       {"M,N,K\n1,2\n", "f:2: the cell of column K is empty"},
       {"M,N,K\n\"1,2,3\n4,5,6\n", "f:2: a quote is never closed"},
       {"M,N,K,m\n1,2,3,4\n", "f:1: columns 1 and 4"},
       {"title\nM,N,us\n1,2,3\n", "f:2: the header needs the columns M, N, K"},
       {"m: 1; n: 2\n", "f:1: the key 'k' is missing"},
       {"hipblaslt-bench -m 1 -n 2\n", "f:1: a bench command needs"},
       {"PK\x03\x04", "save it as CSV"},
       {"1..60000x1x1\n1..60000x2x1\n", "f:2: more than 100000 shapes"}});
  expect_refusals({{"1x2x3", "--m and --tp apply to"}}, {.tp = 2});
}

TEST(ShapeFiles, ListsWithSpacesOrRangesAreNoThousands) {
  EXPECT_EQ(read("1, 152, 512\n128,256,512..1024\n1,16,256\n", {.dims = {"M"}}), "1 152 512 128 256 1024 16");
}

TEST(ShapeFiles, LimitsCountWork) {
  expect_refusals({{"1x2x3\n" + std::string(70000, '1'), "f:2: a line may be 64 KiB"},
                   {"M,N,K\n1,2,3" + std::string(1 << 20, ','), "f:2: a row may be 1 MiB"}});
  EXPECT_EQ(read("1..70000\n1..70000\n1..70000\n", {.dims = {"M"}}),
            "f:3: lists and ranges give more than 200000 shapes, repeats included");
}

constexpr std::string_view kDense =
    R"("hidden_size": 64, "num_attention_heads": 8, "intermediate_size": 96, "vocab_size": 1001)";
constexpr std::string_view kLatent =
    R"("q_lora_rank": 20, "kv_lora_rank": 10, "qk_nope_head_dim": 4, "qk_rope_head_dim": 2, "v_head_dim": 5,
       "n_routed_experts": 6, "moe_intermediate_size": 28, "n_shared_experts": 2, "first_k_dense_replace": 1)";

std::string config(const std::string& type, std::string_view more = "") {
  return R"({"model_type": ")" + type + "\", " + std::string(kDense) + ", " + std::string(more) + "}";
}

// ModelTypes.AgreeWithTransformers checks each type on one device. These check how layers are split.
TEST(ModelConfig, GivesEachLinearLayer) {
  const ShapeOptions one{.tokens = {2}}, four{.tokens = {2}, .tp = 4};
  EXPECT_EQ(read(config("llama", R"("head_dim": null)"), one), "2x192x64 2x64x64 2x64x96 2x1001x64");
  EXPECT_EQ(
      read("```json\n" + config("llama", R"("num_key_value_heads": 2, /* 1" */ "head_dim": 16.0)") + "\n```",
           four),
      "2x64x64 2x64x32 2x48x64 2x64x24 2x251x64");
  EXPECT_EQ(read(R"({"vision_config": {"hidden_size": 5}, "text_config": )" + config("phi") + "}", one),
            "2x192x64 2x64x64 2x96x64 2x64x96 2x1001x64");
  EXPECT_EQ(read(config("mixtral", R"("num_local_experts": 6)"), four),
            "2x48x64 2x64x16 2x6x64 2x64x24 2x251x64");
  EXPECT_EQ(read(config("deepseek_v3", kLatent), four),
            "2x32x64 2x12x20 2x18x10 2x64x10 2x48x64 2x64x24 2x6x64 2x14x64 2x64x7 2x28x64 2x64x14 2x251x64");
  EXPECT_EQ(read(config("qwen3_5_text", R"("head_dim": 10)"), four),
            "2x60x64 2x64x20 2x48x64 2x64x24 2x251x64");
  EXPECT_EQ(read(config("deepseek_v4",
                        std::string(kLatent) + R"(, "head_dim": 11, "o_groups": 4, "o_lora_rank": 9)"),
                 four),
            "2x31x64 2x22x20 2x9x22 2x64x9 2x6x64 2x14x64 2x64x7 2x251x64");
}

// Transformers lacks these two keys. The sizes follow the model's source: g_proj and the routed experts'
// projections.
TEST(ModelConfig, KimiK3HasAnOutputGateAndLatentExperts) {
  const std::string keys =
      std::string(kLatent) + R"(, "mla_use_output_gate": true, "routed_expert_hidden_size": 30)";
  EXPECT_EQ(
      read(config("kimi_linear", keys), {.tokens = {2}, .tp = 4}),
      "2x32x64 2x12x20 2x18x10 2x64x10 2x10x64 2x48x64 2x64x24 2x6x64 2x30x64 2x64x30 2x14x30 2x30x7 2x28x64 "
      "2x64x14 2x251x64");
}

TEST(ModelConfig, MayListEveryQuantizedLayer) {
  std::string layers;
  for (int i = 0; i < 22000; ++i)
    layers += "\"layers." + std::to_string(i) + R"(": {"quant_algo": "NVFP4"},)";
  EXPECT_EQ(read(config("llama", R"("quantization_config": {"quantized_layers": {)" + layers + "}}"),
                 {.tokens = {2}}),
            "2x192x64 2x64x64 2x64x96 2x1001x64");
}

TEST(ModelConfig, RefusesWhatItCannotSplitOrRead) {
  expect_refusals({{config("llama"), "add the token counts"}});
  expect_refusals({{config("llama"), "--tp 3 does not divide the attention heads"}},
                  {.tokens = {1}, .tp = 3});
  expect_refusals({{R"({"model_type": "qwen3"})", "needs 'hidden_size'"},
                   {"{" + std::string(kDense) + "}", "needs 'model_type'"},
                   {config("jamba"), "model type 'jamba' is not read; list its layers as MxNxK"},
                   {config("llama", R"("head_dim": -4)"), "head_dim: '-4' is not"},
                   {config("qwen3_moe", R"("num_hidden_layers": 1000000)"), "may have 1024 layers"},
                   {config("llama", "\n\"a\" 1"), "f:2: bad JSON"},
                   {config("llama", "\"a\": " + std::string(100000, '[')), "nested more than 64"}},
                  {.tokens = {1}});
}

TEST(ShapeFiles, DamagedInputGivesShapesOrOneLine) {
  std::mt19937 random(1);
  const std::string seeds[] = {"t\nM;N;K\n1;\"2\";3.0\n",
                               "1,2,4..8 x 2x3 # c\n",
                               "- {M: 1, N: 2,\n K: 3, transA: T}\n",
                               config("mixtral", "\"num_experts\": 4"),
                               "[aiter] shape is M:1, N:2, K:3\n",
                               "id,transB,lda,m,n,k\n#1,N,1,1,2,3\n",
                               "GemmTunableOp_Half_TN,tn_1_2_3_B_4\n",
                               "hipblaslt-bench -m 1 -n 2 \\\n-k 3"};
  constexpr std::string_view kMarks = "\"\n\\,;:=.x#{}[]-e09 \xEF\x1B/*_";
  for (int round = 0; round < 6000; ++round) {
    std::string text = seeds[round % std::size(seeds)];
    ShapeOptions options;
    if (text[0] == '{') options.tokens = {1};
    for (int edit = 0; edit < 3; ++edit)
      text.replace(random() % text.size(), random() % 3, random() % 2, kMarks[random() % kMarks.size()]);
    const std::string answer = read(text, options);
    ASSERT_TRUE(answer.starts_with("f:") ? answer.find('\n') == std::string::npos
                                         : parse_shape(split(answer, ' ')[0]).size() == 3)
        << text;
  }
}

}  // namespace
}  // namespace tilebook

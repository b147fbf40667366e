#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <tilebook/error.hpp>

#include "tuner/shapes/model_types.hpp"
#include "tuner/shapes/readers.hpp"

namespace tilebook {
namespace {

/// A multimodal model's config holds its text model's, which need not repeat the type.
std::pair<std::string, ModelKeys> text_model(const Json& config) {
  const ModelKeys::Names inner = {"text_config", "llm_config", "language_config", "thinker_config"};
  ModelKeys keys(config);
  if (keys.find({"tune_params_keys", "results"}) != nullptr)
    throw Error("this holds tuning results and no shapes; `tuner import` reads it");
  std::string type = keys.word({"model_type"});
  while (keys.find(inner) != nullptr) {
    keys = keys.inner(inner);
    if (const std::string own = keys.word({"model_type"}); !own.empty()) type = own;
  }
  if (type.empty())
    throw Error(
        "a model's config needs 'model_type'; give the model's own config.json, or list the shapes as MxNxK");
  return {type, keys};
}

}  // namespace

ModelLayers read_model_layers(const TextFile& file, std::int64_t tp) {
  const Json config = parse_json(file);
  try {
    if (tp < 1 || tp > kLargestModelSize)
      throw Error(fmt::format("--tp must be from 1 to {}", kLargestModelSize));
    const auto [type, keys] = text_model(config);
    return linear_layers(type, keys, tp);
  } catch (const Error& error) {
    file.fail(0, error.what());
  }
}

void read_model_config(const TextFile& file, const ShapeOptions& options, ShapeCollector& shapes) {
  const ModelLayers layers = read_model_layers(file, options.tp.value_or(1));
  try {
    if (options.tokens.empty())
      throw Error("a model's config gives N and K only; add the token counts, such as --m 1,16,256");
    shapes.count_expanded(options.tokens.size() * layers.sizes.size());
    for (const std::int64_t m : options.tokens) {
      for (const auto& [n, k] : layers.sizes) shapes.add_gemm(m, n, k);
    }
    if (!layers.unlisted.empty())
      shapes.note(fmt::format("{}: the model's {} are not listed", file.name, layers.unlisted));
  } catch (const Error& error) {
    file.fail(0, error.what());
  }
}

}  // namespace tilebook

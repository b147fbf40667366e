#include "reports/analysis/model.hpp"

#include <algorithm>
#include <map>

#include "variants/core/shape.hpp"

namespace tilebook::reports {
namespace {

using Input = Model::Layer::Input;

// The group's shapes for one layer, by M.
std::map<std::int64_t, int> shapes_of(const Model::Layer& layer, const Group& group) {
  std::map<std::int64_t, int> shapes;
  for (int i = 0; i < std::ssize(group.shapes); ++i) {
    const Workload& workload = group.shapes[i].workload;
    if (workload.dims != "M,N,K") continue;
    const Shape sizes = parse_shape(workload.shape);
    if (sizes.size() != 3 || sizes[1] != layer.n || sizes[2] != layer.k) continue;
    // An op with two matrices of that size, such as a gate and an up projection, is another layer.
    const double products =
        static_cast<double>(sizes[0]) * static_cast<double>(layer.n) * static_cast<double>(layer.k);
    if (static_cast<double>(workload.flops) < 3 * products) shapes[sizes[0]] = i;
  }
  return shapes;
}

std::int64_t most_tuned_size(const Model& model, const Group& group) {
  std::map<std::int64_t, int> layers;
  for (const Model::Layer& layer : model.layers) {
    for (const auto& [size, shape] : shapes_of(layer, group)) {
      if (size > 1) layers[size] += layer.input == Input::last_token ? 0 : 1;
    }
  }
  constexpr std::int64_t kUsualPrefill = 2048;
  const auto most = std::ranges::max_element(
      layers, {}, [](const auto& entry) { return std::pair(entry.second, entry.first); });
  return most == layers.end() ? kUsualPrefill : most->first;
}

ModelStep make_step(const Model& model, const Group& group, const WinnerTable& winner_table, bool is_prefill,
                    std::int64_t tokens) {
  ModelStep step{is_prefill, tokens};
  for (const Model::Layer& layer : model.layers) {
    ModelStep::Line line{&layer, layer.count, is_prefill && layer.input == Input::last_token ? 1 : tokens};
    if (layer.input == Input::routed_tokens) {
      const std::int64_t routes = tokens * model.experts_per_token;
      const std::int64_t active = std::min(routes, model.experts);
      line.calls *= active;
      line.tokens = (routes + active - 1) / active;
    }
    for (const auto& [size, shape] : shapes_of(layer, group)) {
      if (size < line.tokens || size >= 2 * line.tokens || winner_table.lines[shape].winner == nullptr)
        continue;
      line.shape = shape;
      line.times = &winner_table.lines[shape];
      break;
    }
    step.lines.push_back(line);
  }
  return step;
}

}  // namespace

std::optional<double> ModelStep::Line::time_us(WinnerTable::Peer peer) const {
  if (times == nullptr || times->*peer == nullptr) return {};
  return static_cast<double>(calls) * (times->*peer)->time.median;
}

std::optional<double> ModelStep::time_us(WinnerTable::Peer peer) const {
  std::optional<double> sum;
  for (const Line& line : lines) {
    if (line.times == nullptr) continue;
    const std::optional<double> own = line.time_us(peer);
    if (!own) return {};
    sum = sum.value_or(0) + *own;
  }
  return sum;
}

ModelStep::Gain ModelStep::most_to_gain() const {
  const bool has_floors = time_us(&WinnerTable::Line::floor).has_value();
  const auto gain = [&](const Line& line) {
    return line.time_us(&WinnerTable::Line::winner).value_or(0) -
           (has_floors ? line.time_us(&WinnerTable::Line::floor).value_or(0) : 0);
  };
  const auto most = std::ranges::max_element(lines, {}, gain);
  if (most == lines.end() || gain(*most) <= 0) return {};
  return {&*most, gain(*most), gain(*most) / time_us(&WinnerTable::Line::winner).value_or(1), has_floors};
}

bool ModelStep::has_stale_times() const {
  return std::ranges::any_of(
      lines, [](const Line& line) { return line.times != nullptr && line.times->winner->stale; });
}

int count_layers(const Model& model, const Group& group) {
  return static_cast<int>(std::ranges::count_if(
      model.layers, [&](const Model::Layer& layer) { return !shapes_of(layer, group).empty(); }));
}

std::vector<ModelStep> model_steps(const Model& model, const Group& group, const WinnerTable& winner_table) {
  const std::int64_t prefill =
      model.prefill_tokens != 0 ? model.prefill_tokens : most_tuned_size(model, group);
  return {make_step(model, group, winner_table, false, model.decode_tokens),
          make_step(model, group, winner_table, true, prefill)};
}

}  // namespace tilebook::reports

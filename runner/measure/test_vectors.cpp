#include "runner/measure/test_vectors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "variants/manifest/npy.hpp"

namespace tilebook {

std::vector<void*> pointers_to(const std::vector<Region>& regions) {
  std::vector<void*> pointers;
  pointers.reserve(regions.size());
  for (const Region& region : regions) pointers.push_back(region.data());
  return pointers;
}

TestVectors::TestVectors(Device& device, Device& host, PythonProcess& python, Problem problem)
    : device_(device),
      routines_(device.info().target.model ? host : device),
      reference_device_(problem.fixture.reference_on_cpu ? host : routines_),
      python_(python),
      problem_(std::move(problem)),
      support_(routines_, problem_.fixture.support, problem_.fixture.support_version,
               problem_.fixture.equal_nan) {
  const Fixture& fixture = problem_.fixture;
  if (!problem_.given.empty()) {
    cases_.push_back(given_case());
    return;
  }
  if (!fixture.python_reference && fixture.answers.empty())
    reference_.emplace(reference_device_, fixture.reference);
  const std::vector<Fixture::Inputs>& sets = fixture.inputs;
  const std::size_t found =
      std::ranges::find(sets, problem_.method.inputs, &Fixture::Inputs::name) - sets.begin();
  const std::size_t timed = found < sets.size() ? found : 0;
  add_case(timed, timed, false);
  if (!fixture.tensors.scalars.empty() || !fixture.tensors.stride_names().empty())
    add_case(timed, sets.size(), true);
  for (std::size_t set = 0; set < sets.size(); ++set) {
    if (set != timed && !sets[set].typical) add_case(set, set, false);
  }
  // A screening has two cases at least, so that a variant's second launch has new inputs.
  if (cases_.size() == 1) add_case(timed, sets.size(), false);
  for (std::size_t set = 0; set < sets.size() && !problem_.at_other_size; ++set) {
    if (set == timed || !sets[set].typical) continue;
    add_case(set, set, false);
    cases_.back().final_only = true;
  }
  for (OutputTolerance& own : problem_.fixture.output_tolerances) {
    if (own.mtol > 0) own.tolerance.atol += own.mtol * magnitude_of(own.output);
  }
  check_expected();
}

// `number` makes its seed. One that `departs` has other scalars and strides than those that are timed.
void TestVectors::add_case(std::size_t set, std::size_t number, bool departs) {
  const Fixture& fixture = problem_.fixture;
  std::vector<std::uint64_t> scalars;
  scalars.reserve(fixture.scalar_values.size());
  for (const ScalarValues& values : fixture.scalar_values)
    scalars.push_back(departs ? values.other : values.timed);
  Case& made = cases_.emplace_back(
      make_case(fixture.inputs.at(set), (problem_.method.seed * 16 + number) % INT32_MAX, scalars));
  try {
    departs ? choose_scalars(made) : compute_expected(made);
  } catch (const Error& error) {
    if (!departs || scalars.empty()) throw;
    throw Error(std::string("with other values of the scalars, which each one's `other` can set, ") +
                error.what());
  }
  set_strides(made, departs);
  for (std::size_t i = 0; departs && i < scalars.size(); ++i) {
    const auto& [name, dtype] = fixture.tensors.scalars[i];
    made.departures += fmt::format(", {} = {}", name, format_scalar(dtype, made.scalars[i]));
  }
  for (std::size_t i = 0; departs && i < made.strides.size(); ++i)
    made.departures += fmt::format(", {} = {}", fixture.tensors.stride_names()[i], made.strides[i]);
  for (const auto& [name, region] : made.inputs) seal(region);
  for (const auto& [name, region] : made.expected) seal(region);
}

// A value that leaves the answer as the timed one would cannot catch a kernel that has the timed one built
// in.
void TestVectors::choose_scalars(Case& made) {
  const Fixture& fixture = problem_.fixture;
  compute_expected(made);
  Case built_in = made;
  for (std::size_t i = 0; i < made.scalars.size(); ++i) {
    const ScalarValues& values = fixture.scalar_values[i];
    if (values.fallback == values.other) continue;
    built_in.scalars = made.scalars;
    built_in.scalars[i] = values.timed;
    for (auto& [name, region] : built_in.expected) region = spare(name, region.bytes);
    compute_expected(built_in);
    const bool shows = std::ranges::any_of(fixture.tensors.buffers, [&](const Buffer& tensor) {
      if (!tensor.is_result()) return false;
      // Twice the tolerance, since a kernel's own error may lean towards the right answer.
      const Tolerance own = tolerance_of(tensor.name).value_or(problem_.tolerance);
      return count_apart(built_in.expected.at(tensor.name), made.expected.at(tensor.name), tensor.dtype,
                         {2 * own.rtol, 2 * own.atol}) != 0;
    });
    if (shows) continue;
    made.scalars[i] = values.fallback;
    compute_expected(made);
  }
}

// With gaps no two tensors have the same, so that a kernel cannot take one's strides for another's.
void TestVectors::set_strides(Case& made, bool with_gaps) {
  std::int64_t gap = -1;
  for (const Buffer& tensor : problem_.fixture.tensors.buffers) {
    if (!tensor.strided) continue;
    gap += 2;
    const Spread spread(tensor, problem_.shape, with_gaps ? gap : 0);
    made.strides.insert(made.strides.end(), spread.strides().begin(), spread.strides().end());
    if (spread.is_dense()) continue;
    made.spreads.emplace(tensor.name, spread);
    if (!tensor.is_read()) continue;
    Region& region = made.inputs.at(tensor.name);
    const std::string rows = spread.scatter(download(region), kBetweenRows);
    region = make_region(rows.size());
    device_.upload(region.data(), rows.data(), rows.size());
  }
}

std::optional<Tolerance> TestVectors::tolerance_of(const std::string& output) const {
  const std::vector<OutputTolerance>& all = problem_.fixture.output_tolerances;
  const auto own = std::ranges::find(all, output, &OutputTolerance::output);
  return own == all.end() ? std::nullopt : std::optional(own->tolerance);
}

std::string TestVectors::download(const Region& region) {
  std::string bytes(region.bytes, '\0');
  device_.download(bytes.data(), region.data(), region.bytes);
  return bytes;
}

std::uint64_t TestVectors::count_apart(const Region& got, const Region& want, DType type,
                                       Tolerance tolerance) {
  support_.compare(got, want, type, tolerance);
  return support_.collect()[0].count;
}

// The size that a tenth of the timed answer's elements exceed, rounded down to a power of two. Zeros,
// infinities and NaN do not count, and a mask's huge values cannot make it more than 16 times the lower
// quartile.
double TestVectors::magnitude_of(const std::string& output) {
  if (!cases_.front().expected.contains(output)) return 0;
  const Region& expected = cases_.front().expected.at(output);
  const DType type = std::ranges::find(problem_.fixture.tensors.buffers, output, &Buffer::name)->dtype;
  const Region& zeros = spare(output, expected.bytes);
  device_.fill(zeros.data(), 0, zeros.bytes, device_.stream());
  const auto above = [&](double size) {
    return static_cast<double>(count_apart(zeros, expected, type, {0, size}));
  };
  const double not_finite = above(std::numeric_limits<double>::max());
  const double counted = above(0) - not_finite;
  const auto exceeded_by = [&](double share) {
    const auto exponents = std::views::iota(-1074, 1024);
    const auto end = std::ranges::partition_point(exponents, [&](int exponent) {
      return above(std::ldexp(1, exponent)) - not_finite > share * counted;
    });
    return std::ldexp(1, *end - 1);
  };
  return counted == 0 ? 0 : std::min(exceeded_by(0.1), 16 * exceeded_by(0.75));
}

void TestVectors::check_expected() {
  for (const Buffer& tensor : problem_.fixture.tensors.buffers) {
    if (!cases_.front().expected.contains(tensor.name)) continue;
    const Region& zeros = spare(tensor.name, tensor.bytes(problem_.shape));
    device_.fill(zeros.data(), 0, zeros.bytes, device_.stream());
    const auto caught = [&](Tolerance tolerance) {
      std::uint64_t count = 0;
      for (const Case& each : cases_)
        count += count_apart(zeros, each.expected.at(tensor.name), tensor.dtype, tolerance);
      return count;
    };
    for (const Case& each : cases_) {
      const Region& expected = each.expected.at(tensor.name);
      if (const std::uint64_t count = count_apart(expected, expected, tensor.dtype, {}); count != 0) {
        throw Error(
            fmt::format("the reference leaves {} of the {} elements of {} NaN or unwritten, on {} inputs{}",
                        count, tensor.elements(problem_.shape), tensor.name, each.name, each.departures));
      }
    }
    const Tolerance given = tolerance_of(tensor.name).value_or(problem_.tolerance);
    const std::uint64_t nonzero = !problem_.at_other_size && caught(given) == 0 ? caught({}) : 0;
    if (nonzero == 0) continue;
    // A hundredth of the power of ten that nine in ten of the elements exceed.
    Tolerance better{std::min(given.rtol, 1e-2), 1e3};
    while (better.atol > 1e-300 && 10 * caught(better) < 9 * nonzero) better.atol /= 10;
    throw Error(fmt::format(
        "the tolerance (rtol = {:g}, atol = {:g}) is larger than all of {}, so a kernel that writes zeros "
        "would "
        "pass; use rtol = {:g}, atol = {:g} or less",
        given.rtol, given.atol, tensor.name, better.rtol, std::min(better.atol / 100, given.atol)));
  }
}

void TestVectors::copy_with_guards(const Region& target, const Region& source, std::uint8_t guard) {
  device_.fill(target.start, guard, Region::kGuard, device_.stream());
  device_.copy(target.data(), source.data(), target.bytes, device_.stream());
  device_.fill(target.data() + target.bytes, guard, target.size() - Region::kGuard - target.bytes,
               device_.stream());
}

// There is always room for a skew.
Region TestVectors::make_region(std::size_t bytes, std::size_t skew) {
  const Region region{memory_.emplace_back(device_, Region::size_for(bytes) + kTensorAlignment).data() + skew,
                      bytes};
  device_.fill(region.start, Region::kPattern, region.size(), device_.stream());
  return region;
}

const Region& TestVectors::named(const std::string& name, std::size_t bytes) {
  if (!named_.contains(name)) named_.emplace(name, make_region(bytes));
  return named_.at(name);
}

TestVectors::Case TestVectors::make_case(const Fixture::Inputs& set, std::uint64_t seed,
                                         std::vector<std::uint64_t> scalars) {
  const Fixture& fixture = problem_.fixture;
  Case made{.name = set.name, .scalars = std::move(scalars)};
  std::vector<Region> regions;
  for (const Buffer& tensor : fixture.tensors.buffers) {
    const std::size_t index = regions.size();
    const Region& region = regions.emplace_back(make_region(tensor.bytes(problem_.shape)));
    if (tensor.is_read())
      support_.fill(region, tensor.dtype, fixture.fills.at(index), seed * kMaxBuffers + index);
    if (!fixture.files.at(index).empty()) load(fixture.files[index], tensor, region);
    (tensor.is_read() ? made.inputs : made.expected)[tensor.name] = region;
    if (tensor.use == Buffer::Use::inout) made.expected[tensor.name] = make_region(region.bytes);
  }
  Shape with_seed = problem_.shape;
  with_seed.push_back(static_cast<std::int64_t>(seed));
  const Program maker(routines_, set.maker);
  maker.launch({with_seed, pointers_to(regions), made.scalars, {}}, routines_.stream());
  routines_.synchronize();
  if (set.python) make_in_python(set, seed, made);
  return made;
}

// The function gets the tensors that have a fill or a file, and must give the others.
void TestVectors::make_in_python(const Fixture::Inputs& set, std::uint64_t seed, const Case& made) {
  const Fixture& fixture = problem_.fixture;
  PythonProcess::Tensors filled;
  for (std::size_t i = 0; i < fixture.fills.size(); ++i) {
    const std::string& name = fixture.tensors.buffers[i].name;
    if (fixture.fills[i] != Fill::none) filled[name] = download(made.inputs.at(name));
  }
  const PythonProcess::Tensors given =
      python_.call({set.python, problem_, made.scalars, routines_.info().id, seed}, filled);
  for (const auto& [name, region] : made.inputs) {
    if (const auto bytes = given.find(name); bytes != given.end()) {
      device_.upload(region.data(), bytes->second.data(), region.bytes);
    } else if (!filled.contains(name)) {
      throw Error(fmt::format("the input set {} returned no {}, which has no fill", set.name, name));
    }
  }
}

TestVectors::Case TestVectors::given_case() {
  Case made{"given"};
  for (std::size_t i = 0; i < problem_.given.size(); ++i) {
    const Buffer& tensor = problem_.fixture.tensors.buffers.at(i);
    if (!tensor.is_read()) continue;
    const Region& region = made.inputs[tensor.name] = make_region(problem_.given[i].size());
    device_.upload(region.data(), problem_.given[i].data(), region.bytes);
  }
  for (const ScalarValues& values : problem_.fixture.scalar_values) made.scalars.push_back(values.timed);
  set_strides(made, false);
  return made;
}

// The case's tensors are still dense.
void TestVectors::compute_expected(Case& inputs) {
  if (reference_) return run_reference(inputs, *reference_);
  if (!problem_.fixture.answers.empty()) return load_answers(inputs);
  PythonProcess::Tensors given;
  for (const auto& [name, region] : inputs.inputs) given[name] = download(region);
  const PythonProcess::Request request{problem_.fixture.python_reference, problem_, inputs.scalars,
                                       routines_.info().id, std::nullopt};
  for (const auto& [name, bytes] : python_.call(request, given))
    device_.upload(inputs.expected.at(name).data(), bytes.data(), bytes.size());
}

// A result that has no file is not compared.
void TestVectors::load_answers(Case& inputs) {
  const Fixture& fixture = problem_.fixture;
  for (std::size_t i = 0; i < fixture.answers.size(); ++i) {
    const Buffer& tensor = fixture.tensors.buffers.at(i);
    if (fixture.answers[i].empty()) {
      inputs.expected.erase(tensor.name);
    } else {
      load(fixture.answers[i], tensor, inputs.expected.at(tensor.name));
    }
  }
}

void TestVectors::load(const std::string& file, const Buffer& tensor, const Region& target) {
  device_.upload(target.data(), NpyFile(file, tensor.dtype).read(tensor.extents(problem_.shape)).data(),
                 target.bytes);
}

// The reference works on copies, which may be on another device, so that it cannot change the case.
void TestVectors::run_reference(const Case& inputs, const Program& reference) {
  Device& device = reference_device_;
  std::vector<Memory> copies;
  std::vector<void*> pointers;
  const std::vector<Buffer>& buffers = reference.recipe().buffers;
  for (const Buffer& buffer : buffers) {
    const std::size_t bytes = buffer.bytes(problem_.shape);
    pointers.push_back(copies.emplace_back(device, bytes).data());
    if (!buffer.is_read()) {
      device.fill(pointers.back(), 0xFF, bytes, device.stream());
    } else if (&device == &device_) {
      device_.copy(pointers.back(), inputs.inputs.at(buffer.name).data(), bytes, device_.stream());
    } else {
      device_.download(pointers.back(), inputs.inputs.at(buffer.name).data(), bytes);
    }
  }
  reference.launch({problem_.shape, pointers, inputs.scalars, {}}, device.stream());
  device.synchronize();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (!buffers[i].is_result()) continue;
    std::byte* const target = inputs.expected.at(buffers[i].name).data();
    &device == &device_ ? device_.copy(target, pointers[i], copies[i].size(), device_.stream())
                        : device_.upload(target, pointers[i], copies[i].size());
  }
  device_.synchronize();
}

void TestVectors::pack(const std::string& layout, const ProgramImage& packer) {
  if (packer.recipe.steps.empty() || cases_.front().packed.contains(layout)) return;
  const Program program(routines_, packer);
  for (Case& inputs : cases_) {
    // A packer too gets the least alignment that the library accepts.
    std::vector<Memory> copies;
    std::vector<Region> regions;
    for (const Buffer& buffer : packer.recipe.buffers) {
      const auto bytes = static_cast<std::size_t>(buffer.bytes(problem_.shape));
      if (buffer.is_read()) {
        const Memory& copy = copies.emplace_back(device_, Region::size_for(bytes) + kTensorAlignment);
        copy_with_guards(regions.emplace_back(Region{copy.data() + kTensorAlignment, bytes}),
                         inputs.inputs.at(buffer.name), 0xFF);
      } else {
        inputs.packed[layout][buffer.name] = regions.emplace_back(make_region(bytes, kTensorAlignment));
        device_.fill(regions.back().data(), 0, bytes, device_.stream());
      }
    }
    program.launch(problem_.shape, pointers_to(regions), routines_.stream());
    for (const auto& [buffer, region] : inputs.packed[layout]) {
      support_.guards(region, Region::kPattern);
      if (support_.collect()[0].count != 0)
        throw Error("the packer of the layout " + layout + " wrote outside " + buffer);
      seal(region);
    }
  }
}

const Region& TestVectors::original(const Case& inputs, const std::string& layout, const std::string& name) {
  const auto plain = inputs.inputs.find(name);
  return plain != inputs.inputs.end() ? plain->second : inputs.packed.at(layout).at(name);
}

std::vector<Region> TestVectors::working_set(const Recipe& recipe, const std::string& layout,
                                             const Case& inputs, std::size_t skew) {
  const auto is_workspace = [](const Buffer& buffer) { return buffer.use == Buffer::Use::workspace; };
  std::size_t needed = 0;
  for (const Buffer& buffer : recipe.buffers)
    needed += is_workspace(buffer) ? Region::size_for(buffer.bytes(problem_.shape)) : 0;
  if (needed > workspace_.size()) {
    workspace_ = {};
    workspace_ = Memory(device_, needed);
  }

  std::vector<Region> regions;
  std::byte* next = workspace_.data();
  for (const Buffer& buffer : recipe.buffers) {
    const auto spread = inputs.spreads.find(buffer.name);
    const auto bytes = spread != inputs.spreads.end()
                           ? spread->second.bytes()
                           : static_cast<std::size_t>(buffer.bytes(problem_.shape));
    regions.push_back(
        is_workspace(buffer)
            ? Region{next, bytes}
            : Region{named(fmt::format("{}.{} {}", layout, buffer.name, bytes), bytes).start + skew, bytes});
    if (is_workspace(buffer)) next += Region::size_for(bytes);
  }
  return regions;
}

void TestVectors::seal(const Region& region) {
  support_.checksum(region);
  sealed_.emplace_back(region, support_.collect()[0].count);
}

bool TestVectors::intact() {
  return std::ranges::all_of(sealed_, [&](const auto& sealed) {
    support_.checksum(sealed.first);
    return support_.collect()[0].count == sealed.second;
  });
}

}  // namespace tilebook

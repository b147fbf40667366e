#include "runner/measure/test_vectors.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "variants/manifest/npy.hpp"

namespace tilebook {

std::vector<void*> pointers_to(const std::vector<Region>& regions) {
  std::vector<void*> pointers;
  pointers.reserve(regions.size());
  for (const Region& region : regions) pointers.push_back(region.data());
  return pointers;
}

TestVectors::TestVectors(Device& device, Device& host, Problem problem)
    : device_(device),
      routines_(device.info().target.model ? host : device),
      problem_(std::move(problem)),
      support_(routines_, problem_.fixture.support, problem_.fixture.support_version) {
  const Fixture& fixture = problem_.fixture;
  if (!problem_.given.empty()) {
    cases_.push_back(given_case());
    return;
  }
  Device& reference_device = fixture.reference_on_cpu ? host : routines_;
  const Program reference(reference_device, fixture.reference);
  // There are two cases at least, so that a variant's second launch has new inputs.
  for (std::size_t i = 0; i < std::max<std::size_t>(fixture.inputs.size(), 2); ++i) {
    Case& made = cases_.emplace_back(
        make_case(fixture.inputs.at(i % fixture.inputs.size()), (problem_.method.seed * 16 + i) % INT32_MAX));
    compute_expected(made, reference, reference_device);
    for (const auto& [name, region] : made.inputs) seal(region);
    for (const auto& [name, region] : made.expected) seal(region);
  }
  check_expected();
}

std::uint64_t TestVectors::count_apart(const Region& got, const Region& want, DType type,
                                       Tolerance tolerance) {
  support_.compare(got, want, type, tolerance);
  return support_.collect()[0].count;
}

void TestVectors::check_expected() {
  for (const Buffer& tensor : problem_.fixture.tensors.buffers) {
    if (!tensor.is_result()) continue;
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
            fmt::format("the reference leaves {} of the {} elements of {} NaN or unwritten, on {} inputs",
                        count, tensor.elements(problem_.shape), tensor.name, each.name));
      }
    }
    const Tolerance given = problem_.tolerance;
    const std::uint64_t nonzero = caught(given) == 0 ? caught({}) : 0;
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

TestVectors::Case TestVectors::make_case(const Fixture::Inputs& set, std::uint64_t seed) {
  const Fixture& fixture = problem_.fixture;
  Case made{set.name};
  std::vector<Region> regions;
  for (const Buffer& tensor : fixture.tensors.buffers) {
    const std::size_t index = regions.size();
    const Region& region = regions.emplace_back(make_region(tensor.bytes(problem_.shape)));
    if (tensor.is_read())
      support_.fill(region, tensor.dtype, fixture.fills.at(index), seed * kMaxBuffers + index);
    if (const std::string& file = fixture.files.at(index); !file.empty()) {
      device_.upload(region.data(), NpyFile(file, tensor.dtype).read(tensor.extents(problem_.shape)).data(),
                     region.bytes);
    }
    (tensor.is_read() ? made.inputs : made.expected)[tensor.name] = region;
  }
  Shape with_seed = problem_.shape;
  with_seed.push_back(static_cast<std::int64_t>(seed));
  const Program maker(routines_, set.maker);
  maker.launch(with_seed, pointers_to(regions), routines_.stream());
  routines_.synchronize();
  return made;
}

TestVectors::Case TestVectors::given_case() {
  Case made{"given"};
  for (std::size_t i = 0; i < problem_.given.size(); ++i) {
    const Buffer& tensor = problem_.fixture.tensors.buffers.at(i);
    if (!tensor.is_read()) continue;
    const Region& region = made.inputs[tensor.name] = make_region(problem_.given[i].size());
    device_.upload(region.data(), problem_.given[i].data(), region.bytes);
  }
  return made;
}

// The reference works on copies, which may be on another device, so that it cannot change the case.
void TestVectors::compute_expected(Case& inputs, const Program& reference, Device& device) {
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
  reference.launch(problem_.shape, pointers, device.stream());
  device.synchronize();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (!buffers[i].is_result()) continue;
    if (buffers[i].is_read()) inputs.expected[buffers[i].name] = make_region(copies[i].size());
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
                                             std::size_t skew) {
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
    const auto bytes = static_cast<std::size_t>(buffer.bytes(problem_.shape));
    regions.push_back(is_workspace(buffer)
                          ? Region{next, bytes}
                          : Region{named(layout + "." + buffer.name, bytes).start + skew, bytes});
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

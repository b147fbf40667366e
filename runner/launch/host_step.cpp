#include "runner/launch/host_step.hpp"

#include <algorithm>
#include <tilebook/error.hpp>

#include "runner/launch/float_mode.hpp"
#include "variants/core/fork.hpp"

namespace tilebook {

namespace {
constexpr std::size_t kErrorBytes = 512;  // as in <tilebook/host_entry.hpp>
}

HostStep::HostStep(const Library& library, const std::string& symbol) {
  library.bind(create_, (symbol + "_create").c_str());
  library.bind(run_, (symbol + "_run").c_str());
  library.bind(destroy_, (symbol + "_destroy").c_str());
}

HostStep::~HostStep() {
  const DefaultFloatMode mode;
  for (const auto& [values, object] : objects_) destroy_(object);
}

void* HostStep::object_for(Values create) {
  for (const auto& [values, object] : objects_) {
    if (std::ranges::equal(values, create)) return object;
  }
  std::vector<std::uint64_t> values(create.begin(), create.end());
  std::array<void*, kMaxArgs> args{};
  for (std::size_t i = 0; i < values.size(); ++i) args[i] = &values[i];
  std::array<char, kErrorBytes> error{};
  void* object = create_(args.data(), error.data());
  if (object == nullptr) throw Error(std::string("creating a host step: ") + error.data());
  objects_.emplace_back(std::move(values), object);
  return object;
}

void HostStep::prepare(Values create) {
  const ForkGuard guard;
  const DefaultFloatMode mode;
  const std::scoped_lock lock(mutex_);
  object_for(create);
}

void HostStep::run(Values create, Stream stream, void** args) {
  const ForkGuard guard;
  const DefaultFloatMode mode;
  const std::scoped_lock lock(mutex_);
  std::array<char, kErrorBytes> error{};
  if (!run_(object_for(create), stream, args, error.data()))
    throw Error(std::string("running a host step: ") + error.data());
}

}  // namespace tilebook

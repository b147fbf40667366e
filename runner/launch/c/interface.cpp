// <tilebook/tilebook.h>, on top of the C++ classes.
#include <tilebook/tilebook.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <set>
#include <tilebook/launch.hpp>

#include "db/lookup/table_data.hpp"
#include "runner/launch/digest.hpp"
#include "variants/core/fork.hpp"
#include "variants/core/text.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are C's names
struct tilebook_book {
  tilebook::Book book;
};
struct tilebook_table {
  tilebook::Table table;
};
struct tilebook_weights {
  tilebook::Weights weights;
};
struct tilebook_launcher {
  tilebook::Launcher launcher;
  tilebook_table table{launcher.table()};
};
struct tilebook_call {
  tilebook::BoundCall call;
  std::size_t tensors;
  std::vector<tilebook::ScalarSpec> scalars;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using namespace tilebook;

static_assert(TILEBOOK_E2M1X2 == static_cast<int>(DType::e2m1x2) &&
              TILEBOOK_E5M2 == static_cast<int>(DType::e5m2) &&
              TILEBOOK_PLAIN == static_cast<int>(TensorSpec::Role::plain));
static_assert(TILEBOOK_MAX_RANK == Tensor::kMaxRank && TILEBOOK_MAX_RANK == kMaxDims);

thread_local std::array<char, 1024> last_error;

tilebook_status fail(tilebook_status status, const char* message) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

template <class Action>
tilebook_status attempt(const Action& action) noexcept {
  try {
    action();
    return TILEBOOK_OK;
  } catch (const NotInBook& error) {
    return fail(TILEBOOK_NOT_FOUND, error.what());
  } catch (const std::exception& error) {
    return fail(TILEBOOK_ERROR, error.what());
  }
}

template <class T>
T* need(T* pointer) {
  if (pointer == nullptr) throw Error("an argument is a null pointer");
  return pointer;
}

// A larger struct is a newer caller's, whose further fields are left alone.
template <class Struct>
Struct& sized(Struct* given, std::size_t least = sizeof(Struct)) {
  if (need(given)->size < least) throw Error("a struct's `size` is not set to its sizeof");
  return *given;
}

// A smaller one, down to `least`, is an older caller's, and gets the fields that it has.
template <class Struct>
void fill(Struct* target, Struct value, std::size_t least = sizeof(Struct)) {
  value.size = sized(target, least).size;
  std::memcpy(target, &value, std::min(value.size, sizeof value));
}

// The first one's size is the distance from each to the next.
template <class Struct>
const Struct& nth(const Struct* first, std::size_t index) {
  return sized(
      reinterpret_cast<const Struct*>(reinterpret_cast<const char*>(first) + (index * sized(first).size)));
}

Number number_of(bool real, tilebook_value value) {
  return real ? Number(value.real) : Number(value.integer);
}

template <class T>
const T& item(const std::vector<T>& items, std::size_t index) {
  if (index >= items.size()) throw NotInBook("the index is past the end");
  return items[index];
}

// Names of ops, devices and tensors are few, so one copy of each is kept for good.
const char* kept(const std::string& name) {
  const ForkGuard guard;
  static std::mutex mutex;
  static auto* const names = new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  return names->insert(name).first->c_str();
}

const char* text_or(const char* text, const char* fallback = "") { return text != nullptr ? text : fallback; }

Sizes sizes_of(const std::int64_t* shape, std::size_t rank) {
  return {rank == 0 ? shape : need(shape), rank};
}

TableOptions options_of(const tilebook_options* given) {
  if (given == nullptr) return {};
  const tilebook_options& options = sized(given, offsetof(tilebook_options, calls));
  return {text_or(options.layout),
          text_or(options.cache, "cold"),
          options.reproducible != 0,
          options.exact_only != 0,
          text_or(options.fallback_arch),
          false,
          options.size >= offsetof(tilebook_options, traits) ? options.calls : 0,
          options.size >= sizeof options ? text_or(options.traits) : "",
          options.size >= sizeof options ? text_or(options.inputs) : ""};
}

class TensorList {
 public:
  TensorList(const tilebook_tensor* first, std::size_t count) : count_(count) {
    if (count > tensors_.size())
      throw Error("an op has at most " + std::to_string(tensors_.size()) + " tensors");
    for (std::size_t i = 0; i < count; ++i) {
      const tilebook_tensor& tensor = nth(first, i);
      const auto rank = static_cast<std::size_t>(tensor.rank);
      tensors_[i] = Tensor(need(tensor.name), tensor.data, static_cast<DType>(tensor.dtype),
                           sizes_of(tensor.shape, rank),
                           sizes_of(tensor.strides, tensor.strides != nullptr ? rank : 0));
    }
  }

  Tensors view() const { return {tensors_.data(), count_}; }

 private:
  std::array<Tensor, kMaxBuffers> tensors_;
  std::size_t count_;
};

template <class Handle, class Make>
tilebook_status create(Handle** handle, const Make& make) noexcept {
  return attempt([&] {
    *need(handle) = nullptr;
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `attempt` catches it
    *handle = new Handle{make()};
  });
}

}  // namespace

const char* tilebook_version() { return TILEBOOK_VERSION; }
const char* tilebook_last_error() { return last_error.data(); }

tilebook_status tilebook_local_device(size_t index, tilebook_device* device) {
  return attempt([&] {
    const ForkGuard guard;
    static const std::vector<LocalDevice> devices = local_devices();
    const LocalDevice& found = item(devices, index);
    fill(device, {0, found.id.c_str(), found.name.c_str(), found.arch.c_str()});
  });
}

tilebook_status tilebook_book_open(const char* path, tilebook_book** book) {
  return create(book, [&] { return Book::open(need(path)); });
}

void tilebook_book_free(tilebook_book* book) { delete book; }

tilebook_status tilebook_book_op(const tilebook_book* book, size_t index, const char** op) {
  return attempt([&] { *need(op) = kept(item(need(book)->book.ops(), index)); });
}

tilebook_status tilebook_book_device(const tilebook_book* book, const char* op, size_t index,
                                     const char** device) {
  return attempt([&] { *need(device) = kept(item(need(book)->book.devices(text_or(op)), index)); });
}

tilebook_status tilebook_table_open(const tilebook_book* book, const char* op, const char* device,
                                    const tilebook_options* options, tilebook_table** table) {
  return create(table, [&] { return need(book)->book.table(need(op), need(device), options_of(options)); });
}

void tilebook_table_free(tilebook_table* table) { delete table; }

tilebook_status tilebook_table_describe(const tilebook_table* table, tilebook_table_info* info) {
  return attempt([&] {
    const Table& own = need(table)->table;
    const detail::Section& section = detail::TableData::of(own).section();
    fill(info,
         {0,
          own.op().c_str(),
          own.device().c_str(),
          own.layout().c_str(),
          own.cache().c_str(),
          own.dims().size(),
          section.fixed ? own.dims().size() : section.dynamic,
          {},
          own.traits().c_str(),
          own.inputs().c_str()},
         offsetof(tilebook_table_info, traits));
    std::ranges::transform(own.dims(), info->dims, [](const std::string& name) { return name.c_str(); });
  });
}

tilebook_status tilebook_table_digest(const tilebook_table* table, const char** digest) {
  return attempt([&] { *need(digest) = kept(detail::digest(need(table)->table)); });
}

tilebook_status tilebook_table_best(const tilebook_table* table, const int64_t* shape, size_t rank,
                                    tilebook_choice* choice) {
  std::optional<Choice> best;
  const tilebook_status status = attempt([&] {
    best = need(table)->table.best(sizes_of(shape, rank));
    if (!best) return;
    fill(choice, {0, best->family().c_str(), best->params().c_str(), best->origin().c_str(), best->time_us(),
                  best->exact(), best->provisional(), best->reproducible(), best->stale()});
  });
  return status != TILEBOOK_OK || best ? status
                                       : fail(TILEBOOK_NOT_FOUND, "the table has no variant for this shape");
}

tilebook_status tilebook_choice_param(const tilebook_choice* choice, const char* axis, int64_t* value) {
  return attempt([&] { *need(value) = detail::integer_param(need(sized(choice).params), need(axis)); });
}

tilebook_status tilebook_launcher_open(const tilebook_book* book, const char* op, const char* device,
                                       const tilebook_options* options, tilebook_launcher** launcher) {
  return create(launcher,
                [&] { return Launcher(need(book)->book, need(op), text_or(device), options_of(options)); });
}

void tilebook_launcher_free(tilebook_launcher* launcher) { delete launcher; }

const tilebook_table* tilebook_launcher_table(const tilebook_launcher* launcher) {
  return launcher != nullptr ? &launcher->table : nullptr;
}

tilebook_status tilebook_launcher_tensor(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                                         size_t index, tilebook_tensor_spec* spec) {
  return attempt([&] {
    const TensorSpec found = item(need(launcher)->launcher.tensors(sizes_of(shape, rank)), index);
    if (found.shape.size() > TILEBOOK_MAX_RANK)
      throw Error("tensor " + quote(found.name) + " has too many dimensions");
    fill(spec,
         {0,
          kept(found.name),
          static_cast<int32_t>(found.role),
          static_cast<int32_t>(found.dtype),
          found.shape.size(),
          {},
          found.bytes,
          found.strided},
         offsetof(tilebook_tensor_spec, strided));
    std::ranges::copy(found.shape, spec->shape);
  });
}

tilebook_status tilebook_launcher_scalar(const tilebook_launcher* launcher, size_t index,
                                         tilebook_scalar_spec* spec) {
  return attempt([&] {
    const ScalarSpec& found = item(need(launcher)->launcher.scalars(), index);
    fill(spec, {0, found.name.c_str(), static_cast<int32_t>(found.dtype)});
  });
}

tilebook_status tilebook_prepare(const tilebook_launcher* launcher, const int64_t* largest, size_t rank,
                                 int64_t smallest, size_t* workspace_bytes) {
  return attempt(
      [&] { *need(workspace_bytes) = need(launcher)->launcher.prepare(sizes_of(largest, rank), smallest); });
}

tilebook_status tilebook_workspace_bytes(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                                         size_t* bytes) {
  return attempt([&] { *need(bytes) = need(launcher)->launcher.workspace_bytes(sizes_of(shape, rank)); });
}

tilebook_status tilebook_pack(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                              const tilebook_tensor* plain, size_t plain_count, const tilebook_tensor* packed,
                              size_t packed_count, void* stream, tilebook_weights** weights) {
  return create(weights, [&] {
    const Launcher& own = need(launcher)->launcher;
    const TensorList sources(plain, plain_count);
    if (packed == nullptr) return own.pack(sizes_of(shape, rank), sources.view(), stream);
    return own.pack(sizes_of(shape, rank), sources.view(), TensorList(packed, packed_count).view(), stream);
  });
}

tilebook_status tilebook_adopt(const tilebook_launcher* launcher, const char* layout, const int64_t* shape,
                               size_t rank, const tilebook_tensor* packed, size_t count,
                               tilebook_weights** weights) {
  return create(weights, [&] {
    return need(launcher)->launcher.adopt(need(layout), sizes_of(shape, rank),
                                          TensorList(packed, count).view());
  });
}

void tilebook_weights_free(tilebook_weights* weights) { delete weights; }

tilebook_status tilebook_launch(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                                const tilebook_weights* weights, const tilebook_tensor* tensors, size_t count,
                                void* workspace, size_t workspace_bytes, void* stream) {
  return tilebook_launch_with(launcher, shape, rank, weights, tensors, count, nullptr, 0, workspace,
                              workspace_bytes, stream);
}

tilebook_status tilebook_launch_with(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                                     const tilebook_weights* weights, const tilebook_tensor* tensors,
                                     size_t count, const tilebook_scalar* scalars, size_t scalar_count,
                                     void* workspace, size_t workspace_bytes, void* stream) {
  return attempt([&] {
    const Weights none;
    std::array<Scalar, kMaxScalars> values;
    if (scalar_count > values.size())
      throw Error("an op has at most " + std::to_string(values.size()) + " scalars");
    for (std::size_t i = 0; i < scalar_count; ++i) {
      const tilebook_scalar& scalar = nth(scalars, i);
      values[i] = {need(scalar.name), number_of(scalar.is_real != 0, scalar.value)};
    }
    need(launcher)->launcher.launch(sizes_of(shape, rank), weights != nullptr ? weights->weights : none,
                                    TensorList(tensors, count).view(), Scalars(values.data(), scalar_count),
                                    {workspace, workspace_bytes}, stream);
  });
}

tilebook_status tilebook_bind(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                              const tilebook_weights* weights, const tilebook_tensor* tensors, size_t count,
                              tilebook_call** call) {
  return create(call, [&] {
    const Launcher& own = need(launcher)->launcher;
    const BoundCall bound = own.bind(sizes_of(shape, rank), weights != nullptr ? weights->weights : Weights(),
                                     TensorList(tensors, count).view());
    return tilebook_call{bound, count, own.scalars()};
  });
}

void tilebook_call_free(tilebook_call* call) { delete call; }

size_t tilebook_call_workspace_bytes(const tilebook_call* call) {
  return call != nullptr ? call->call.workspace_bytes() : 0;
}

tilebook_status tilebook_call_launch(const tilebook_call* call, const void* const* pointers,
                                     const tilebook_value* scalars, void* workspace, size_t workspace_bytes,
                                     void* stream) {
  return attempt([&] {
    const std::size_t count = need(call)->scalars.size();
    std::array<Number, kMaxScalars> values;
    for (std::size_t i = 0; i < count; ++i)
      values[i] = number_of(is_real(call->scalars[i].dtype), need(scalars)[i]);
    call->call.launch(detail::List<const void*>(need(pointers), call->tensors),
                      detail::List<Number>(values.data(), count), {workspace, workspace_bytes}, stream);
  });
}

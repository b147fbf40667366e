#include "variants/manifest/npy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLongestHeader = 1 << 16;

std::string read_part(const std::filesystem::path& path, std::size_t offset, std::size_t count) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error("cannot read " + path.string());
  std::string bytes(count, '\0');
  file.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), static_cast<std::streamsize>(count));
  bytes.resize(file.gcount());
  return bytes;
}

/// The text after `'key':` in the header's Python dictionary, up to one of `ends`.
std::string_view value_of(std::string_view header, std::string_view key, std::string_view ends) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) return {};
  header.remove_prefix(std::min(header.size(), header.find_first_not_of(" ('\"", colon + 1)));
  return header.substr(0, header.find_first_of(ends));
}

/// NumPy's letters for the kinds of element that may stand for a type.
std::string_view kinds_of(DType type) {
  if (type == DType::f16 || type == DType::f32 || type == DType::f64) return "f";
  if (type == DType::u8 || type == DType::boolean) return "ub";
  if (type == DType::e5m2) return "uiVf";
  if (type > DType::u64) return "uiV";
  return dtype_name(type).substr(0, 1);
}

}  // namespace

NpyFile::NpyFile(std::filesystem::path path, DType dtype)
    : path_(std::move(path)), width_(dtype_bits(dtype) / 8) {
  const auto fail = [&](const std::string& cause) { throw Error(path_.string() + ": " + cause); };
  const std::string start = read_part(path_, 0, kLongestHeader);
  if (start.size() < 12 || !start.starts_with(kMagic) || start[6] < 1 || start[6] > 3)
    fail("not a .npy file of version 1 to 3; write it with numpy.save");
  const std::size_t header_at = start[6] == 1 ? 10 : 12;
  for (std::size_t at = header_at; at-- > 8;) offset_ = offset_ << 8 | static_cast<unsigned char>(start[at]);
  offset_ += header_at;
  if (offset_ > start.size()) fail("its header is cut short, or longer than 64 KiB");
  const std::string_view header = std::string_view(start).substr(header_at, offset_ - header_at);

  const std::string_view type = value_of(header, "descr", "'\"");
  if (type.size() != 3 || kinds_of(dtype).find(type[1]) == std::string_view::npos ||
      parse_integer(type.substr(2)) != width_) {
    fail(fmt::format("its elements are {}, and the tensor's are {}; convert them with astype", quote(type),
                     dtype_name(dtype)));
  }
  big_endian_ = type[0] == '>';
  column_major_ = value_of(header, "fortran_order", ",}").starts_with("True");

  if (header.find("shape") == std::string_view::npos) fail("its header has no shape");
  bytes_ = width_;
  for (const std::string_view extent : split(value_of(header, "shape", ")"), ',')) {
    if (trim(extent).empty()) continue;
    shape_.push_back(parse_integer(trim(extent)).value_or(0));
    if (shape_.back() < 1 || __builtin_mul_overflow(bytes_, shape_.back(), &bytes_))
      fail("a size of " + quote(trim(extent)) + " cannot fill a tensor");
  }
  if (shape_.empty()) shape_.push_back(1);
  if (std::filesystem::file_size(path_) - offset_ < bytes_)
    fail(fmt::format("it is cut short: {} elements need {} bytes", format_shape(shape_), bytes_));
}

std::string NpyFile::why_invalid(ShapeView shape) const {
  if (std::ranges::equal(shape.subspan(shape.empty() ? 0 : 1), ShapeView(shape_).subspan(1))) return "";
  return fmt::format("{} holds {} elements, and the tensor has {}; only the first size may differ",
                     path_.string(), format_shape(shape_), format_shape(shape));
}

std::string NpyFile::read(ShapeView shape) const {
  if (const std::string why = why_invalid(shape); !why.empty()) throw Error(why);
  const std::size_t wanted = bytes_ / shape_[0] * (shape.empty() ? 1 : shape[0]);
  const std::size_t needed = column_major_ ? bytes_ : std::min(bytes_, wanted);
  std::string data = read_part(path_, offset_, needed);
  if (data.size() < needed) throw Error(path_.string() + " became shorter while it was in use");
  if (big_endian_) {
    for (auto at = data.begin(); at != data.end(); at += width_) std::reverse(at, at + width_);
  }
  if (column_major_) {
    std::string rows(bytes_, '\0');
    for (std::size_t from = 0; from < bytes_ / width_; ++from) {
      std::size_t to = 0, rest = from;
      for (const std::int64_t extent : shape_) {
        to = to * extent + rest % extent;
        rest /= extent;
      }
      data.copy(&rows[to * width_], width_, from * width_);
    }
    data = std::move(rows);
  }
  while (data.size() < wanted) data.append(data, 0, wanted - data.size());
  data.resize(wanted);
  return data;
}

}  // namespace tilebook

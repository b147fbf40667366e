#include "tuner/commands/book_device.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runner/measure/worker.hpp"
#include "variants/core/text.hpp"

namespace tilebook {

std::vector<Option> lookup_options() {
  return {{"device", "DEVICE",
           "cpu, cuda:0 and so on, or a name in the book (default: the first GPU, else the CPU, else the "
           "book's only one)"},
          common_options({"trait"}).front(),
          {"inputs", "NAME", "the winners that were timed on this input set (default: the op's first)"},
          {"exact", "", "answer only for shapes that were tuned"},
          {"calls", "N", "with --cache flush: the winners for N calls after each flush"},
          {"reproducible", "", "only variants whose launches agree bit for bit"},
          {"same-arch", "", "if the book lacks this machine's device, use one of its architecture"}};
}

BookDevice book_device(const Arguments& arguments, const Book& book, const std::string& op) {
  const std::string wanted = arguments.text("device");
  // Ids have no spaces, and names have.
  if (wanted.find(' ') != std::string::npos || std::ranges::count(book.devices(), wanted) != 0)
    return {wanted};

  const std::vector<DeviceInfo> here = find_devices().devices;
  const auto device = std::ranges::find_if(here, [&](const DeviceInfo& info) {
    return wanted.empty() || info.id == wanted || info.id == wanted + ":0" || info.id + ":0" == wanted;
  });
  const std::vector<std::string> known = book.devices(op);
  if (device == here.end()) {
    throw Error(fmt::format("{} is neither one of `tuner devices` nor a device in {}{}", quote(wanted),
                            book.path(), known.empty() ? "" : ", which has " + join(known, ", ")));
  }
  if (wanted.empty() && !arguments.has("same-arch") && known.size() == 1 && known.front() != device->name) {
    return {known.front(), "",
            fmt::format("the book lacks this machine's {}; this is for its only device, {}", device->name,
                        known.front())};
  }
  return {device->name, device->target.arch};
}

TableOptions table_options(const Arguments& arguments, const BookDevice& device) {
  if (arguments.has("same-arch") && device.arch.empty())
    throw Error("--same-arch needs one of this machine's devices, such as --device cuda:0");
  return {arguments.text("layout"),
          cache_mode(arguments),
          arguments.has("reproducible"),
          arguments.has("exact"),
          arguments.has("same-arch") ? device.arch : "",
          false,
          arguments.has("calls") ? read_method(arguments).calls : 0,
          read_traits(arguments),
          arguments.text("inputs")};
}

}  // namespace tilebook

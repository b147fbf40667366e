// Each message is the size of its JSON in 8 bytes, the JSON, and then the bytes of the tensors that it lists.
#include "runner/measure/python_process.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <nlohmann/json.hpp>

#include "variants/core/traits.hpp"
#include "variants/space/registry.hpp"

namespace tilebook {
namespace {

using nlohmann::json;

std::string interpreter() {
  const char* named = std::getenv("TILEBOOK_PYTHON");
  return named != nullptr && *named != 0 ? named : "python3";
}

json describe(const PythonProcess::Request& request, const PythonProcess::Tensors& inputs) {
  const Fixture& fixture = request.problem.fixture;
  const Recipe& op = fixture.tensors;
  json numbers = json::object();
  json scalars = json::array();
  json given = json::array();
  json wanted = json::array();
  for (std::size_t dim = 0; dim < op.dims.size(); ++dim) numbers[op.dims[dim]] = request.problem.shape[dim];
  if (request.seed) numbers["seed"] = *request.seed;
  for (std::size_t i = 0; i < op.scalars.size(); ++i) {
    const auto& [name, dtype] = op.scalars[i];
    scalars.push_back(
        {{"name", name}, {"dtype", dtype_name(dtype)}, {"text", format_scalar(dtype, request.scalars[i])}});
  }
  for (const Buffer& tensor : op.buffers) {
    const json spec = {{"name", tensor.name},
                       {"dtype", dtype_name(tensor.dtype)},
                       {"shape", tensor.extents(request.problem.shape)}};
    if (inputs.contains(tensor.name)) given.push_back(spec);
    if (request.seed ? tensor.is_read() : tensor.is_result()) wanted.push_back(spec);
  }
  return {{"file", request.function.file},
          {"function", request.function.name},
          {"source", request.function.source},
          {"is_reference", !request.seed},
          {"device", request.device},
          {"numbers", numbers},
          {"traits", parse_traits(fixture.traits)},
          {"scalars", scalars},
          {"absent", fixture.absent},
          {"given", given},
          {"wanted", wanted}};
}

}  // namespace

void PythonProcess::start() {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  try {
    pid_ = spawn({interpreter(), "-B", data_folder() / "python/serve.py"},
                 {STDOUT_FILENO, STDERR_FILENO, theirs.get()}, false);
  } catch (const Error& error) {
    throw Error(
        fmt::format("{} needs Python: {}; TILEBOOK_PYTHON names the interpreter", running_, error.what()));
  }
}

int PythonProcess::stop() {
  int status = 0;
  if (pid_ == 0) return status;
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), &status, 0);
  on_gpu_ = false;
  return status;
}

// The socket closes a moment before the process has ended, and its own status says more than a kill's.
void PythonProcess::fail() {
  siginfo_t ended{};
  for (int tries = 0;
       tries < 200 && waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0;
       ++tries)
    usleep(10'000);
  throw Error(fmt::format("{} ended its process: {} {}", running_, interpreter(), describe_exit(stop())));
}

void PythonProcess::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) fail();
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::string PythonProcess::receive(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t had = 0; had < size;) {
    const ssize_t count = recv(socket_.get(), &bytes[had], size - had, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) fail();
    had += std::max<ssize_t>(count, 0);
  }
  return bytes;
}

PythonProcess::Tensors PythonProcess::call(const Request& request, const Tensors& inputs) {
  running_ = fmt::format("the {} {}:{}", request.seed ? "input set" : "reference", request.function.file,
                         request.function.name);
  if (pid_ == 0) start();
  const json question = describe(request, inputs);
  send(to_wire(question.dump(-1, ' ', false, json::error_handler_t::replace)));
  for (const json& tensor : question.at("given")) send(inputs.at(tensor.at("name")));

  const json answer = json::parse(receive(from_wire<std::uint64_t>(receive(sizeof(std::uint64_t)))));
  on_gpu_ = answer.at("on_gpu");
  if (answer.contains("fault")) throw Error(running_ + " " + answer.at("fault").get<std::string>());
  Tensors made;
  for (const json& tensor : answer.at("made")) made[tensor.at("name")] = receive(tensor.at("bytes"));
  return made;
}

}  // namespace tilebook

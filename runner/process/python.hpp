#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "runner/process/system.hpp"

namespace tilebook {

/// A Python program that answers requests on its descriptor 3. Each message is the size of its JSON in 8
/// bytes, the JSON, and then any bytes that it announces. The program starts with the first request, and
/// prints to standard error.
class PythonService {
 public:
  /// `arguments` are the interpreter's, which is $TILEBOOK_PYTHON or else python3.
  explicit PythonService(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {}
  PythonService(const PythonService&) = delete;
  PythonService& operator=(const PythonService&) = delete;
  ~PythonService() { stop(); }

  /// `subject` starts the message of the Error, if the program cannot be started or ends.
  nlohmann::json ask(const std::string& subject, const nlohmann::json& request,
                     const std::vector<std::string_view>& bytes = {});

  /// The next of the bytes after the last answer.
  std::string receive(std::size_t size);

  bool is_running() const { return pid_ != 0; }

 private:
  void start();
  int stop();
  void send(std::string_view bytes);
  [[noreturn]] void fail();

  std::vector<std::string> arguments_;
  Descriptor socket_;
  pid_t pid_ = 0;
  std::string subject_;
};

}  // namespace tilebook

#include "runner/measure/worker_process.hpp"
#include "runner/model/model.hpp"
#include "tuner/commands/command.hpp"

int main(int argc, char** argv) {
  tilebook::model::register_backend();
  tilebook::serve_if_child(argc, argv);
  return tilebook::run_tuner({argv + 1, argv + argc});
}

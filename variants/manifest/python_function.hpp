#pragma once

#include <string>

namespace tilebook {

class Field;

/// A reference or an input set in Python. Its name is empty where there is none.
struct PythonFunction {
  std::string file;
  std::string name;
  std::string source;  // of the file, so that a recheck runs what the sweep ran

  explicit operator bool() const { return !name.empty(); }

  /// Its name and code, and the code of the modules beside it that it imports, without whole-line comments.
  std::string code() const;
};

/// Reads "file.py:function".
PythonFunction read_python_function(const Field& field);

}  // namespace tilebook

#include "runner/measure/fixture.hpp"

#include <nlohmann/json.hpp>

#include "runner/process/wire.hpp"

namespace tilebook {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PythonFunction, file, name, source)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScalarValues, timed, other, fallback)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tolerance, rtol, atol)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OutputTolerance, output, tolerance, mtol)

namespace {

using nlohmann::json;

// It goes up only for a change that an older reader must not overlook. A new field needs none.
constexpr int kVersion = 2;

json binary(const std::string& bytes) { return json::binary({bytes.begin(), bytes.end()}); }
std::string bytes_in(const json& value) { return {value.get_binary().begin(), value.get_binary().end()}; }

template <class Value>
void read_if_there(const json& object, const char* key, Value& value) {
  if (object.contains(key)) object.at(key).get_to(value);
}

// Format 1 has these fields in a fixed order, in the form of a message between processes.
Fixture parse_format_1(std::string_view bytes) {
  WireReader in(bytes);
  const auto read_image = [&](ProgramImage& image) {
    in(image.recipe, image.binary, image.host_binary, image.needs);
  };
  Fixture fixture;
  in(fixture.support_version, fixture.tensors, fixture.fills);
  for (auto count = in.read<std::uint64_t>(); count > 0; --count)
    read_image(fixture.inputs.emplace_back(Fixture::Inputs{in.read<std::string>()}).maker);
  read_image(fixture.reference);
  fixture.reference_on_cpu = in.read<std::uint8_t>() != 0;
  read_image(fixture.support);
  in(fixture.files);
  return fixture;
}

json image_to_json(const ProgramImage& image) {
  return {{"recipe", image.recipe.format()},
          {"binary", binary(image.binary)},
          {"host_binary", binary(image.host_binary)},
          {"needs", image.needs}};
}

ProgramImage image_from_json(const json& value) {
  return {Recipe::parse(value.at("recipe").get<std::string>()), bytes_in(value.at("binary")),
          bytes_in(value.at("host_binary")), value.at("needs")};
}

}  // namespace

std::string Fixture::format() const {
  json sets = json::array();
  for (const Inputs& set : inputs)
    sets.push_back({{"name", set.name},
                    {"maker", image_to_json(set.maker)},
                    {"python", set.python},
                    {"typical", set.typical}});
  std::string bytes;
  json::to_msgpack({{"version", kVersion},
                    {"tensors", tensors.format()},
                    {"fills", fills},
                    {"inputs", sets},
                    {"reference", image_to_json(reference)},
                    {"reference_on_cpu", reference_on_cpu},
                    {"support", image_to_json(support)},
                    {"support_version", support_version},
                    {"files", files},
                    {"traits", traits},
                    {"absent", absent},
                    {"scalar_values", scalar_values},
                    {"output_tolerances", output_tolerances},
                    {"python_reference", python_reference},
                    {"touched", touched},
                    {"answers", answers},
                    {"equal_nan", equal_nan}},
                   bytes);
  return bytes;
}

Fixture Fixture::parse(std::string_view bytes) try {
  if (bytes.starts_with('\1')) return parse_format_1(bytes);
  const json top = json::from_msgpack(bytes);
  if (top.at("version") > kVersion) throw Error("the book's checks come from a newer Tilebook");
  Fixture fixture{Recipe::parse(top.at("tensors").get<std::string>()),
                  top.at("fills").get<std::vector<Fill>>(),
                  {},
                  image_from_json(top.at("reference")),
                  top.at("reference_on_cpu"),
                  image_from_json(top.at("support")),
                  top.at("support_version"),
                  top.at("files").get<std::vector<std::string>>()};
  for (const json& set : top.at("inputs")) {
    Inputs& read = fixture.inputs.emplace_back();
    read.name = set.at("name");
    read.maker = image_from_json(set.at("maker"));
    read_if_there(set, "python", read.python);
    read_if_there(set, "typical", read.typical);
  }
  read_if_there(top, "traits", fixture.traits);
  read_if_there(top, "absent", fixture.absent);
  read_if_there(top, "scalar_values", fixture.scalar_values);
  read_if_there(top, "output_tolerances", fixture.output_tolerances);
  read_if_there(top, "python_reference", fixture.python_reference);
  read_if_there(top, "touched", fixture.touched);
  read_if_there(top, "answers", fixture.answers);
  read_if_there(top, "equal_nan", fixture.equal_nan);
  return fixture;
} catch (const json::exception& error) {
  throw Error(std::string("the book's checks are damaged: ") + error.what());
}

}  // namespace tilebook

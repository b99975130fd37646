// What is typed on a command line: targets, and a generator's arguments.
#include <charconv>
#include <sstream>

#include "compile/aot/generator.h"
#include "compile/targets.h"
#include "parsers/parsers.h"

namespace sylvite::fuzz {

namespace {

/// What a Probe was given.
struct Reached {
  int count;
  uint64_t huge;
  float share;
  std::string label;
};

/// It stops the command before any file is read or written.
class Probe : public Generator<Probe> {
public:
  enum class Mode { Fast, Exact };
  GeneratorParam<int> count{"count", 1, -5, 100};
  GeneratorParam<uint64_t> huge{"huge", 0};
  GeneratorParam<int8_t> tiny{"tiny", 0};
  GeneratorParam<float> share{"share", 0.5F, 0.1F, 0.9F};
  GeneratorParam<double> wide{"wide", 0};
  GeneratorParam<bool> flag{"flag", false};
  GeneratorParam<std::string> label{"label", ""};
  GeneratorParam<Mode> mode{"mode", Mode::Fast, {{"fast", Mode::Fast}, {"exact", Mode::Exact}}};
  GeneratorParam<Type> element{"element", Int(32)};
  GeneratorParam<Target> other{"other", Target()};
  GeneratorParam<LoopLevel> level{"level", LoopLevel::root()};
  Input<Buffer<>> image{"image"};
  Input<float[]> weights{"weights"};
  Output<Func> output{"output"};

  void generate() const { throw Reached{count, huge, share, label}; }
};

SYLVITE_REGISTER_GENERATOR(Probe, probe)

std::vector<std::string> lines_of(const std::string &text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    lines.emplace_back(line.c_str()); // NOLINT(readability-redundant-string-cstr): an argument ends at a NUL.
  }
  return lines;
}

/// The value of the last word that sets the parameter, unless an option may have taken that word.
std::optional<std::string> last_value(const std::vector<std::string> &words, const std::string &name) {
  for (size_t i = words.size(); i-- > 1;) {
    if (words[i].starts_with(name + "=")) {
      return words[i - 1].starts_with('-') ? std::nullopt : std::optional(words[i].substr(name.size() + 1));
    }
  }
  return std::nullopt;
}

template <class Integer>
void expect_exact(const std::optional<std::string> &text, Integer value) {
  if (text && text->find_first_not_of("0123456789") == std::string::npos) {
    Integer written = 0;
    const std::errc error = std::from_chars(text->data(), text->data() + text->size(), written).ec;
    expect(error == std::errc() && written == value, "a whole number arrives as it was written");
  }
}

} // namespace

bool check_target(const std::string &input) {
  Target target;
  const bool is_parsed = is_accepted([&] { target = Target(input); });
  expect(Target::validate_target_string(input) == (is_parsed && !target.has_unknowns()), "validation agrees");
  if (is_parsed) {
    expect(Target(target.to_string()) == target, "a target is read back from its own text");
    const bool is_compiled_for = is_accepted([&] { ir::check_supported(target); });
    expect(!is_compiled_for || (target.supported() && target.natural_vector_size<double>() > 0),
           "a target that is compiled for is supported, and has vectors");
  }
  return is_parsed;
}

/// Each line is an argument.
bool check_generator(const std::string &input) {
  std::vector<std::string> words = lines_of("program\n" + input);
  // A timer would take over libFuzzer's, and without a generator -r writes a file.
  std::erase_if(words, [](const std::string &word) { return word == "-t" || word == "-h" || word == "--help"; });
  words.insert(words.end(), {"-g", "probe"});
  std::vector<char *> arguments;
  arguments.reserve(words.size());
  for (std::string &word : words) {
    arguments.push_back(word.data());
  }
  try {
    expect(!is_accepted([&] { ir::run_generator_command(static_cast<int>(arguments.size()), arguments.data()); }),
           "a command runs its generator or is refused");
    return false;
  } catch (const Reached &given) {
    expect(given.count >= -5 && given.count <= 100 && given.share >= 0.1F && given.share <= 0.9F, "limits hold");
    expect_exact(last_value(words, "count"), given.count);
    expect_exact(last_value(words, "huge"), given.huge);
    expect(last_value(words, "label").value_or(given.label) == given.label, "a text arrives as it was written");
    return true;
  }
}

} // namespace sylvite::fuzz

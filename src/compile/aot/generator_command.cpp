// The command line of a generator program.
#include <csignal>
#include <cstdio>
#include <filesystem>

#include <unistd.h>

#include "compile/aot/c_header.h"
#include "compile/aot/generator.h"
#include "compile/aot/module_flags.h"
#include "compile/aot/output_files.h"
#include "compile/targets.h"
#include "ir/support.h"

namespace sylvite {

namespace {

using ir::Library;
using ir::user_error;

constexpr const char *usage = R"( -o FOLDER [-g GENERATOR] [OPTION...] target=TARGET[,TARGET...] [NAME=VALUE...]

Compiles a pipeline to a C header and a library, which links with Sylvite's runtime. It needs no GPU.

  -g NAME      The generator to run. Not needed if the program has only one.
  -o FOLDER    Where to write. It is made if need be.
  -f NAME      The C function's name. Default: the generator's.
  -n NAME      The files' name, without an extension. Default: the function's.
  -e LIST      The outputs to write, joined by commas. Default: c_header,static_library,registration.
               Or cpp_stub alone, for NAME.stub.h: a class through which another generator applies this one.
  -r NAME      Writes the runtime as the static library NAME.a. Without -g, it writes nothing else.
  -t SECONDS   Gives up after this long. Default: 0, never.
  -v 1         Prints the path of each file written.
  -h, --help   Prints this. With -g, it describes only that generator.

  target=      host, or arch-bits-os, and then features: host-cuda-cuda_capability_80. With several, the generator
               runs for each, and a call uses the one for the newest GPU generation that the machine can run.
  autoscheduler=Sylvite
               Schedules what the generator leaves unscheduled. The names of Halide's autoschedulers mean the same.
  NAME=VALUE   Sets a parameter. INPUT.type, INPUT.dim and INPUT.size fill in an input or an output.

Outputs:
)";

struct OutputKind {
  const char *name, *alias, *extension, *summary;
  std::string (*make)(Library &library);
};

constexpr OutputKind output_kinds[] = {
    {"c_header", "h", ".h", "The declarations, for C and C++", [](Library &l) { return c_header(l.signature()); }},
    {"static_library", "a", ".a", "The code, with its PTX", [](Library &l) { return l.archive(); }},
    {"object", "o", ".o", "The same as an object file", [](Library &l) { return l.object(); }},
    {"assembly", "s", ".s", "The same as assembly", [](Library &l) { return l.assembly(); }},
    {"ptx", "device_code", ".ptx", "The kernels, to read", [](Library &l) { return l.ptx(); }},
    {"stmt", "", ".stmt", "The loops after every pass", [](Library &l) { return l.lowered_stmt(); }},
    {"stmt_html", "html", ".stmt.html", "The same as a page", [](Library &l) { return ir::as_html(l.lowered_stmt()); }},
    {"schedule", "", ".schedule.h", "What autoscheduler= did, as source to take over",
     [](Library &l) { return l.schedule_source(); }},
    {"report", "", ".report.txt", "Registers, shared memory, the constant bank and compile times",
     [](Library &l) { return l.report(false); }},
    {"report_json", "", ".report.json", "The same as a JSON array, with an object for each target",
     [](Library &l) { return l.report(true); }},
    {"registration", "", ".registration.cpp", "Announces the function to a harness of yours",
     [](Library &l) { return registration_source(l.signature()); }},
};

struct Command {
  std::map<std::string, std::string> flags;
  GeneratorParamsMap values;
  ir::ModuleFlags module_flags;
  bool wants_help = false;

  std::string flag(const char *name, const std::string &otherwise = "") const {
    const auto found = flags.find(name);
    return found == flags.end() || found->second.empty() ? otherwise : found->second;
  }
};

std::vector<std::string> split_at_commas(const std::string &text) {
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; std::getline(stream, word, ',');) {
    words.push_back(word);
  }
  return words;
}

/// Not by getopt, which the apps use: it has global state, and this runs inside a program that may be using it.
Command parse_command(int argc, char **argv) {
  constexpr std::string_view known_flags[] = {"-g", "-o", "-f", "-n", "-e", "-r", "-t", "-v", "-p", "-d"};
  Command command;
  for (int i = 1; i < argc; i++) {
    const std::string word = argv[i];
    const size_t equals = word.find('=');
    const auto next_word = [&]() -> std::string {
      if (++i == argc) {
        user_error("The option ", word, " needs a value. See --help.");
      }
      return argv[i];
    };
    if (command.module_flags.parse(word, next_word)) {
      continue;
    }
    if (word == "-h" || word == "--help") {
      command.wants_help = true;
    } else if (std::find(std::begin(known_flags), std::end(known_flags), word) != std::end(known_flags)) {
      command.flags[word] = next_word();
    } else if (word.starts_with('-')) {
      user_error("There is no option ", word, ". See --help.");
    } else if (equals == 0 || equals == std::string::npos) {
      user_error("\"", word, "\" is neither an option nor NAME=VALUE. See --help.");
    } else {
      command.values[word.substr(0, equals)] = word.substr(equals + 1);
    }
  }
  return command;
}

void print_help(const std::string &program, const Command &command) {
  std::printf("Usage: %s%s", program.c_str(), usage);
  for (const OutputKind &kind : output_kinds) {
    std::printf("  %-16s %-18s %s\n", kind.name, kind.extension, kind.summary);
  }
  std::printf("%s", ir::ModuleFlags::help());
  const std::string chosen = command.flag("-g");
  for (const std::string &name : chosen.empty() ? ir::generator_names() : std::vector{chosen}) {
    std::printf("\nGenerator %s:\n%s", name.c_str(), ir::describe_generator(name).c_str());
  }
}

int number_flag(const Command &command, const char *name, int most) {
  GeneratorParam<int> number(name, 0, 0, most);
  number.set_from_string(command.flag(name, "0"));
  return number.value();
}

/// Ends the process if it lives for that many seconds. 0 is no limit.
class TimeLimit {
public:
  explicit TimeLimit(int seconds) : is_set_(seconds > 0) {
    if (is_set_) {
      std::signal(SIGALRM, [](int) {
        constexpr std::string_view message = "The generator took longer than -t allows.\n";
        [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
        _exit(1);
      });
      alarm(seconds);
    }
  }
  TimeLimit(const TimeLimit &) = delete;
  TimeLimit &operator=(const TimeLimit &) = delete;
  ~TimeLimit() {
    if (is_set_) {
      alarm(0);
    }
  }

private:
  bool is_set_;
};

std::vector<const OutputKind *> chosen_outputs(const Command &command) {
  std::vector<const OutputKind *> chosen;
  for (const std::string &word : split_at_commas(command.flag("-e", "c_header,static_library,registration"))) {
    const auto is_named = [&](const OutputKind &kind) {
      return word == kind.name || (*kind.alias && word == kind.alias);
    };
    const OutputKind *kind = std::find_if(std::begin(output_kinds), std::end(output_kinds), is_named);
    if (kind == std::end(output_kinds)) {
      std::vector<const char *> names;
      for (const OutputKind &known : output_kinds) {
        names.push_back(known.name);
      }
      user_error("The output \"", word, "\" is unsupported. -e takes: ", ir::join(names), "; or cpp_stub alone.");
    }
    if (std::find(chosen.begin(), chosen.end(), kind) == chosen.end()) {
      chosen.push_back(kind);
    }
  }
  return chosen;
}

std::vector<Target> chosen_targets(const Command &command) {
  const auto given = command.values.find("target");
  if (given == command.values.end() || given->second.empty()) {
    user_error("There is no target. Add target=host for this CPU, or target=host-cuda-cuda_capability_80 for a GPU.");
  }
  std::vector<Target> targets;
  for (const std::string &word : split_at_commas(given->second)) {
    ir::check_supported(targets.emplace_back(word));
  }
  return targets;
}

std::string chosen_generator(const Command &command) {
  if (const std::string name = command.flag("-g"); !name.empty()) {
    return name;
  }
  const std::vector<std::string> names = ir::generator_names();
  if (names.empty()) {
    user_error("This program has no generator. Register one with SYLVITE_REGISTER_GENERATOR.");
  }
  if (names.size() > 1) {
    user_error("Choose a generator with -g. The generators are: ", ir::join(names), ".");
  }
  return names[0];
}

std::vector<ir::OutputFile> generate(const Command &command, const std::vector<Target> &targets,
                                     const std::filesystem::path &folder) {
  const std::string generator = chosen_generator(command), function = command.flag("-f", generator);
  const std::vector<const OutputKind *> outputs = chosen_outputs(command);
  GeneratorParamsMap values = command.values;
  values.erase("target");
  std::vector<ir::Variant> variants;
  variants.reserve(targets.size());
  std::vector<CompileOptions> options;
  for (const Target &target : targets) {
    variants.push_back(ir::run_generator(generator, target, values));
    Pipeline &pipeline = variants.back().pipeline;
    pipeline.set_compile_options(options.emplace_back(command.module_flags.applied_to(pipeline.compile_options())));
  }
  Library library(function, std::move(variants));
  std::vector<ir::OutputFile> files;
  files.reserve(outputs.size());
  for (const OutputKind *kind : outputs) {
    files.push_back({folder / (command.flag("-n", function) + kind->extension), kind->make(library)});
  }
  if (const std::string &depfile = command.module_flags.depfile(); !depfile.empty()) {
    std::vector<std::string> paths;
    paths.reserve(files.size());
    for (const ir::OutputFile &file : files) {
      paths.push_back(file.path);
    }
    files.push_back({depfile, ir::dependency_rule(paths, options)});
  }
  return files;
}

/// A stub needs no target, and compiles nothing.
void write_stub(const Command &command, const std::filesystem::path &folder) {
  const std::string generator = chosen_generator(command);
  GeneratorParamsMap values = command.values;
  values.erase("target");
  std::error_code failure; // Shows up when the file is written.
  std::filesystem::create_directories(folder, failure);
  ir::write_files({{folder / (command.flag("-n", generator) + ".stub.h"), ir::stub_header(generator, values)}});
}

void run(const Command &command) {
  std::ranges::for_each(split_at_commas(command.flag("-p")), load_plugin);
  if (command.flag("-d", "0") != "0") {
    user_error("Gradient pipelines (-d) are unsupported. Write the derivative as a generator of its own.");
  }
  const bool is_verbose = number_flag(command, "-v", 1) == 1;
  const TimeLimit limit(number_flag(command, "-t", INT32_MAX));
  const std::filesystem::path folder = command.flag("-o");
  if (folder.empty()) {
    user_error("There is no output folder. Add -o FOLDER, or see --help.");
  }
  if (command.flag("-e") == "cpp_stub") {
    write_stub(command, folder);
    return;
  }
  const std::vector<Target> targets = chosen_targets(command);
  const std::string runtime = command.flag("-r");
  std::vector<ir::OutputFile> files;
  if (runtime.empty() || !command.flag("-g").empty()) {
    files = generate(command, targets, folder);
  } else if (command.flag("-e", "static_library") != "static_library") {
    user_error("The runtime comes only as a static library. With -r, leave out -e.");
  }
  if (!runtime.empty()) {
    const std::string path = folder / (runtime + ".a");
    if (std::any_of(files.begin(), files.end(), [&](const ir::OutputFile &file) { return file.path == path; })) {
      user_error("The runtime and the function would both be written to ", path, ". Give -r another name.");
    }
    files.push_back({path, ir::static_runtime(targets[0])});
  }
  std::error_code failure; // Shows up when the files are written.
  std::filesystem::create_directories(folder, failure);
  ir::write_files(files);
  for (size_t i = 0; is_verbose && i < files.size(); i++) {
    std::printf("%s\n", files[i].path.c_str());
  }
}

std::string program_name(int argc, char **argv) {
  return argc > 0 ? std::filesystem::path(argv[0]).filename() : "generator";
}

} // namespace

void ir::run_generator_command(int argc, char **argv) {
  const Command command = parse_command(argc, argv);
  if (command.wants_help) {
    print_help(program_name(argc, argv), command);
  } else {
    run(command);
  }
}

int generate_filter_main(int argc, char **argv) {
  try {
    ir::run_generator_command(argc, argv);
    return 0;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "%s: %s\n", program_name(argc, argv).c_str(), error.what());
    return 1;
  }
}

} // namespace sylvite

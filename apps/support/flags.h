// Command-line flags for the apps: a table over getopt_long that also writes --help.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace sylvite::apps {

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Flags {
public:
  using Handler = std::function<void(const std::string &value)>;

  // `name` has no leading dashes. A handler throws UsageError for a bad value.
  void add(const std::string &name, const std::string &placeholder, const std::string &help, const Handler &handler);
  // The value is a comma-separated list, and the handler is called for each item.
  void add_list(const std::string &name, const std::string &placeholder, const std::string &help,
                const Handler &handler);
  void add_switch(const std::string &name, const std::string &help, bool &value);

  // Throws UsageError. Returns the arguments that start with --benchmark_, which are Google Benchmark's.
  std::vector<std::string> parse(int argc, char **argv) const;
  std::string help() const;

private:
  struct Flag {
    std::string name;
    std::string placeholder; // Empty for a switch.
    std::string help;
    Handler handler;
  };
  std::vector<Flag> flags_;
};

std::vector<std::string> split(const std::string &text, char separator);
std::string join(const std::vector<std::string> &items, const std::string &separator);

// Throws UsageError unless all of `text` is a whole number of at least `minimum`.
int parse_int(const std::string &text, int minimum);

// Runs an app's body, turning an exception into a message and an exit code: 2 for a UsageError, 1 for others.
int run_main(const char *program, const std::function<int()> &body);

} // namespace sylvite::apps

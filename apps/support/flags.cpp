#include "support/flags.h"

#include <sylvite/cache.h>

#include <getopt.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <limits>
#include <string_view>

namespace sylvite::apps {

void Flags::add(const std::string &name, const std::string &placeholder, const std::string &help,
                const Handler &handler) {
  flags_.push_back({name, placeholder, help, handler});
}

void Flags::add_list(const std::string &name, const std::string &placeholder, const std::string &help,
                     const Handler &handler) {
  add(name, placeholder + ",...", help, [handler](const std::string &list) {
    for (const std::string &item : split(list, ',')) {
      handler(item);
    }
  });
}

void Flags::add_switch(const std::string &name, const std::string &help, bool &value) {
  add(name, "", help, [&value](const std::string &) { value = true; });
}

std::vector<std::string> Flags::parse(int argc, char **argv) const {
  std::vector<std::string> benchmark_flags;
  std::vector<char *> ours;
  for (int i = 0; i < argc; i++) {
    if (std::string_view(argv[i]).starts_with("--benchmark_")) {
      benchmark_flags.emplace_back(argv[i]);
    } else {
      ours.push_back(argv[i]);
    }
  }
  const int count = static_cast<int>(ours.size());
  ours.push_back(nullptr);

  // Each flag gets a code of its own, or getopt_long would take an ambiguous abbreviation for the first match.
  constexpr int first_code = 256;
  std::vector<option> options(flags_.size() + 1);
  for (size_t i = 0; i < flags_.size(); i++) {
    const int takes_value = flags_[i].placeholder.empty() ? no_argument : required_argument;
    options[i] = {flags_[i].name.c_str(), takes_value, nullptr, first_code + static_cast<int>(i)};
  }

  optind = 0; // Resets getopt, which then starts at 1.
  for (int next = 1; next < count; next = optind) {
    const std::string argument = ours[next];
    const int code = getopt_long(count, ours.data(), "+:", options.data(), nullptr);
    if (code == ':') {
      throw UsageError(argument + " needs a value.");
    }
    if (code == '?' && optopt >= first_code) {
      throw UsageError("--" + flags_[optopt - first_code].name + " takes no value.");
    }
    if (code < first_code) {
      throw UsageError("Unknown argument '" + argument + "'.");
    }
    const Flag &flag = flags_[code - first_code];
    try {
      flag.handler(optarg ? optarg : "");
    } catch (const UsageError &error) {
      throw UsageError("--" + flag.name + ": " + error.what());
    }
  }
  return benchmark_flags;
}

std::string Flags::help() const {
  constexpr size_t help_column = 27;
  std::string text;
  for (const Flag &flag : flags_) {
    std::string line = "  --" + flag.name + " " + flag.placeholder;
    line.resize(std::max(help_column, line.size() + 1), ' ');
    text += line + flag.help + '\n';
  }
  return text;
}

std::vector<std::string> split(const std::string &text, char separator) {
  std::vector<std::string> items(1);
  for (const char character : text) {
    if (character == separator) {
      items.emplace_back();
    } else {
      items.back() += character;
    }
  }
  return items;
}

std::string join(const std::vector<std::string> &items, const std::string &separator) {
  std::string text;
  for (size_t i = 0; i < items.size(); i++) {
    text += (i == 0 ? "" : separator) + items[i];
  }
  return text;
}

int parse_int(const std::string &text, int minimum) {
  int value = 0;
  const char *end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || value < minimum) {
    throw UsageError("'" + text + "' is not a whole number from " + std::to_string(minimum) + " to " +
                     std::to_string(std::numeric_limits<int>::max()) + ".");
  }
  return value;
}

int run_main(const char *program, const std::function<int()> &body) {
  // Results should survive being piped from a run that is cut short.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  // A sweep over schedules would push the user's own pipelines out of the cache, and a timed compile must be one.
  set_cache_enabled(false);
  try {
    return body();
  } catch (const UsageError &error) {
    std::fprintf(stderr, "%s: %s\nTry %s --help.\n", program, error.what(), program);
    return 2;
  } catch (const std::bad_alloc &) {
    std::fprintf(stderr, "%s: Out of host memory. Try a smaller size.\n", program);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "%s: %s\n", program, error.what());
  }
  return 1;
}

} // namespace sylvite::apps

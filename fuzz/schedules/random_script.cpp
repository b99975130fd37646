#include "schedules/random_script.h"

#include "schedules/draft.h"

namespace sylvite::fuzz {

namespace {

void draw_layouts(Draft &draft) {
  for (const DraftFunc &func : draft.funcs) {
    if (!func.is_input() && !func.is_output) {
      continue;
    }
    const char *aligned =
        draft.chance(50) && (func.bounds.empty() || func.bounds[0].min == 0) ? "aligned, promised" : "aligned";
    if (draft.is_aligned || (!draft.themes.in_place && draft.chance(40))) {
      draft.say("layout(", func.name, ", ",
                draft.is_aligned ? aligned : draft.pick({"padded", "padded", "flipped", "transposed"}), ")");
    }
    if (func.is_input() && func.bounds.empty() && draft.chance(25)) {
      draft.say("slack(", func.name, ", ", draft.between(1, 4), ")");
    }
  }
}

void draw_calls(Draft &draft) {
  const int dimensions = draft.funcs.back().dimensions;
  for (int call = 0; call < 2; call++) {
    std::vector<std::string> spans(most_dimensions);
    bool is_empty = false;
    for (int d = 0; d < most_dimensions; d++) {
      const int longest = d == 2 ? 4 : dimensions == 1 ? 90 : dimensions == 3 ? 18 - 8 * d : 40 - 22 * d;
      const int extent = call > 0 && draft.chance(draft.themes.empty_extents ? 40 : 15) ? draft.between(0, 2)
                                                                                        : draft.between(1, longest);
      const int min = draft.is_aligned && d == 0 ? draft.pick({0, 0, 16, -16})
                      : draft.chance(50)         ? 0
                                                 : draft.between(-9, 6);
      is_empty = is_empty || (extent == 0 && d < dimensions);
      spans[d] = concat(min, ", ", extent);
    }
    draft.say("call(", join(spans), is_empty ? ")  # empty call" : ")");
  }
}

void draw_themes(Draft &draft) {
  Themes &themes = draft.themes;
  themes.fractions = draft.chance(30);
  themes.special_floats = themes.fractions && draft.chance(55);
  themes.float_coordinates = draft.chance(14);
  themes.overflow = draft.chance(14);
  themes.huge_param = themes.overflow && draft.chance(15);
  themes.gathers = draft.chance(draft.uses_gpu ? 15 : 3);
  themes.empty_extents = draft.chance(10);
  themes.in_place = !themes.gathers && !themes.float_coordinates && !themes.huge_param && draft.chance(12);
  themes.undef = !themes.in_place && draft.chance(10);
  themes.extern_stages = draft.chance(8);
  themes.ragged = draft.chance(14);
  themes.loaded_origins = !themes.in_place && draft.chance(12);
  themes.scans = !themes.ragged && draft.chance(14);
  themes.twins = !themes.scans && draft.chance(12);
}

void draw_pipeline(Draft &draft) {
  draw_themes(draft);
  draft.is_aligned = draft.chance(draft.uses_gpu ? 35 : 10);
  if (draft.uses_gpu) {
    draft.say("target(cuda, cuda_capability_",
              draft.pick({75, 80, 80, 80, 86, 90, 90, 90, 90, 90, draft.pick({100, 120})}),
              draft.chance(20) ? ", no_barrier_elision" : "", draft.chance(5) ? ", large_buffers)" : ")");
  } else if (draft.chance(10)) {
    draft.say("target(", draft.pick({"large_buffers", "strict_float"}), ")");
  }
  draw_algorithm(draft);
  draw_layouts(draft);
  draft.is_bold = draft.chance(40);
  draw_schedule(draft);
  draft.is_bold = false;
  if (draft.uses_gpu && draft.chance(50)) {
    draft.say("placement(", draft.pick({"FirstCome", "LargestFirst", "SmallestFirst", "ProfileGuided", "Custom"}), ")");
  }
  draw_calls(draft);
}

/// Leaves the autoscheduler a plain algorithm as a rule, and at times a part of the drawn schedule or all of it.
void hand_to_autoscheduler(Draft &draft) {
  const int lot = draft.between(0, 99);
  Script script = parse_script(draft.script);
  const auto is_dropped = [&](const Term &statement) {
    const bool is_kept = statement.name == "where" || statement.name == "set_range" || statement.name == "set_min" ||
                         (lot < 25 && statement.name == "compute_root" && statement[0].name.starts_with('f'));
    return (statement.kind == Term::Kind::Method && !is_kept) ||
           (statement.is_assignment() && statement[1].kind == Term::Kind::Method) || statement.is_call("place");
  };
  if (lot >= 10) {
    std::erase_if(script, is_dropped);
    draft.script = to_text(script);
    draft.notes.clear();
  }
  if (draft.script.find("p0 = ") != std::string::npos && draft.chance(60)) {
    draft.say("estimate(p0, ", draft.pick({3, 64, 1000, 4096, 30000}), ")");
  }
  draw_autoschedule(draft);
}

} // namespace

std::string random_script(uint64_t seed, Targets targets, int percent_large, int percent_autoscheduled) {
  Draft draft(seed);
  draft.is_large = draft.chance(percent_large);
  const bool prefers_gpu = draft.chance(60);
  draft.uses_gpu = targets == Targets::Gpu || (targets == Targets::Both && prefers_gpu);
  const int lot = draft.uses_gpu ? draft.between(0, 99) : 99;
  // By the seed, so that the other scripts do not depend on the percentage.
  const bool autoschedules = static_cast<int>(seed * 37 % 100) < percent_autoscheduled;
  if (seed % 23 == 0) {
    draw_row_pass(draft, autoschedules);
  } else if (autoschedules && seed % 41 == 0) {
    draw_pyramid(draft);
  } else if (autoschedules && seed % 31 == 0) {
    draw_stencils(draft);
  } else if (autoschedules && draft.chance(40)) {
    draw_rows(draft);
  } else {
    (lot < 20 ? draw_matmul : lot < 36 && !autoschedules ? draw_tiles : draw_pipeline)(draft);
    if (autoschedules) {
      hand_to_autoscheduler(draft);
    }
  }
  std::ranges::for_each(draft.notes, [&](const std::string &note) { draft.say("# ", note); });
  return draft.script;
}

} // namespace sylvite::fuzz

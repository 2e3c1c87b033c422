// The settings that a replay can compare.
#pragma once

#include <array>

#include "decode/request.h"

namespace ssd::benchmarks {

struct Variant {
  const char* name;
  SpeculationOptions options;
  bool has_draft = true;
  bool shortlists = true;
};

inline constexpr SpeculationOptions kAuto{.mode = Mode::Auto};
inline constexpr SpeculationOptions kSd{.mode = Mode::Sd};
inline constexpr SpeculationOptions kSsd{.mode = Mode::Ssd};

inline constexpr int kPapersBranches = 24;
inline constexpr int kPapersLookahead = 7;

// The paper sends chains, and has no instant drafts.
constexpr SpeculationOptions papers(FanOut fan_out, Fallback fallback = Fallback::Draft) {
  return {.mode = Mode::Ssd,
          .lookahead = kPapersLookahead,
          .tree_width = 1,
          .branches = kPapersBranches,
          .lookup = fallback == Fallback::Lookup,
          .fan_out = fan_out,
          .fallback = fallback};
}

constexpr SpeculationOptions with_rejection(double saguaro_c) {
  SpeculationOptions options = papers(FanOut::Geometric);
  options.acceptance = Acceptance::Rejection;
  options.saguaro_c = saguaro_c;
  return options;
}

inline constexpr std::array kVariants{
    Variant{"ar", {.mode = Mode::Ar}},
    Variant{"auto", kAuto},
    Variant{"auto, no shortlist", kAuto, true, false},
    Variant{"auto, no instant", {.mode = Mode::Auto, .lookup = false}},
    Variant{"instant", kAuto, false},
    Variant{"sd", kSd},
    Variant{"sd, chains", {.mode = Mode::Sd, .tree_width = 1}},
    Variant{"ssd", kSsd},
    Variant{"ssd, chains", {.mode = Mode::Ssd, .tree_width = 1}},
    Variant{"paper, sd",
            {.mode = Mode::Sd, .lookahead = kPapersLookahead, .tree_width = 1, .lookup = false}},
    Variant{"paper, geometric", papers(FanOut::Geometric)},
    Variant{"paper, uniform", papers(FanOut::Uniform)},
    Variant{"paper, likeliest", papers(FanOut::Likelihood)},
    Variant{"paper, fallback none", papers(FanOut::Geometric, Fallback::None)},
    Variant{"rejection, C 1", with_rejection(1)},
    Variant{"rejection, C 0.5", with_rejection(0.5)},
    Variant{"rejection, C 0.2", with_rejection(0.2)},
};

} // namespace ssd::benchmarks

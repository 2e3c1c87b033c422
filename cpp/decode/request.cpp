#include "decode/request.h"

#include <algorithm>
#include <stdexcept>

#include "decode/cache/target_text.h"

namespace ssd {

void check_request(const Request& request, const ModelLimits& target, bool has_stepped_draft) {
  const auto require = [](bool condition, const char* problem) {
    if (!condition) {
      throw std::invalid_argument(problem);
    }
  };
  const SpeculationOptions& options = request.speculation;
  const std::vector<Layout>& layouts = request.threads.layouts;
  const int length = length_of(request.prompt);
  require(length > 0 && length + picture_tokens(request.pictures) < target.context,
          "the prompt is empty or leaves no room for a reply");
  for (int earliest = 0; const PlacedPicture& placed : request.pictures) {
    require(placed.before >= earliest && placed.before < length, "a picture is out of place");
    earliest = placed.before;
  }
  require(target.knows(request.prompt), "the prompt holds a token that the model does not have");
  require(options.mode != Mode::Ssd || has_stepped_draft, "that mode needs a draft model");
  require(request.max_tokens >= 0 &&
              std::min({options.lookahead, options.tree_width, options.branches,
                        options.accept_top_k, request.threads.target_alone, length_of(layouts)}) >=
                  1 &&
              options.lookahead <= kMaxLookahead && options.branches <= kMaxBranches &&
              options.saguaro_c >= 0 && options.saguaro_c <= 1,
          "a number in the request is out of range");
  require(std::ranges::all_of(layouts,
                              [](const Layout& layout) {
                                return std::min(layout.target_threads, layout.draft_threads) >= 1;
                              }),
          "a model has no thread");
  require(options.mode != Mode::Auto || !std::ranges::all_of(layouts, &Layout::overlapped),
          "there is no layout in which the target can run alone");
}

} // namespace ssd
